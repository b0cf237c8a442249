//! Fetching stored bytes from servers before they are needed.
//!
//! A *parcel* is the chunks of one shard that the next few rounds decode. Parcels start in the order of their need
//! while there is room, each on a thread that only waits. Nothing waits for one that has not started: whoever needs it
//! first fetches it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};

use shard_index::merge_ranges;
use zarr_store::patience::{self, Wait};
use zarr_store::primitives::{lock, wait_until};
use zshard_engine::call::tasks::Use;
use zshard_engine::call::{Call, Extent, redo};
use zshard_engine::layout::{PerAxis, ShardAddress};
use zshard_engine::read::fetch::{Entry, Fetch};
use zshard_engine::schedule::{self, Workers};
use zshard_engine::{Monitor, Result};

use crate::dataset::Dataset;
use crate::piece::shard_of;

/// What a request in flight takes besides its answer, roughly.
const REQUEST_BYTES: usize = 16 << 10;

pub(crate) struct Ahead {
    dataset: Arc<Dataset>,
    stop: Monitor,
    room: usize,
    held: Arc<AtomicUsize>,
    /// The parcels that have not been started.
    waiting: Mutex<VecDeque<Arc<Parcel>>>,
}

struct Parcel {
    part: usize,
    cells: Vec<PerAxis<u64>>,
    is_claimed: AtomicBool,
    /// What was found for each cell, once the fetch has ended.
    found: Mutex<Option<Vec<Option<Stored>>>>,
    ended: Condvar,
}

/// The right to one chunk of a parcel.
pub(crate) struct Ticket(Arc<Parcel>, usize);

pub(crate) enum Stored {
    Missing,
    Bytes(Arc<Block>, Range<usize>),
}

/// The answer to one request.
pub(crate) struct Block {
    pub(crate) bytes: Vec<u8>,
    _room: Room,
}

/// Bytes that count as held until it is dropped.
struct Room(Arc<AtomicUsize>, usize);

impl Room {
    fn take(held: &Arc<AtomicUsize>, bytes: usize) -> Self {
        held.fetch_add(bytes, Relaxed);
        Self(Arc::clone(held), bytes)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

/// The number of the chunk at `cell` in its shard's index.
pub(crate) fn slot(address: &ShardAddress, cell: &[u64]) -> usize {
    cell.iter().enumerate().map(|(axis, &cell)| address.weigh(axis, cell)).sum()
}

impl Ahead {
    pub(crate) fn new(dataset: Arc<Dataset>, room: usize, stop: Monitor) -> Arc<Self> {
        Arc::new(Self { dataset, stop, room, held: Arc::default(), waiting: Mutex::default() })
    }

    /// How many decoded bytes to [`order`](Self::order) at once. More merge into fewer requests, but each is then
    /// held for longer.
    pub(crate) fn stretch(&self) -> usize {
        self.room / 2
    }

    /// Whether more should be ordered, so that parcels can start as soon as there is room.
    pub(crate) fn runs_low(&self) -> bool {
        let mut bytes = 0;
        lock(&self.waiting).iter().all(|parcel| {
            bytes += self.most_bytes(parcel);
            bytes <= self.room
        })
    }

    /// Orders chunks, given as part and cell in the order of their need, and gives a ticket for each.
    pub(crate) fn order(&self, chunks: &[(usize, PerAxis<u64>)]) -> Vec<Ticket> {
        let layout = |part: usize| self.dataset.parts[part].layout();
        let shards =
            chunks.iter().enumerate().map(|(n, (part, cell))| (*part, shard_of(layout(*part), cell), n));
        let mut shards: Vec<_> = shards.collect();
        shards.sort_unstable();
        let mut groups: Vec<_> = shards
            .chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1))
            .flat_map(|group| {
                group.chunks((self.room / 4 / (layout(group[0].0).chunk_bytes + REQUEST_BYTES)).max(1))
            })
            .collect();
        groups.sort_unstable_by_key(|group| group[0].2);
        let mut tickets = Vec::new();
        for group in groups {
            let parcel = Arc::new(Parcel {
                part: group[0].0,
                cells: group.iter().map(|&(.., n)| chunks[n].1.clone()).collect(),
                is_claimed: AtomicBool::new(false),
                found: Mutex::new(None),
                ended: Condvar::new(),
            });
            tickets.extend((0..).zip(group).map(|(place, &(.., n))| (n, Ticket(Arc::clone(&parcel), place))));
            lock(&self.waiting).push_back(parcel);
        }
        tickets.sort_unstable_by_key(|&(n, _)| n);
        tickets.into_iter().map(|(_, ticket)| ticket).collect()
    }

