//! Filling the batches of a round: the consumer that hands each chunk to every crop that takes a piece of it.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use zshard_engine::call::tasks::Use;
use zshard_engine::call::{Call, Extent, redo};
use zshard_engine::layout::ShardAddress;
use zshard_engine::read::fetch::{Decoder, Fetch};
use zshard_engine::schedule::{Buffers, Width, Workers, Workspace, lock, sized};
use zshard_engine::{Error, Result};

use crate::ahead::{Ahead, Stored, slot};
use crate::buffer::Shelf;
use crate::dataset::{Dataset, Sample};
use crate::piece::{self, Piece, Values, shard_of};
use crate::plan::{Round, Supply, Visit};
use crate::tasks;

/// A smaller chunk is decoded whole.
const WORTH_A_PART: usize = 16 << 10;

/// What outlives a round.
pub(crate) struct Filler {
    pub(crate) dataset: Arc<Dataset>,
    pub(crate) ahead: Arc<Ahead>,
    pub(crate) shelf: Arc<Shelf>,
}

/// The first batch of a round that cannot be filled, and why.
pub(crate) type Failure = Option<(usize, Error)>;

struct Fill<'a> {
    filler: &'a Filler,
    samples: &'a [Sample],
    batches: &'a [Range<usize>],
    slabs: Vec<Mutex<&'a mut [u8]>>,
    /// The first slab of each source of each sample.
    firsts: Vec<usize>,
    failure: Mutex<Failure>,
}

impl Filler {
    /// Fills `buffers`, which has those of each batch, as far as the batches before a failure.
    pub(crate) fn fill(&self, workers: &Workers, round: &mut Round, buffers: Vec<Vec<&mut [u8]>>) -> Failure {
        let tasks = tasks::cut(&self.dataset, std::mem::take(&mut round.visits), workers.threads());
        let tasks: Vec<_> = tasks.into_iter().map(Mutex::new).collect();
        let Round { samples, batches, .. } = &*round;
        let (slabs, firsts, failure) = Default::default();
        let mut fill = Fill { filler: self, samples, batches, slabs, firsts, failure };
        for (batch, mut buffers) in batches.iter().zip(buffers) {
            samples[batch.clone()].iter().for_each(|sample| fill.cut(sample, &mut buffers));
        }
        let bytes = samples.len() * self.dataset.sample_bytes() / tasks.len().max(1);
        let cost = bytes.max(self.dataset.parts[0].layout().chunk_bytes / 2);
        let ended = workers.for_each(tasks.len(), cost, |number| {
            // The task takes its visits along, so that a chunk is free as soon as its last piece is copied.
            let visits = std::mem::take(&mut *lock(&tasks[number]));
            fill.task(&visits);
            workers.report(0)
        });
        // An array that was replaced or deleted meanwhile spoils the whole round.
        let mut volumes: Vec<_> = samples.iter().map(|sample| sample.volume).collect();
        volumes.sort_unstable();
        volumes.dedup();
        let mut parts = volumes.into_iter().flat_map(|volume| self.dataset.parts_of(volume));
        let vouched =
            ended.and_then(|()| parts.try_for_each(|part| self.dataset.parts[part].reader.vouch(Ok(()))));
        vouched.err().map(|error| (0, error)).or_else(|| lock(&fill.failure).take())
    }
}

