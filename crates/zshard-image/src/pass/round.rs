//! One round of the pass: some tiles of the finest level, and all that lies above them.
//!
//! The thread that brings a parent its last child carries on with the parent, so no thread waits for another.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ndslice::{Selection, View};
use zshard_engine::Result;
use zshard_engine::call::Call;
use zshard_engine::read::{self, ChunkCache};
use zshard_engine::schedule::{Workers, lock};
use zshard_source::chunks::lengths;
use zshard_source::grid::{self, Coords, Region};

use super::shards::{Before, Shards};
use super::tiling::Tiling;
use crate::block::Block;
use crate::ranges::Ranges;
use crate::shrink::{Place, Shrink};
use crate::steps::Steps;

/// What all rounds share.
pub(super) struct Job<'a> {
    pub(super) tiling: &'a Tiling,
    pub(super) steps: &'a Steps,
    pub(super) shrink: Shrink,
    pub(super) ranges: Option<&'a Ranges>,
    /// The finest level's values, if that is to be written and not read.
    pub(super) given: Option<&'a View<'a>>,
    /// One for each level. None of them has threads of its own.
    pub(super) calls: &'a [Call<'a>],
    pub(super) workers: &'a Workers,
    /// How many tiles a thread reads at once.
    pub(super) batch: usize,
    /// The bytes that encoded chunks may take.
    pub(super) room: usize,
}

struct Parent {
    /// How many children this round is still to bring.
    waiting: u64,
    before: Before,
    /// `None` while it is all fill value.
    values: Option<Block>,
}

struct Round<'a> {
    job: &'a Job<'a>,
    /// For each level but the coarsest, the tiles of the next.
    parents: Vec<BTreeMap<Coords, Mutex<Parent>>>,
    shards: Shards<'a>,
    spare: Mutex<Vec<Block>>,
}

impl Job<'_> {
    /// Stores all that `tiles` bear on. `before` is whether an earlier round may have stored parts of it.
    pub(super) fn run(&self, tiles: &[Coords], before: Before) -> Result<()> {
        let shards = Shards::new(self.calls, self.workers, self.room);
        if self.given.is_some() {
            tiles.iter().for_each(|tile| shards.expect(0, &self.tiling.region(0, tile)));
        }
        let mut parents: Vec<BTreeMap<Coords, Mutex<Parent>>> = Vec::new();
        for (level, factors) in self.steps.0.iter().enumerate() {
            let mut counts = BTreeMap::new();
            let count = |tile: &Coords| *counts.entry(parent_of(tile, factors)).or_insert(0) += 1;
            match parents.last() {
                Some(children) => children.keys().for_each(count),
                None => tiles.iter().for_each(count),
            }
            let below = grid::cells(&self.tiling.tiles, &grid::whole(&self.tiling.shapes[level]));
            let open = |(tile, waiting): (Coords, u64)| {
                shards.expect(level + 1, &self.tiling.region(level + 1, &tile));
                let children = (0..tile.len())
                    .map(|axis| factors[axis].min(below[axis].end - tile[axis] * factors[axis]));
                let is_all_here = waiting == grid::product(children)
                    && parents.last().is_none_or(|children| is_new(children, &tile, factors));
                let before = if is_all_here { Before::Absent } else { before };
                (tile, Mutex::new(Parent { waiting, before, values: None }))
            };
            parents.push(counts.into_iter().map(open).collect());
        }
        let round = Round { job: self, parents, shards, spare: Mutex::default() };
        let cost = (self.tiling.tile_bytes as usize).saturating_mul(4);
        self.workers.for_each(tiles.len().div_ceil(self.batch), cost, |number| {
            round.shards.make_room()?;
            round.begin(&tiles[number * self.batch..tiles.len().min((number + 1) * self.batch)])
        })?;
        self.calls.iter().try_for_each(Call::finish)
    }
}

fn parent_of(tile: &[u64], factors: &[u64]) -> Coords {
    tile.iter().zip(factors).map(|(coord, factor)| coord / factor).collect()
}

/// Whether no earlier round has touched those of `children` that belong to `parent`.
fn is_new(children: &BTreeMap<Coords, Mutex<Parent>>, parent: &[u64], factors: &[u64]) -> bool {
    let own =
        parent.iter().zip(factors).map(|(coord, factor)| coord * factor..(coord + 1) * factor).collect();
    grid::points(own)
        .filter_map(|child| children.get(&child))
        .all(|child| lock(child).before == Before::Absent)
}

