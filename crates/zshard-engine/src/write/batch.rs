//! The writes that a batch holds: taking them, showing them to reads, and storing them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndslice::{Selection, View, ViewMut};
use zarr_codecs::Scratch;

use super::edit::{Change, Changes, Cover, Coverage, Tally};
use super::pending::Pending;
use crate::Result;
use crate::call::tasks::{Task, Tasks, Use};
use crate::call::{Call, Extent, redo};
use crate::layout::{PerAxis, ShardAddress};
use crate::schedule::{Workspace, lock, sized};

/// The held chunks of one shard, by slot.
type Chunks = BTreeMap<u32, Pending>;

#[derive(Default)]
pub(crate) struct Held {
    shards: BTreeMap<PerAxis<u64>, Mutex<Chunks>>,
    bytes: AtomicUsize,
}

impl Held {
    pub(crate) fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    pub(crate) fn has(&self, address: &ShardAddress, slot: u32) -> bool {
        self.shards.get(&address.coords).is_some_and(|chunks| lock(chunks).contains_key(&slot))
    }

    /// Holds `requests`, and stores what it must to stay within the budget, unless `may_store` refuses.
    pub(crate) fn write(
        &mut self,
        call: &Call<'_>,
        requests: &[(Selection, View<'_>)],
        may_store: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let plans = call.layout.plans(requests)?;
        let tasks = Tasks::new(call, &plans)?;
        // A wave of chunks may add a quarter of the budget, and begins with that much free.
        let budget = call.folder.options.batch_bytes;
        let most = (budget / 4 / Pending::cost(call.layout.chunk_bytes)).max(1);
        let mut wave = Wave::default();
        for number in 0..tasks.len() {
            let task = tasks.task(number)?;
            let uses = task.uses()?;
            wave.tasks.push(task);
            for uses in uses.chunk_by(|a, b| a.slot == b.slot) {
                wave.chunks.push((wave.tasks.len() - 1, uses.into()));
                if wave.chunks.len() == most {
                    self.take(call, requests, &mut wave)?;
                    self.shrink_to(call, budget / 4 * 3, may_store)?;
                }
            }
        }
        self.take(call, requests, &mut wave)?;
        self.shrink_to(call, budget / 4 * 3, may_store)
    }

    /// Empties `wave` into the held chunks, but for its last task, which may have more.
    fn take(
        &mut self,
        call: &Call<'_>,
        requests: &[(Selection, View<'_>)],
        wave: &mut Wave<'_>,
    ) -> Result<()> {
        wave.tasks.iter().for_each(|task| _ = self.shards.entry(task.address.coords.clone()).or_default());
        // Neighbours share the cache lines of the view, so a thread takes several.
        let count = (wave.chunks.len() / (8 * call.workers.threads())).max(1);
        let jobs: Vec<_> = wave.chunks.chunks(count).collect();
        call.workers.for_each(jobs.len(), count * call.layout.chunk_bytes / 4, |job| {
            jobs[job]
                .iter()
                .try_for_each(|(task, uses)| self.take_chunk(call, requests, &wave.tasks[*task], uses))
        })?;
        wave.chunks.clear();
        wave.tasks.drain(..wave.tasks.len().saturating_sub(1));
        Ok(())
    }

    fn take_chunk(
        &self,
        call: &Call<'_>,
        requests: &[(Selection, View<'_>)],
        task: &Task<'_>,
        uses: &[Use],
    ) -> Result<()> {
        let (address, slot) = (&task.address, uses[0].slot);
        let chunks = &self.shards[&address.coords];
        let held = lock(chunks).remove(&slot);
        let before = held.as_ref().map_or(0, Pending::bytes);
        let mut pending = held.map_or_else(|| Pending::new(call, address, slot as usize), Ok)?;
        let written = uses
            .iter()
            .try_for_each(|&u| pending.write(call, address, &task.piece(u), &requests[task.request(u)].1));
        if pending.bytes() != before {
            self.bytes.fetch_add(pending.bytes().wrapping_sub(before), Relaxed);
        }
        lock(chunks).insert(slot, pending);
        written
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

    /// Stores everything. What could not be stored stays held.
    pub(crate) fn store(&mut self, call: &Call<'_>) -> Result<()> {
        self.store_chosen(call, &|_, _| true)
    }

    fn store_chosen(&mut self, call: &Call<'_>, choose: &Choice) -> Result<()> {
        let shards: Vec<_> = self.shards.iter().collect();
        let cost = call.cost(self.bytes.load(Relaxed) / shards.len().max(1));
        let (tally, count) = (Tally::default(), shards.len());
        let stored = call.workers.for_each(shards.len(), cost, |number| {
            let (address, mut held) =
                (call.address(shards[number].0.iter().copied()), lock(shards[number].1));
            let complete = held.values().all(|pending| pending.cover != Cover::Part);
            let chosen = held.iter().filter(|(_, pending)| choose(complete, pending));
            let chunks: Vec<_> = chosen.map(|(&slot, pending)| (slot as usize, pending)).collect();
            if !chunks.is_empty() {
                let bytes = chunks.iter().map(|(_, pending)| pending.bytes()).sum();
                tally.edit(call, &address, &Chosen { call, address: &address, chunks })?;
                held.retain(|_, pending| !choose(complete, pending));
                self.bytes.fetch_sub(bytes, Relaxed);
            }
            Ok(())
        });
        self.shards.retain(|_, chunks| !lock(chunks).is_empty());
        stored.and_then(|()| call.finish()).map_err(|error| tally.explain(error, count))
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
                let Some(pending) = held.get(&used.slot) else { continue };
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

    fn change(&self, number: usize, settled: bool) -> Change<'_> {
        self.chunks[number].1.change(settled)
    }

    fn apply(&self, number: usize, chunk: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        let (slot, pending) = self.chunks[number];
        pending.apply(self.call, self.address, slot, chunk, scratch)
    }
}
