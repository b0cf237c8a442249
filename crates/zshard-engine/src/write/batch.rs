//! The writes that a batch holds: taking them, showing them to reads, and storing them.
//!
//! A chunk stays held until it is stored or discarded, whatever fails in between, and `bytes` is the sum over the
//! held chunks.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::ThreadId;

use ndslice::{Selection, View, ViewMut};
use zarr_codecs::Scratch;

use super::edit::{Beyond, Change, Changes, Cover, Coverage, Tally};
use super::held_chunk::{Author, HeldChunk};
use super::pending::Pending;
use crate::call::tasks::{Task, Tasks, Use};
use crate::call::{Call, Extent, redo};
use crate::layout::{PerAxis, ShardAddress};
use crate::schedule::{Workspace, lock, sized};
use crate::{Changed, Error, Result, memory};

/// So many chunks of up to this size could use memory up to its last byte. A larger one fails with room to spare.
const MANY_CHUNKS: usize = 256;
const SMALL_CHUNK: usize = 1 << 10;

/// The held chunks of one shard, by slot.
type Chunks = BTreeMap<u32, HeldChunk>;

#[derive(Default)]
pub(crate) struct Held {
    shards: BTreeMap<PerAxis<u64>, Mutex<Chunks>>,
    bytes: AtomicUsize,
    /// For each open batch, the thread that opened it.
    pub(crate) openers: Vec<ThreadId>,
    /// Why plain writes were lost, where no caller could be told.
    pub(crate) unreported: Option<Error>,
}

impl Held {
    pub(crate) fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    pub(crate) fn has(&self, address: &ShardAddress, slot: u32) -> bool {
        self.shards.get(&address.coords).is_some_and(|chunks| lock(chunks).contains_key(&slot))
    }

