//! Work on all stored shards. Its cost follows what is stored, never the size of the grid.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndslice::Selection;
use zarr_codecs::Scratch;
use zarr_store::Shard;

use super::edit::{self, Change, Changes, Cover, Coverage, edit};
use super::layout::bounds;
use super::sink::Replacement;
use super::workspace::Workspace;
use super::{Call, Site, lock, redo};
use crate::{Error, Result};

/// Runs `work` for each stored shard, those past the array's edge included, in parallel.
pub(crate) fn for_each_stored(call: &Call<'_>, work: impl Fn(&Site) -> Result<()> + Sync) -> Result<()> {
    let prefix = call.place.prefix.as_str();
    let keys = call.place.store.list(prefix)?;
    call.crew.for_each(keys.len(), call.cost(0), |number| {
        let coords =
            keys[number].strip_prefix(prefix).and_then(|key| call.layout.metadata.parse_chunk_key(key));
        coords.map_or(Ok(()), |coords| work(&call.site(coords)))
    })
}

/// The slots of `shard` that hold a chunk and pass `wanted`.
fn filled_slots(
    call: &Call<'_>,
    site: &Site,
    shard: &Shard,
    wanted: impl Fn(usize) -> bool,
) -> Result<Vec<usize>> {
    let mut slots = Vec::new();
    for slot in 0..site.slots() {
        if wanted(slot) && shard.get(slot)?.is_some() {
            slots.push(slot);
        }
    }
    call.io(|| shard.confirm())?;
    Ok(slots)
}

/// The coordinates of every stored chunk of the array, sorted.
pub(crate) fn stored_chunks(call: &Call<'_>) -> Result<Vec<Vec<u64>>> {
    let chunks = Mutex::new(Vec::new());
    for_each_stored(call, |site| {
        let inside = |slot| call.layout.elements_inside(site, slot, call.layout.shape()) > 0;
        let slots = match site.format {
            _ if call.layout.chunks_inside(site) == 0 => Vec::new(),
            None => vec![0],
            Some(_) => redo(&call.crew, || {
                call.open(site, false)?
                    .map_or(Ok(Vec::new()), |shard| filled_slots(call, site, &shard, inside))
            })?,
        };
        lock(&chunks).extend(slots.into_iter().map(|slot| site.chunk(slot).to_vec()));
        Ok(())
    })?;
    let mut chunks = std::mem::take(&mut *lock(&chunks));
    chunks.sort_unstable();
    Ok(chunks)
}

/// Rewrites the shards that have dead bytes or another order than Morton's. Gives the bytes freed.
pub(crate) fn compact(call: &Call<'_>) -> Result<u64> {
    let freed = AtomicU64::new(call.place.store.sweep(&call.place.prefix)?);
    if call.layout.sharding.is_some() {
        for_each_stored(call, |site| {
            freed.fetch_add(redo(&call.crew, || compact_shard(call, site))?, Relaxed);
            Ok(())
        })?;
    }
    call.finish()?;
    Ok(freed.into_inner())
}

fn compact_shard(call: &Call<'_>, site: &Site) -> Result<u64> {
    let mut update = edit::begin(call, site)?;
    let Some(object) = call.io(|| update.current())? else { return Ok(0) };
    let shard = call.io(|| Shard::from_object(object, &site.key, site.spec(), &call.place.indexes))?;
    let Some(index) = shard.index() else { return Ok(0) };
    let damaged = |error| Error::index(&site.key, error);
    if index.is_compact().map_err(damaged)? {
        return Ok(0);
    }
    let live = index.stored_bytes().map_err(damaged)?;
    Replacement::new(site, update, Some(index))?.commit(call)?;
    Ok(shard.size().saturating_sub(if live == 0 { 0 } else { live + index.as_bytes().len() as u64 }))
}

/// Resets everything at or past `limits` on any axis to the fill value. The call must have the
/// array's stored shape, and stops early if that changes.
pub(crate) fn clear_beyond(call: &Call<'_>, limits: &[u64]) -> Result<()> {
    for_each_stored(call, |site| {
        let sides: Vec<_> = bounds(&call.layout.shards, &site.coords).zip(limits).collect();
        let mut clearing = Clearing { call, site, limits, slots: Vec::new() };
        if sides.iter().all(|(side, limit)| side.end <= **limit) {
            Ok(())
        } else if sides.iter().any(|(side, limit)| side.start >= **limit) {
            redo(&call.crew, || clearing.delete())
        } else {
            clearing.slots = redo(&call.crew, || clearing.dirty_slots())?;
            if clearing.slots.is_empty() { Ok(()) } else { edit(call, site, &clearing) }
        }
    })?;
    call.finish()
}

struct Clearing<'a> {
    call: &'a Call<'a>,
    site: &'a Site,
    limits: &'a [u64],
    slots: Vec<usize>,
}

impl Clearing<'_> {
    fn delete(&self) -> Result<()> {
        let Self { call, site, .. } = *self;
        let mut update = edit::begin(call, site)?;
        if call.io(|| update.current())?.is_some() && self.still_wanted()? {
            Replacement::new(site, update, None)?.commit(call)?;
        }
        Ok(())
    }

    fn kept(&self, slot: usize) -> usize {
        self.call.layout.elements_inside(self.site, slot, self.limits)
    }

    /// The stored chunks that hold anything but the fill value past the limits.
    fn dirty_slots(&self) -> Result<Vec<usize>> {
        let Self { call, site, .. } = *self;
        let Some(shard) = call.open(site, false)? else { return Ok(Vec::new()) };
        let reaches_past = |slot| self.kept(slot) * call.layout.fill.len() < site.chunk_bytes;
        let (mut dirty, mut buffers) = (Vec::new(), Workspace::take());
        for slot in filled_slots(call, site, &shard, reaches_past)? {
            let mut clean = self.kept(slot) > 0;
            if clean {
                let chunk = call.load_into(site, Some(&shard), slot, &mut buffers)?;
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
        let (grid, chunk) = (&self.call.layout.chunks, self.site.chunk(slot));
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
    fn len(&self) -> usize {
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
