//! Encoded chunks that wait for the rest of their shard, so that it is written once.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use ndslice::Selection;
use zshard_engine::Result;
use zshard_engine::call::Call;
use zshard_engine::layout::ShardAddress;
use zshard_engine::schedule::{Buffers, Workers, Workspace, lock, sized};
use zshard_engine::write::edit::{Beyond, Change, Changes, Coverage, edit};
use zshard_source::chunks::slot;
use zshard_source::grid::{self, Coords, Region};

use crate::block::Block;

/// What a chunk takes besides its bytes, roughly.
const ENTRY_BYTES: usize = 48;

/// How often a thread that waits for memory looks whether the call is to stop.
const POLL: Duration = Duration::from_millis(20);

/// A level, and a cell of its grid of shards.
type Key = (usize, Coords);

/// Slots with their stored bytes. A chunk that is all fill value has none.
#[derive(Default)]
struct Encoded {
    chunks: Vec<(usize, Vec<u8>)>,
    bytes: usize,
}

#[derive(Default)]
struct State {
    /// With how many chunks each is still to get.
    open: BTreeMap<Key, (u64, Encoded)>,
    /// The bytes in memory, and those of them that are being written.
    held: usize,
    leaving: usize,
}

pub(super) struct Shards<'a> {
    calls: &'a [Call<'a>],
    workers: &'a Workers,
    room: usize,
    state: Mutex<State>,
    freed: Condvar,
}

/// Whether a tile's chunks may be stored already, from an earlier round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Before {
    Absent,
    Stored,
}

impl<'a> Shards<'a> {
    /// For the levels that `calls` write, holding at most about `room` bytes.
    pub(super) fn new(calls: &'a [Call<'a>], workers: &'a Workers, room: usize) -> Self {
        Self { calls, workers, room, state: Mutex::default(), freed: Condvar::new() }
    }

    /// Notes that the tile at `region` will be [added](Self::add).
    pub(super) fn expect(&self, level: usize, region: &Region) {
        let (layout, mut state) = (self.calls[level].layout, lock(&self.state));
        for shard in grid::points(grid::cells(&layout.shards, region)) {
            let inside = grid::cells(&layout.chunks, &grid::cell_region(&layout.shards, &shard, region));
            state.open.entry((level, shard)).or_default().0 += grid::volume(&inside);
        }
    }

    /// Encodes the chunks of a tile, which without `values` is all fill value. Writes each shard that this completes.
    pub(super) fn add(
        &self,
        level: usize,
        region: &Region,
        values: Option<&Block>,
        before: Before,
    ) -> Result<()> {
        let call = &self.calls[level];
        for chunk in grid::points(grid::cells(&call.layout.chunks, region)) {
            let address = call.address(grid::enclosing(&call.layout.shards, &call.layout.chunks, &chunk));
            let bytes = values.map(|values| encode(call, &address, &chunk, region, values)).transpose()?;
            let bytes = bytes.filter(|bytes| !bytes.is_empty() || before == Before::Stored);
            let (key, mut state) = ((level, address.coords.clone()), lock(&self.state));
            let size = bytes.as_ref().map_or(0, |bytes| bytes.len() + ENTRY_BYTES);
            state.held += size;
            let (waiting, encoded) = state.open.get_mut(&key).expect("the tile was expected");
            encoded.chunks.extend(bytes.map(|bytes| (slot(&address, &chunk), bytes)));
            (*waiting, encoded.bytes) = (*waiting - 1, encoded.bytes + size);
            if *waiting == 0 {
                let (_, encoded) = state.open.remove(&key).unwrap_or_default();
                state.leaving += encoded.bytes;
                drop(state);
                self.write(key, encoded)?;
            }
        }
        Ok(())
    }

    /// Returns once what is held fits the room. If it must, it writes the fullest shard before that is complete.
    pub(super) fn make_room(&self) -> Result<()> {
        loop {
            let mut state = lock(&self.state);
            if state.held <= self.room {
                return Ok(());
            }
            if state.leaving > 0 {
                self.workers.blocking(|| {
                    drop(self.freed.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner))
                });
                self.workers.report(0)?;
                continue;
            }
            let fullest = state.open.iter_mut().max_by_key(|(_, (_, encoded))| encoded.bytes);
            let Some((key, (_, encoded))) = fullest else { return Ok(()) };
            let (key, encoded) = (key.clone(), std::mem::take(encoded));
            state.leaving += encoded.bytes;
            drop(state);
            self.write(key, encoded)?;
        }
    }

    fn write(&self, (level, shard): Key, encoded: Encoded) -> Result<()> {
        // Others wait for the memory, so it is given back after a panic too.
        let (call, _leaving) = (&self.calls[level], Leaving(self, encoded.bytes));
        if encoded.chunks.is_empty() {
            return Ok(());
        }
        self.workers.blocking(move || edit(call, &call.address(shard), &encoded))
    }
}

struct Leaving<'s, 'a>(&'s Shards<'a>, usize);

impl Drop for Leaving<'_, '_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        (state.held, state.leaving) = (state.held - self.1, state.leaving - self.1);
        self.0.freed.notify_all();
    }
}

/// The stored form of one chunk of the tile at `region`.
fn encode(
    call: &Call<'_>,
    address: &ShardAddress,
    chunk: &[u64],
    region: &Region,
    tile: &Block,
) -> Result<Vec<u8>> {
    let (layout, Buffers { scratch, decoded, encoded, .. }) = (call.layout, &mut *Workspace::take());
    let inside = grid::cell_region(&layout.chunks, chunk, region);
    let is_whole = grid::volume(&inside) as usize * layout.fill.len() == address.chunk_bytes;
    let values = if is_whole && inside == *region && layout.order().is_sorted() {
        tile.bytes()
    } else {
        let values = sized(decoded, address.chunk_bytes)?;
        if !is_whole {
            zarr_codecs::fill(values, &layout.fill);
        }
        let sides = inside
            .iter()
            .zip(region)
            .map(|(own, all)| (own.start - all.start) as usize..(own.end - all.start) as usize);
        let plan = Selection::from(&inside[..]).plan(layout.shape(), &[&layout.chunks])?;
        plan.whole().split(&layout.chunks)?.piece(0).gather(
            &tile.view()?.part(sides),
            layout.order(),
            values,
        );
        values
    };
    encoded.clear();
    call.encode(None, address, slot(address, chunk), values, scratch, encoded)?;
    Ok(encoded.clone())
}

impl Changes for Encoded {
    fn count(&self) -> usize {
        self.chunks.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.chunks[number].0
    }

    fn coverage(&self) -> Coverage {
        Coverage::PART
    }

    fn change(&self, number: usize, _: Beyond) -> Change<'_> {
        Some(&self.chunks[number].1[..])
            .filter(|bytes| !bytes.is_empty())
            .map_or(Change::Remove, Change::Encoded)
    }
}