impl<'a> Fill<'a> {
    /// Takes the slabs of the next crop off the front of each buffer.
    fn cut(&mut self, sample: &Sample, buffers: &mut [&'a mut [u8]]) {
        let dataset = &self.filler.dataset;
        let parts = &dataset.parts[dataset.parts_of(sample.volume)];
        for ((part, output), buffer) in parts.iter().zip(&dataset.outputs).zip(buffers) {
            self.firsts.push(self.slabs.len());
            for length in piece::slabs(part.layout(), &part.sides(&dataset.crop, &sample.origin)[0]) {
                let slab = buffer.split_off_mut(..output.bytes / output.shape[0] * length);
                self.slabs.push(Mutex::new(slab.expect("a buffer's length was checked")));
            }
        }
    }

    fn task(&self, visits: &[Visit]) {
        let mut unread = Vec::new();
        for visit in visits.iter().filter(|visit| self.is_needed(visit)) {
            let done = match &visit.supply {
                Supply::Kept(kept) => match kept.get().expect("an earlier round has decoded it") {
                    Some(chunk) => self.spread(visit, Values::Decoded(chunk.as_ref())),
                    None => self.spread(visit, Values::Fill),
                },
                Supply::Decode { ticket: Some(ticket), .. } => {
                    self.filler.ahead.redeem(ticket).and_then(|stored| match stored {
                        Some(stored) => self.unpack(visit, &stored),
                        None => self.read(&[visit]),
                    })
                }
                Supply::Decode { ticket: None, .. } => {
                    unread.push(visit);
                    Ok(())
                }
            };
            done.unwrap_or_else(|error| self.fail(visit, error));
        }
        if unread.is_empty() {
            return;
        }
        let Err(error) = self.read(&unread) else { return };
        if unread.iter().all(|visit| self.batch(visit) == self.batch(unread[0])) {
            return self.fail(unread[0], error);
        }
        // The batches before the one at fault are still due, so each chunk is read by itself.
        for visit in unread.into_iter().filter(|visit| self.is_needed(visit)) {
            self.read(&[visit]).unwrap_or_else(|error| self.fail(visit, error));
        }
    }

    /// The first batch that needs a chunk.
    fn batch(&self, visit: &Visit) -> usize {
        self.batches.partition_point(|batch| batch.end <= visit.samples[0])
    }

    fn is_needed(&self, visit: &Visit) -> bool {
        lock(&self.failure).as_ref().is_none_or(|(failed, _)| self.batch(visit) < *failed)
    }

    fn fail(&self, visit: &Visit, error: Error) {
        // What looks like damage may be the chunks of another array.
        let Err(error) = self.filler.dataset.parts[visit.part].reader.vouch(Err::<Infallible, _>(error));
        let mut failure = lock(&self.failure);
        if failure.as_ref().is_none_or(|(failed, _)| self.batch(visit) < *failed) {
            *failure = Some((self.batch(visit), error));
        }
    }

    /// A call that stays on this thread, and the shard of `visit`.
    fn call(&self, visit: &Visit) -> (Call<'_>, ShardAddress) {
        let call =
            self.filler.dataset.parts[visit.part].reader.call(Width { computing: 1, running: 1, bytes: 0 });
        let address = call.address(shard_of(call.layout, &visit.cell));
        (call, address)
    }

    /// Fetches and decodes chunks of one shard.
    fn read(&self, visits: &[&Visit]) -> Result<()> {
        let (call, address) = self.call(visits[0]);
        let missing = redo(&call.workers, || {
            let Some(shard) = call.open(&address, Extent::Part)? else { return Ok(visits.to_vec()) };
            let (fetch, mut wants, mut missing) =
                (Fetch::new(&call, &address, &shard), Vec::new(), Vec::new());
            for (part, &visit) in (0..).zip(visits) {
                match fetch.want(Use { part, ..Use::of(slot(&address, &visit.cell)) })? {
                    Some(want) => wants.push(want),
                    None => missing.push(visit),
                }
            }
            fetch.run(&mut wants, |wants, window, Decoder { decoded, scratch }| {
                wants.iter().try_for_each(|want| {
                    self.decode(visits[want.used.part as usize], &address, decoded, |chunk, wanted| {
                        window.decode_part(want, scratch, chunk, wanted)
                    })
                })
            })?;
            Ok(missing)
        })?;
        missing.into_iter().try_for_each(|visit| self.missing(&address, visit))
    }

    /// Decodes a chunk that was fetched ahead.
    fn unpack(&self, visit: &Visit, stored: &Stored) -> Result<()> {
        let (call, address) = self.call(visit);
        let Stored::Bytes(block, range) = stored else { return self.missing(&address, visit) };
        let (stored, slot) = (&block.bytes[range.clone()], slot(&address, &visit.cell));
        let Buffers { decoded, scratch, .. } = &mut *Workspace::take();
        self.decode(visit, &address, decoded, |chunk, wanted| match wanted.len() == chunk.len() {
            true => call.decode(&address, slot, stored, scratch, chunk),
            false => call.decode_part(&address, slot, stored, scratch, (chunk, wanted)),
        })?;
        call.workers.report(address.chunk_bytes)
    }

    /// Gives `decode` the memory for a chunk and the bytes of it that are wanted, and hands out the pieces.
    fn decode(
        &self,
        visit: &Visit,
        address: &ShardAddress,
        spare: &mut Vec<u8>,
        decode: impl FnOnce(&mut [u8], Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let bytes = address.chunk_bytes;
        if let Supply::Decode { keep: Some(kept), .. } = &visit.supply {
            let mut chunk = self.filler.shelf.take(bytes)?;
            decode(chunk.as_mut(), 0..bytes)?;
            self.spread(visit, Values::Decoded(chunk.as_ref()))?;
            // It is set already if the shard was read again, for the sake of another chunk.
            _ = kept.set(Some(chunk));
            return Ok(());
        }
        if let [sample] = visit.samples[..]
            && self.filler.dataset.parts[visit.part].cast.is_none()
            && let (piece, slab) = self.piece(visit, sample)
            && piece.is_in_place()
        {
            return decode(&mut lock(slab), 0..bytes);
        }
        let reaches = visit.samples.iter().map(|&sample| self.piece(visit, sample).0.reach());
        let hull =
            (bytes >= WORTH_A_PART).then(|| reaches.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)));
        let chunk = sized(spare, bytes)?;
        decode(chunk, hull.flatten().unwrap_or(0..bytes))?;
        self.spread(visit, Values::Decoded(chunk))
    }

    fn missing(&self, address: &ShardAddress, visit: &Visit) -> Result<()> {
        if !self.filler.dataset.parts[visit.part].reader.reads_missing_chunks() {
            return Err(Error::missing_chunk(&address.key));
        }
        if let Supply::Decode { keep: Some(kept), .. } = &visit.supply {
            _ = kept.set(None);
        }
        self.spread(visit, Values::Fill)
    }

    fn spread(&self, visit: &Visit, values: Values<'_>) -> Result<()> {
        visit.samples.iter().try_for_each(|&sample| {
            let (piece, slab) = self.piece(visit, sample);
            piece.copy(values, self.filler.dataset.parts[visit.part].cast, &mut lock(slab))
        })
    }

    fn piece(&self, visit: &Visit, sample: usize) -> (Piece<'_>, &Mutex<&'a mut [u8]>) {
        let dataset = &self.filler.dataset;
        let (part, sources) = (&dataset.parts[visit.part], dataset.outputs.len());
        let piece =
            Piece::new(part.layout(), &part.sides(&dataset.crop, &self.samples[sample].origin), &visit.cell);
        let slab = &self.slabs[self.firsts[sample * sources + visit.part % sources] + piece.slab];
        (piece, slab)
    }
}