    /// The chunk in `slot` as a read sees it: that of `shard`, with what is held laid over it.
    pub(crate) fn chunk<'b>(
        &self,
        call: &Call<'_>,
        address: &ShardAddress,
        shard: Option<&zarr_store::Shard>,
        slot: u32,
        buffers: &'b mut crate::schedule::Buffers,
    ) -> Result<&'b [u8]> {
        call.load_into(address, shard, slot as usize, buffers)?;
        let chunk = sized(&mut buffers.decoded, address.chunk_bytes)?;
        if let Some(pending) =
            self.shards.get(&address.coords).map(lock).as_ref().and_then(|held| held.get(&slot))
        {
            pending.all.apply(call, address, slot as usize, chunk, &mut buffers.scratch)?;
        }
        Ok(chunk)
    }

    /// Holds the `requests` of `thread`, and stores what it must to stay within the budget, unless `may_store` refuses. An error
    /// says how much of the write had been taken, if any.
    pub(crate) fn write(
        &mut self,
        call: &Call<'_>,
        requests: &[(Selection, View<'_>)],
        thread: ThreadId,
        may_store: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let author = if self.openers.contains(&thread) { Author::Batch } else { Author::Plain };
        let write = Write { call, requests, author, has_begun: AtomicBool::new(false) };
        // A wave of chunks may add a quarter of the budget, and begins with that much free.
        let make_room =
            |held: &mut Self| held.shrink_to(call, call.folder.options.batch_bytes / 4 * 3, may_store);
        match self.take_all(&write, make_room) {
            Ok(()) => make_room(self).map_err(|error| error.after(Changed::Held)),
            Err(error) if write.has_begun.into_inner() => Err(error.after(Changed::HeldInPart)),
            Err(error) => Err(error),
        }
    }

    fn take_all(&mut self, write: &Write<'_>, make_room: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let call = write.call;
        let plans = call.layout.plans(write.requests)?;
        let tasks = Tasks::new(call, &plans)?;
        let most = (call.folder.options.batch_bytes / 4 / Pending::cost(call.layout.chunk_bytes)).max(1);
        let mut wave = Wave::default();
        for number in 0..tasks.len() {
            let task = tasks.task(number)?;
            let uses = task.uses()?;
            memory::push(&mut wave.tasks, task)?;
            for uses in uses.chunk_by(|a, b| a.slot == b.slot) {
                if wave.chunks.len() == most {
                    self.take(write, &mut wave)?;
                    make_room(self)?;
                }
                memory::push(&mut wave.chunks, (wave.tasks.len() - 1, uses.into()))?;
            }
        }
        self.take(write, &mut wave)
    }

    /// Empties `wave` into the held chunks, but for its last task, which may have more.
    fn take(&mut self, write: &Write<'_>, wave: &mut Wave<'_>) -> Result<()> {
        let call = write.call;
        if wave.chunks.len() >= MANY_CHUNKS {
            // Twice the cost, for what the allocator and the maps add.
            memory::require(
                wave.chunks.len().saturating_mul(2 * Pending::cost(call.layout.chunk_bytes.min(SMALL_CHUNK))),
            )?;
        }
        wave.tasks.iter().for_each(|task| _ = self.shards.entry(task.address.coords.clone()).or_default());
        // Neighbours share the cache lines of the view, so a thread takes several.
        let count = (wave.chunks.len() / (8 * call.workers.threads())).max(1);
        let jobs: Vec<_> = wave.chunks.chunks(count).collect();
        call.workers.for_each(jobs.len(), count * call.layout.chunk_bytes / 4, |job| {
            jobs[job].iter().try_for_each(|(task, uses)| self.take_chunk(write, &wave.tasks[*task], uses))
        })?;
        wave.chunks.clear();
        wave.tasks.drain(..wave.tasks.len().saturating_sub(1));
        Ok(())
    }

    fn take_chunk(&self, write: &Write<'_>, task: &Task<'_>, uses: &[Use]) -> Result<()> {
        let Write { call, requests, author, .. } = *write;
        let (address, slot) = (&task.address, uses[0].slot);
        let chunks = &self.shards[&address.coords];
        let held = lock(chunks).remove(&slot);
        let before = held.as_ref().map_or(0, HeldChunk::bytes);
        let mut chunk = held.map_or_else(|| HeldChunk::new(call, address, slot as usize, author), Ok)?;
        let apply = |pending: &mut Pending| {
            if !write.has_begun.load(Relaxed) {
                write.has_begun.store(true, Relaxed);
            }
            uses.iter()
                .for_each(|&used| pending.write(call, &task.piece(used), &requests[task.request(used)].1));
        };
        // The chunk goes back even if a user's codec panics, since it has earlier writes too.
        let written =
            catch_unwind(AssertUnwindSafe(|| chunk.write((call, address, slot as usize), author, apply)));
        if chunk.bytes() != before {
            self.bytes.fetch_add(chunk.bytes().wrapping_sub(before), Relaxed);
        }
        lock(chunks).insert(slot, chunk);
        written.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Stores chunks until at most `bytes` are held, first those for which that costs nothing later.
    fn shrink_to(&mut self, call: &Call<'_>, bytes: usize, may_store: &dyn Fn() -> Result<()>) -> Result<()> {
        let stages: [&Choice; 3] =
            [&|complete, _| complete, &|_, pending| pending.cover != Cover::Part, &|_, _| true];
        // After an early write there is room for a while, so that shards are not rewritten each call.
        let mut limit = bytes;
        for stage in stages {
            if *self.bytes.get_mut() > limit {
                may_store()?;
                self.store_chosen(call, stage)?;
                limit = bytes / 3 * 2;
            }
        }
        Ok(())
    }

    /// Forgets the writes of threads that had a batch open.
    pub(crate) fn keep_plain(&mut self) {
        let mut bytes = 0;
        self.shards.retain(|_, chunks| {
            let mut chunks = lock(chunks);
            chunks.retain(|_, chunk| chunk.keep_plain());
            bytes += chunks.values().map(HeldChunk::bytes).sum::<usize>();
            !chunks.is_empty()
        });
        *self.bytes.get_mut() = bytes;
    }

    /// Forgets every write.
    pub(crate) fn clear(&mut self) {
        (self.shards, self.bytes) = Default::default();
    }

    /// Stores everything. What could not be stored stays held.
    pub(crate) fn store(&mut self, call: &Call<'_>) -> Result<()> {
        self.store_chosen(call, &|_, _| true)
    }

    fn store_chosen(&mut self, call: &Call<'_>, choose: &Choice) -> Result<()> {
        let shards = memory::collect(&self.shards)?;
        let cost = call.cost(self.bytes.load(Relaxed) / shards.len().max(1));
        let (tally, count) = (Tally::default(), shards.len());
        let stored = call.workers.for_each(shards.len(), cost, |number| {
            let (address, mut held) =
                (call.address(shards[number].0.iter().copied()), lock(shards[number].1));
            let complete = held.values().all(|chunk| chunk.all.cover != Cover::Part);
            let chosen = held.iter().filter(|(_, chunk)| choose(complete, &chunk.all));
            let chunks = memory::collect(chosen.clone().map(|(&slot, chunk)| (slot as usize, &chunk.all)))?;
            if !chunks.is_empty() {
                let bytes = chosen.map(|(_, chunk)| chunk.bytes()).sum();
                tally.edit(call, &address, &Chosen { call, address: &address, chunks })?;
                held.retain(|_, chunk| !choose(complete, &chunk.all));
                self.bytes.fetch_sub(bytes, Relaxed);
            }
            Ok(())
        });
        self.shards.retain(|_, chunks| !lock(chunks).is_empty());
        stored.and_then(|()| call.finish()).map_err(|error| tally.explain(call, error, count))
    }

    /// Corrects views that were read from the store with what is held.
    pub(crate) fn overlay(&self, call: &Call<'_>, requests: &mut [(Selection, ViewMut<'_>)]) -> Result<()> {
        let plans = call.layout.plans(requests)?;
        let tasks = Tasks::new(call, &plans)?;
        let buffers = &mut *Workspace::take();
        for number in 0..tasks.len() {
            let task = tasks.task(number)?;
            let address = &task.address;
            let Some(held) = self.shards.get(&address.coords).map(lock) else { continue };
            for used in task.uses()? {
                let Some(HeldChunk { all: pending, .. }) = held.get(&used.slot) else { continue };
                let slot = used.slot as usize;
                if pending.cover == Cover::Part {
                    redo(&call.workers, || {
                        call.load_into(address, call.open(address, Extent::Part)?.as_ref(), slot, buffers)
                            .map(drop)
                    })?;
                }
                let chunk = sized(&mut buffers.decoded, address.chunk_bytes)?;
                pending.apply(call, address, slot, chunk, &mut buffers.scratch)?;
                task.piece(used).scatter(chunk, call.layout.order(), &mut requests[task.request(used)].1);
            }
        }
        Ok(())
    }
}