impl Round<'_> {
    fn begin(&self, tiles: &[Coords]) -> Result<()> {
        let Job { tiling, given, calls, ranges, workers, .. } = self.job;
        let mut blocks = Vec::new();
        for region in tiles.iter().map(|tile| tiling.region(0, tile)) {
            let mut block = self.block(&region)?;
            if let Some(given) = given {
                let sides = region.iter().map(|side| side.start as usize..side.end as usize);
                ndslice::copy(&View::clone(given).part(sides), &mut block.view_mut()?)?;
            }
            blocks.push((region, block));
        }
        if given.is_none() {
            self.read(0, &mut blocks)?;
        }
        for (tile, (region, block)) in tiles.iter().zip(blocks) {
            ranges.iter().for_each(|ranges| ranges.see(&block, |axis| region[axis].start));
            let values =
                Some(&block).filter(|block| !zarr_codecs::is_fill(block.bytes(), &calls[0].layout.fill));
            if given.is_some() {
                self.shards.add(0, &region, Some(&block), Before::Absent)?;
            }
            self.carry(0, tile, values)?;
            workers.report(block.bytes().len())?;
            lock(&self.spare).push(block);
        }
        Ok(())
    }

    /// Halves a finished tile into its parent, and finishes that too if nothing more is to come.
    fn carry(&self, level: usize, tile: &[u64], values: Option<&Block>) -> Result<()> {
        let Job { tiling, steps, shrink, calls, .. } = self.job;
        let Some(factors) = steps.0.get(level) else { return Ok(()) };
        let (coords, layout) = (parent_of(tile, factors), calls[level + 1].layout);
        let (region, slot) = (tiling.region(level + 1, &coords), &self.parents[level][&coords]);
        // A thread that waits here must not keep its turn from the holder, which needs one after a read.
        let mut parent = slot.try_lock().unwrap_or_else(|_| self.job.workers.blocking(|| lock(slot)));
        // Chunks of the fill value are stored if that is asked for, or if readers would not know the value.
        let stores_fill = calls[0].folder.options.write_empty_chunks || !layout.metadata.has_fill_value();
        if parent.values.is_none() && (values.is_some() || parent.before == Before::Stored || stores_fill) {
            let mut blocks = [(region.clone(), self.block(&region)?)];
            match parent.before {
                Before::Stored => self.read(level + 1, &mut blocks)?,
                Before::Absent => zarr_codecs::fill(blocks[0].1.parts_mut().0, &layout.fill),
            }
            parent.values = blocks.into_iter().next().map(|(_, block)| block);
        }
        if let Some((values, block)) = values.zip(parent.values.as_mut()) {
            let own = tiling.region(level, tile);
            let origin: Vec<_> = (0..own.len())
                .map(|axis| (own[axis].start / factors[axis] - region[axis].start) as usize)
                .collect();
            let (bytes, shape) = block.parts_mut();
            shrink.apply(
                values.bytes(),
                values.shape(),
                factors,
                Place { values: bytes, shape, origin: &origin },
            );
        }
        parent.waiting -= 1;
        if parent.waiting > 0 {
            return Ok(());
        }
        let (values, before) = (parent.values.take(), parent.before);
        drop(parent);
        self.shards.add(level + 1, &region, values.as_ref(), before)?;
        self.carry(level + 1, &coords, values.as_ref())?;
        lock(&self.spare).extend(values);
        Ok(())
    }

    fn block(&self, region: &Region) -> Result<Block> {
        let spare = lock(&self.spare).pop().unwrap_or_default();
        spare.reshaped(lengths(region), self.job.calls[0].layout.fill.len())
    }

    fn read(&self, level: usize, blocks: &mut [(Region, Block)]) -> Result<()> {
        let requests =
            blocks.iter_mut().map(|(region, block)| Ok((Selection::from(&region[..]), block.view_mut()?)));
        let (call, mut requests) = (&self.job.calls[level], requests.collect::<Result<Vec<_>>>()?);
        let mut read = || read::read(call, &ChunkCache::new(0), &mut requests);
        if call.is_remote() { self.job.workers.blocking(read) } else { read() }
    }
}
