//! Reading: each shard is opened once, and each wanted chunk is decoded once.

mod chunk_cache;
mod fetch;
mod output;
pub mod pages;
mod tiny;

use ndslice::{Selection, ViewMut};
use smallvec::SmallVec;
use zarr_store::{Shard, Version};

pub use self::chunk_cache::ChunkCache;
use self::fetch::{Job, ReadAhead, Want};
use self::output::Outputs;
use crate::call::Extent;
use crate::call::tasks::{Task, Tasks, Use};
use crate::call::{Call, redo};
use crate::schedule::{Buffers, Workspace, sized};
use crate::{Error, Result};

/// The bytes that one job sets to the fill value.
const FILL_BYTES: usize = 512 << 10;

/// For a smaller chunk, asking whether it can be decoded in place costs more than copying it.
const WORTH_IN_PLACE: usize = 256;

/// Fills each view with its selection.
pub fn read(call: &Call<'_>, cache: &ChunkCache, requests: &mut [(Selection, ViewMut<'_>)]) -> Result<()> {
    let plans = call.layout.plans(requests)?;
    pages::prepare(&call.workers, requests)?;
    let outputs = Outputs::new(requests);
    Tasks::new(call, &plans)?.for_each(|task| redo(&call.workers, || read_shard(call, cache, task, &outputs)))
}

fn read_shard(call: &Call<'_>, cache: &ChunkCache, task: &Task<'_>, outputs: &Outputs<'_, '_>) -> Result<()> {
    let whole = call.is_remote()
        && task.parts.iter().any(|p| p.chunks.len() == call.layout.chunks_inside(&task.address));
    let Some(shard) = call.open(&task.address, if whole { Extent::Whole } else { Extent::Part })? else {
        return fill(call, task, outputs, &task.uses()?);
    };
    if tiny::read(call, task, &shard, outputs)? {
        return Ok(());
    }
    let cached = (call.heap.is_none() && cache.can_hold(&task.address)).then(|| shard.version()).flatten();
    let reader = Reader {
        call,
        task,
        outputs,
        shard: &shard,
        by_request: call.is_remote() && !shard.is_fetched(),
        cache: cached.as_ref().map(|version| (cache, version)),
    };
    reader.read()
}

/// Gives chunks that are not stored the fill value.
fn fill(call: &Call<'_>, task: &Task<'_>, outputs: &Outputs<'_, '_>, missing: &[Use]) -> Result<()> {
    let is_held = |used: &Use| (call.is_held)(&task.address, used.slot);
    if !call.folder.options.read_missing_chunks && !missing.iter().all(is_held) {
        return Err(Error::MissingChunk { key: task.address.key.clone() });
    }
    let count = (FILL_BYTES / task.address.chunk_bytes).max(1);
    call.workers.for_each(missing.len().div_ceil(count), FILL_BYTES / 4, |job| {
        let uses = &missing[job * count..missing.len().min((job + 1) * count)];
        uses.iter().for_each(|&used| {
            task.piece(used).fill(&call.layout.fill, &mut outputs.view(task.request(used)))
        });
        call.workers.report(uses.len() * task.address.chunk_bytes)
    })
}

struct Reader<'a, 't> {
    call: &'a Call<'a>,
    task: &'a Task<'t>,
    outputs: &'a Outputs<'a, 'a>,
    shard: &'a Shard,
    /// Whether each read of the shard waits for a server.
    by_request: bool,
    cache: Option<(&'a ChunkCache, &'a Version)>,
}

