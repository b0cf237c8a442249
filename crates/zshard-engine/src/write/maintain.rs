//! Work on all stored shards. Its cost follows what is stored, never the size of the grid.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndslice::Selection;
use zarr_codecs::Scratch;
use zarr_store::Shard;

use super::edit::{self, Change, Changes, Cover, Coverage, edit};
use super::sink::Replacement;
use crate::call::{Call, Extent, redo};
use crate::layout::{ShardAddress, bounds};
use crate::schedule::{Workspace, lock};
use crate::{Error, Result};

/// Runs `work` for each stored shard, those past the array's edge included, in parallel.
pub fn for_each_stored(call: &Call<'_>, work: impl Fn(&ShardAddress) -> Result<()> + Sync) -> Result<()> {
    let prefix = call.folder.prefix.as_str();
    let keys = call.folder.store.list(prefix)?;
    call.workers.for_each(keys.len(), call.cost(0), |number| {
        let coords =
            keys[number].strip_prefix(prefix).and_then(|key| call.layout.metadata.parse_chunk_key(key));
        coords.map_or(Ok(()), |coords| work(&call.address(coords)))
    })
}

/// The slots of `shard` that hold a chunk and pass `wanted`.
fn filled_slots(
    call: &Call<'_>,
    address: &ShardAddress,
    shard: &Shard,
    wanted: impl Fn(usize) -> bool,
) -> Result<Vec<usize>> {
    let mut slots = Vec::new();
    for slot in 0..address.slots() {
        if wanted(slot) && shard.get(slot)?.is_some() {
            slots.push(slot);
        }
    }
    call.io(|| shard.confirm())?;
    Ok(slots)
}

/// The coordinates of every stored chunk of the array, sorted.
pub fn stored_chunks(call: &Call<'_>) -> Result<Vec<Vec<u64>>> {
    let chunks = Mutex::new(Vec::new());
    for_each_stored(call, |address| {
        let inside = |slot| call.layout.elements_inside(address, slot, call.layout.shape()) > 0;
        let slots = match address.format {
            _ if call.layout.chunks_inside(address) == 0 => Vec::new(),
            None => vec![0],
            Some(_) => redo(&call.workers, || {
                call.open(address, Extent::Part)?
                    .map_or(Ok(Vec::new()), |shard| filled_slots(call, address, &shard, inside))
            })?,
        };
        lock(&chunks).extend(slots.into_iter().map(|slot| address.chunk(slot).to_vec()));
        Ok(())
    })?;
    let mut chunks = std::mem::take(&mut *lock(&chunks));
    chunks.sort_unstable();
    Ok(chunks)
}

/// Rewrites the shards that have dead bytes or another order than Morton's. Gives the bytes freed.
pub fn compact(call: &Call<'_>) -> Result<u64> {
    let freed = AtomicU64::new(call.folder.store.sweep(&call.folder.prefix)?);
    if call.layout.sharding.is_some() {
        for_each_stored(call, |address| {
            freed.fetch_add(redo(&call.workers, || compact_shard(call, address))?, Relaxed);
            Ok(())
        })?;
    }
    call.finish()?;
    Ok(freed.into_inner())
}

fn compact_shard(call: &Call<'_>, address: &ShardAddress) -> Result<u64> {
    let mut update = edit::begin(call, address)?;
    let Some(object) = call.io(|| update.current())? else { return Ok(0) };
    let shard = call.io(|| Shard::from_object(object, &address.key, address.spec(), &call.folder.indexes))?;
    let Some(index) = shard.index() else { return Ok(0) };
    let damaged = |error| Error::index(&address.key, error);
    if index.is_compact().map_err(damaged)? {
        return Ok(0);
    }
    let live = index.stored_bytes().map_err(damaged)?;
    Replacement::new(address, update, Some(index))?.commit(call)?;
    Ok(shard.size().saturating_sub(if live == 0 { 0 } else { live + index.as_bytes().len() as u64 }))
}

