//! Boxes of elements, and of the cells of a grid.

use std::ops::Range;

use ndslice::Cuts;
use zarr_meta::ArrayMetadata;

use zshard_engine::layout::{Layout, PerAxis, longest_edges};

pub type Coords = PerAxis<u64>;
pub type Region = PerAxis<Range<u64>>;

/// A box of an array that is worked on at once.
pub struct Block {
    pub region: Region,
    /// The source's stored cells that touch it; `None` if any may be stored.
    pub cells: Option<Vec<Coords>>,
}

pub fn whole(shape: &[u64]) -> Region {
    shape.iter().map(|&length| 0..length).collect()
}

/// The product of `lengths`, saturating.
pub fn product(lengths: impl IntoIterator<Item = u64>) -> u64 {
    lengths.into_iter().fold(1, u64::saturating_mul)
}

pub fn volume(region: &[Range<u64>]) -> u64 {
    product(region.iter().map(|side| side.end.saturating_sub(side.start)))
}

/// The point of `region` that has this number in C order.
pub fn point(region: &[Range<u64>], mut number: u64) -> Coords {
    let mut coords: Coords = region.iter().map(|side| side.start).collect();
    for (coord, side) in coords.iter_mut().zip(region).rev() {
        *coord += number % (side.end - side.start);
        number /= side.end - side.start;
    }
    coords
}

pub fn points(region: Region) -> impl Iterator<Item = Coords> {
    (0..volume(&region)).map(move |number| point(&region, number))
}

/// The cells of `grid` that `region` touches.
pub fn cells(grid: &[Cuts], region: &[Range<u64>]) -> Region {
    let touched = |(cuts, side): (&Cuts, &Range<u64>)| {
        if side.is_empty() { 0..0 } else { cuts.cell(side.start)..cuts.cell(side.end - 1) + 1 }
    };
    grid.iter().zip(region).map(touched).collect()
}

/// The elements of one cell that lie inside `limits`.
pub fn cell_region(grid: &[Cuts], cell: &[u64], limits: &[Range<u64>]) -> Region {
    let sides = grid.iter().zip(cell).map(|(cuts, &cell)| cuts.bounds(cell)).zip(limits);
    sides.map(|(side, limit)| side.start.max(limit.start)..side.end.min(limit.end)).collect()
}

/// The cell of `outer` in which a cell of `inner` begins.
pub fn enclosing(outer: &[Cuts], inner: &[Cuts], cell: &[u64]) -> Coords {
    outer
        .iter()
        .zip(inner)
        .zip(cell)
        .map(|((outer, inner), &cell)| outer.cell(inner.bounds(cell).start))
        .collect()
}

/// The shape of the largest cell that has a key.
pub fn largest_shard(metadata: &ArrayMetadata) -> Vec<u64> {
    longest_edges(metadata).into_iter().map(|edge| edge as u64).collect()
}

pub fn largest_chunk(layout: &Layout) -> Vec<u64> {
    let inner =
        layout.sharding.as_ref().map(|spec| spec.chunk_shape().iter().map(|&edge| edge as u64).collect());
    inner.unwrap_or_else(|| largest_shard(&layout.metadata))
}