impl Reader<'_, '_> {
    fn read(&self) -> Result<()> {
        let Self { call, task, shard, .. } = *self;
        let limit = call.layout.pipeline.max_encoded_len(&task.address.chunk_shape);
        let (mut wants, mut missing) = (SmallVec::<[Want; 8]>::new(), Vec::new());
        wants.try_reserve_exact(task.len()).map_err(|_| ndslice::Error::TooLarge)?;
        task.try_for_each_use(|used| {
            let Some(range) = shard.get(used.slot as usize)? else {
                missing.push(used);
                return Ok(());
            };
            call.check_length(&task.address, used.slot as usize, &range, limit)?;
            match self.cache.and_then(|(cache, version)| cache.get(&task.address, used.slot, version)) {
                Some(chunk) => self.scatter(used, &chunk),
                None => wants.push(Want { used, start: range.start, end: range.end }),
            }
            Ok::<(), Error>(())
        })?;

        if wants.is_empty() {
            call.io(|| shard.confirm())?;
        } else {
            let jobs = fetch::jobs(call, &task.address, self.by_request, &mut wants);
            let ahead = ReadAhead::start(call, shard, &wants, jobs.len());
            let cost = call.cost(wants.len() / jobs.len() * task.address.chunk_bytes);
            call.workers.for_each(jobs.len(), cost, |number| {
                ahead.advance(shard, number);
                self.run(&jobs[number], &wants[jobs[number].wants.clone()])
            })?;
        }
        fill(call, task, self.outputs, &missing)
    }

    fn run(&self, job: &Job, wants: &[Want]) -> Result<()> {
        let mut workspace = Workspace::take();
        let Buffers { fetched, decoded, scratch, .. } = &mut *workspace;
        let address = &self.task.address;
        if let Some(window) = &job.window {
            fetched.clear();
            self.io(|| self.shard.read_append(window.clone(), fetched))?;
        }
        let mut decode = |want: &Want, chunk: &mut [u8]| {
            let stored = match &job.window {
                Some(window) => {
                    &fetched[(want.start - window.start) as usize..(want.end - window.start) as usize]
                }
                None if self.call.layout.pipeline.is_identity()
                    && want.end - want.start == chunk.len() as u64 =>
                {
                    return Ok(self.io(|| self.shard.read(want.start, chunk))?);
                }
                None => {
                    fetched.clear();
                    self.io(|| self.shard.read_append(want.range(), fetched))?;
                    &fetched[..]
                }
            };
            self.call.decode(address, want.used.slot as usize, stored, scratch, chunk)
        };

        let mut rest = wants;
        while let [want, ..] = rest {
            let uses = rest.iter().take_while(|other| other.used.slot == want.used.slot).count();
            let done = if uses == 1 && self.cache.is_none() {
                self.read_row(rest, decoded, &mut decode)?
            } else {
                let chunk = sized(decoded, address.chunk_bytes)?;
                decode(want, chunk)?;
                rest[..uses].iter().for_each(|want| self.scatter(want.used, chunk));
                self.cache.inspect(|(cache, version)| cache.put(address, want.used.slot, version, chunk));
                uses
            };
            rest = &rest[done..];
        }
        self.call.workers.report(wants.len() * address.chunk_bytes)
    }

    /// Reads the first of `wants` and as many as make a row with it, and says how many.
    fn read_row(
        &self,
        wants: &[Want],
        decoded: &mut Vec<u8>,
        decode: &mut impl FnMut(&Want, &mut [u8]) -> Result<()>,
    ) -> Result<usize> {
        let (first, order, bytes) = (wants[0].used, self.call.layout.order(), self.task.address.chunk_bytes);
        let (piece, mut view) = (self.task.piece(first), self.outputs.view(self.task.request(first)));
        if bytes > WORTH_IN_PLACE
            && let Some(chunk) = piece.in_place(order, &mut view)
        {
            return decode(&wants[0], chunk).map(|()| 1);
        }
        let most = if self.task.parts.len() == 1 {
            piece.row(wants.len().min(fetch::row(&self.task.address)))
        } else {
            1
        };
        let count =
            wants[..most].iter().zip(first.piece..).take_while(|(want, n)| want.used.piece == *n).count();
        let chunks = sized(decoded, count * bytes)?;
        wants.iter().zip(chunks.chunks_exact_mut(bytes)).try_for_each(|(want, chunk)| decode(want, chunk))?;
        piece.scatter(chunks, order, &mut view);
        Ok(count)
    }

    fn io<T>(&self, read: impl FnOnce() -> T) -> T {
        if self.by_request { self.call.io(read) } else { read() }
    }

    fn scatter(&self, used: Use, chunk: &[u8]) {
        self.task.piece(used).scatter(
            chunk,
            self.call.layout.order(),
            &mut self.outputs.view(self.task.request(used)),
        );
    }
}