/// Resets everything at or past `limits` on any axis to the fill value. The call must have the
/// array's stored shape, and stops early if that changes.
pub fn clear_beyond(call: &Call<'_>, limits: &[u64]) -> Result<()> {
    for_each_stored(call, |address| {
        let sides: Vec<_> = bounds(&call.layout.shards, &address.coords).zip(limits).collect();
        let mut clearing = Clearing { call, address, limits, slots: Vec::new() };
        if sides.iter().all(|(side, limit)| side.end <= **limit) {
            Ok(())
        } else if sides.iter().any(|(side, limit)| side.start >= **limit) {
            redo(&call.workers, || clearing.delete())
        } else {
            clearing.slots = redo(&call.workers, || clearing.dirty_slots())?;
            if clearing.slots.is_empty() { Ok(()) } else { edit(call, address, &clearing) }
        }
    })?;
    call.finish()
}

struct Clearing<'a> {
    call: &'a Call<'a>,
    address: &'a ShardAddress,
    limits: &'a [u64],
    slots: Vec<usize>,
}

impl Clearing<'_> {
    fn delete(&self) -> Result<()> {
        let Self { call, address, .. } = *self;
        let mut update = edit::begin(call, address)?;
        if call.io(|| update.current())?.is_some() && self.still_wanted()? {
            Replacement::new(address, update, None)?.commit(call)?;
        }
        Ok(())
    }

    fn kept(&self, slot: usize) -> usize {
        self.call.layout.elements_inside(self.address, slot, self.limits)
    }

    /// The stored chunks that hold anything but the fill value past the limits.
    fn dirty_slots(&self) -> Result<Vec<usize>> {
        let Self { call, address, .. } = *self;
        let Some(shard) = call.open(address, Extent::Part)? else { return Ok(Vec::new()) };
        let reaches_past = |slot| self.kept(slot) * call.layout.fill.len() < address.chunk_bytes;
        let (mut dirty, mut buffers) = (Vec::new(), Workspace::take());
        for slot in filled_slots(call, address, &shard, reaches_past)? {
            let mut clean = self.kept(slot) > 0;
            if clean {
                let chunk = call.load_into(address, Some(&shard), slot, &mut buffers)?;
                self.for_each_slab(slot, |slab| {
                    let size = call.layout.fill.len();
                    slab.for_each_run(call.layout.order(), |run| {
                        clean &=
                            zarr_codecs::is_fill(&chunk[run.start * size..run.end * size], &call.layout.fill);
                    });
                    Ok(())
                })?;
            }
            dirty.extend((!clean).then_some(slot));
        }
        Ok(dirty)
    }

    /// Visits, for each axis on which the chunk in `slot` passes the limit, all of it that does.
    fn for_each_slab(
        &self,
        slot: usize,
        mut visit: impl FnMut(&ndslice::Piece<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let (grid, chunk) = (&self.call.layout.chunks, self.address.chunk(slot));
        let sides: Vec<_> = bounds(grid, &chunk).collect();
        let ends: Vec<u64> = sides.iter().map(|side| side.end).collect();
        for axis in (0..sides.len()).filter(|&axis| ends[axis] > self.limits[axis]) {
            let mut slab = sides.clone();
            slab[axis].start = self.limits[axis];
            let plan = Selection::from(slab.as_slice()).plan(&ends, &[grid])?;
            visit(&plan.whole().split(grid)?.piece(0))?;
        }
        Ok(())
    }
}

impl Changes for Clearing<'_> {
    fn count(&self) -> usize {
        self.slots.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.slots[number]
    }

    fn coverage(&self) -> Coverage {
        Coverage::PART
    }

    fn change(&self, number: usize, _settled: bool) -> Change<'_> {
        if self.kept(self.slots[number]) == 0 { Change::Remove } else { Change::Values(Cover::Part) }
    }

    fn apply(&self, number: usize, chunk: &mut [u8], _: &mut Scratch) -> Result<()> {
        let layout = self.call.layout;
        let size = layout.fill.len();
        self.for_each_slab(self.slots[number], |slab| {
            slab.for_each_run(layout.order(), |run| {
                zarr_codecs::fill(&mut chunk[run.start * size..run.end * size], &layout.fill);
            });
            Ok(())
        })
    }

    /// Without locks, an append may have claimed the region since the shape was read.
    fn still_wanted(&self) -> Result<bool> {
        Ok(self.call.traits.locks() || self.call.shape_is_stored()?)
    }
}
