//! What the pass works on at once, in which order, and with how much memory.
//!
//! A *tile* is whole chunks, has one shape on every level, and is even along each axis that shrinks. So each tile
//! halves into its own corner of one tile above, its *parent*. A *unit* is a box of the finest level's tiles, a shard if
//! memory allows. Units are visited depth first, and so are the tiles of each, which completes parents and shards soon
//! after they are begun. The order bears only on memory and speed.

use std::cmp::Ordering;

use ndslice::Cuts;
use zshard_engine::layout::Layout;
use zshard_engine::{Error, Result};
use zshard_source::grid::{self, Coords, Region};

use crate::steps::Steps;

const DEFAULT_MEMORY: u64 = 1 << 30;
/// Smaller tiles would spend their time on bookkeeping.
const TILE_BYTES: u64 = 128 << 10;
/// Smaller units would make a long list.
const UNIT_BYTES: u64 = 16 << 20;
/// A round is this many times the memory. Its end stores the shards that are half full, so it must not come often.
const ROUND_MEMORIES: u64 = 8;

pub(super) struct Tiling {
    pub(super) tiles: Vec<Cuts>,
    pub(super) units: Vec<Cuts>,
    pub(super) shapes: Vec<Vec<u64>>,
    /// For each level, how often each axis has been halved.
    halvings: Vec<Coords>,
    pub(super) tile_bytes: u64,
    pub(super) units_in_a_round: usize,
    pub(super) memory: u64,
}

impl Tiling {
    pub(super) fn new(finest: &Layout, steps: &Steps, memory: Option<u64>) -> Result<Self> {
        let (shapes, rank) = (steps.shapes(finest.shape()), finest.shape().len());
        let mut halvings = vec![Coords::from_elem(0, rank)];
        for (level, factors) in steps.0.iter().enumerate() {
            halvings.push(
                halvings[level].iter().zip(factors).map(|(count, factor)| count + factor - 1).collect(),
            );
        }
        let bytes = |edges: &[u64], level: usize| {
            let inside = edges.iter().zip(&shapes[level]).map(|(&edge, &length)| edge.min(length));
            grid::product(inside.chain([finest.fill.len() as u64])).max(1)
        };
        // Doubles the shortest edge, and those that never shrink last.
        let grow = |mut edges: Vec<u64>, target: u64| {
            while let Some(axis) = (0..rank)
                .rev()
                .filter(|&axis| edges[axis] < shapes[0][axis] && bytes(&edges, 0) < target)
                .min_by_key(|&axis| (halvings[steps.0.len()][axis] == 0, edges[axis]))
            {
                edges[axis] *= 2;
            }
            edges
        };

        let chunk = grid::largest_chunk(finest).into_iter().zip(&halvings[steps.0.len()]);
        let even = chunk.map(|(edge, &count)| if count > 0 && edge % 2 == 1 { 2 * edge } else { edge });
        let tile = grow(even.collect(), TILE_BYTES.min(memory.unwrap_or(u64::MAX) / 256));
        let tile_bytes = bytes(&tile, 0);
        let least = (0..shapes.len()).map(|level| bytes(&tile, level)).fold(0, u64::saturating_add);
        let least = least.saturating_add(3 * finest.chunk_bytes as u64).saturating_mul(2);
        let memory = memory.unwrap_or(DEFAULT_MEMORY.max(least));
        if memory < least {
            let cause =
                format!("a pyramid with these chunks needs {least} bytes of memory, and has {memory}");
            return Err(Error::InvalidArgument(cause));
        }

        let shard = grid::largest_shard(&finest.metadata).into_iter().zip(&tile);
        let mut unit =
            grow(shard.map(|(edge, &tile)| edge.next_multiple_of(tile)).collect(), UNIT_BYTES.min(memory));
        // Where a unit makes no whole tiles on some level, up to a unit of them wait there for later units.
        let waiting = |unit: &[u64]| {
            let is_cut = |level: usize, axis: usize| {
                let evenness = u64::from((unit[axis] / tile[axis]).trailing_zeros());
                unit[axis] < shapes[0][axis] && evenness < halvings[level][axis]
            };
            let levels = (1..shapes.len()).filter(|&level| (0..rank).any(|axis| is_cut(level, axis)));
            levels.map(|level| bytes(unit, level)).fold(0, u64::saturating_add)
        };
        while waiting(&unit) > memory / 4 && unit != tile {
            unit.iter_mut().zip(&tile).for_each(|(edge, &tile)| *edge = (*edge / tile).div_ceil(2) * tile);
        }
        let units_in_a_round =
            (memory.saturating_mul(ROUND_MEMORIES) / bytes(&unit, 0)).clamp(1, 1 << 16) as usize;
        let cuts =
            |edges: &[u64]| edges.iter().map(|&edge| Cuts::regular(edge)).collect::<Result<Vec<_>, _>>();
        Ok(Self {
            tiles: cuts(&tile)?,
            units: cuts(&unit)?,
            shapes,
            halvings,
            tile_bytes,
            units_in_a_round,
            memory,
        })
    }

    /// The elements of a tile.
    pub(super) fn region(&self, level: usize, tile: &[u64]) -> Region {
        grid::cell_region(&self.tiles, tile, &grid::whole(&self.shapes[level]))
    }

    /// The depth-first order of two tiles of the finest level, or of two units.
    pub(super) fn order(&self, a: &[u64], b: &[u64]) -> Ordering {
        let axes = self.halvings.iter().rev().flat_map(|halvings| halvings.iter().enumerate());
        let mut orders =
            axes.map(|(axis, &count)| (a[axis] >> count.min(63)).cmp(&(b[axis] >> count.min(63))));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