    /// Starts the parcels that there is room for.
    pub(crate) fn advance(self: &Arc<Self>) {
        let next = || {
            let parcel = lock(&self.waiting).pop_front_if(|parcel| {
                parcel.is_claimed.load(Relaxed)
                    || self.held.load(Relaxed) + self.most_bytes(parcel) <= self.room
            })?;
            Some((Room::take(&self.held, self.most_bytes(&parcel)), parcel))
        };
        while let Some((room, parcel)) = next().filter(|_| self.stop.report(0).is_ok()) {
            if !parcel.is_claimed.load(Relaxed) {
                let (ahead, width) = (Arc::clone(self), self.dataset.parts[parcel.part].reader.width());
                schedule::start(width, move || ahead.fetch(&parcel, Some(room)));
            }
        }
    }

    /// The ticket's chunk. `None` if it could not be had: reading it in the plain way then says why.
    pub(crate) fn redeem(self: &Arc<Self>, Ticket(parcel, place): &Ticket) -> Result<Option<Stored>> {
        self.advance();
        self.fetch(parcel, None);
        let mut found =
            wait_until((&parcel.found, &parcel.ended), Option::is_some, || patience::check(Wait::Other))?;
        Ok(found.as_mut().and_then(|found| found.get_mut(*place)?.take()))
    }

    /// What a parcel is taken to need until its index is known.
    fn most_bytes(&self, parcel: &Parcel) -> usize {
        parcel.cells.len() * (self.dataset.parts[parcel.part].layout().chunk_bytes + REQUEST_BYTES)
    }

    fn fetch(self: &Arc<Self>, parcel: &Parcel, mut estimate: Option<Room>) {
        /// Ends the fetch, on a panic too.
        struct End<'a>(&'a Parcel, Vec<Option<Stored>>);

        impl Drop for End<'_> {
            fn drop(&mut self) {
                *lock(&self.0.found) = Some(std::mem::take(&mut self.1));
                self.0.ended.notify_all();
            }
        }

        if parcel.is_claimed.swap(true, Relaxed) {
            return;
        }
        let mut end = End(parcel, Vec::new());
        let reader = &self.dataset.parts[parcel.part].reader;
        // The call's waits ask the innermost watch, and so learn when the loader stops.
        let watch = Workers::new(reader.width(), Some(self.stop.clone()));
        let call = reader.call(reader.width());
        let attempt = || watch.report(0).and_then(|()| self.fetch_once(&call, parcel, &mut estimate));
        end.1 = redo(&call.workers, attempt).unwrap_or_default();
    }

    fn fetch_once(
        self: &Arc<Self>,
        call: &Call<'_>,
        parcel: &Parcel,
        estimate: &mut Option<Room>,
    ) -> Result<Vec<Option<Stored>>> {
        let address = call.address(shard_of(call.layout, &parcel.cells[0]));
        let mut found: Vec<_> = parcel.cells.iter().map(|_| Some(Stored::Missing)).collect();
        let Some(shard) = call.open(&address, Extent::Part)? else { return Ok(found) };
        let (fetch, mut wants) = (Fetch::new(call, &address, &shard), Vec::new());
        for (place, cell) in parcel.cells.iter().enumerate() {
            match fetch.entry(Use::of(slot(&address, cell))) {
                Ok(Entry::Missing) => {}
                Ok(Entry::Stored(want)) => wants.push((want.range(), place)),
                Ok(Entry::TooLong(_)) | Err(_) => found[place] = None,
            }
        }
        if wants.is_empty() {
            return fetch.run(&mut [], |_, _, _| Ok(())).map(|()| found);
        }
        wants.sort_unstable_by_key(|(range, _)| range.start);
        // A gap is held with the chunks around it, so it may not be much larger than they are.
        let gap = call.traits.max_gap().min((address.chunk_bytes / 4).max(REQUEST_BYTES) as u64);
        let merged =
            merge_ranges(wants.iter().map(|(range, _)| range.clone()), gap, call.traits.batch_bytes());
        let requests: Vec<_> = merged
            .map(|(range, count)| {
                let _room = Room::take(&self.held, (range.end - range.start) as usize + REQUEST_BYTES);
                (range, count, Mutex::new(Block { bytes: Vec::new(), _room }))
            })
            .collect();
        *estimate = None;
        self.advance();
        call.workers.for_each(requests.len(), call.cost(0), |number| {
            let (range, _, block) = &requests[number];
            fetch.window(&mut lock(block).bytes).bytes(range.clone()).map(drop)
        })?;
        let mut wants = wants.into_iter();
        for (request, count, block) in requests {
            let block = Arc::new(block.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()));
            for (range, place) in wants.by_ref().take(count) {
                let within = (range.start - request.start) as usize..(range.end - request.start) as usize;
                found[place] = Some(Stored::Bytes(Arc::clone(&block), within));
            }
        }
        Ok(found)
    }
}