/// Whether to store a chunk, given whether all held chunks of its shard are complete.
type Choice = dyn Fn(bool, &Pending) -> bool + Sync;

/// One write on its way into the batch.
struct Write<'a> {
    call: &'a Call<'a>,
    requests: &'a [(Selection, View<'a>)],
    author: Author,
    /// Whether a held chunk has any of it.
    has_begun: AtomicBool,
}

/// Chunks to take at once: each with the number of its task, and its uses.
#[derive(Default)]
struct Wave<'a> {
    tasks: Vec<Task<'a>>,
    chunks: Vec<(usize, smallvec::SmallVec<[Use; 1]>)>,
}

struct Chosen<'a> {
    call: &'a Call<'a>,
    address: &'a ShardAddress,
    chunks: Vec<(usize, &'a Pending)>,
}

impl Changes for Chosen<'_> {
    fn count(&self) -> usize {
        self.chunks.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.chunks[number].0
    }

    fn coverage(&self) -> Coverage {
        Coverage::of(self.call, self.address, self.chunks.iter().map(|(_, pending)| pending.cover))
    }

    fn change(&self, number: usize, beyond: Beyond) -> Change<'_> {
        self.chunks[number].1.change(beyond)
    }

    fn apply(&self, number: usize, chunk: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        let (slot, pending) = self.chunks[number];
        pending.apply(self.call, self.address, slot, chunk, scratch)
    }
}
