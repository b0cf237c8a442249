//! The part of a crop that lies in one chunk, and its way into a batch.
//!
//! A crop's bytes are cut into *slabs*, one for each layer of chunks along the first axis. A piece lies in one slab,
//! and slabs do not overlap, so threads share a batch by locking them.

use std::cell::RefCell;
use std::ops::Range;

use ndslice::{View, ViewMut};
use zshard_engine::Result;
use zshard_engine::layout::{Layout, PerAxis};
use zshard_engine::schedule::sized;

use crate::cast::Cast;

thread_local! {
    /// A piece before and after a cast. The thread's workspace is taken: it holds the chunk.
    static DENSE: RefCell<(Vec<u8>, Vec<u8>)> = RefCell::default();
}

/// What a chunk holds.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    Decoded(&'a [u8]),
    /// It is not stored.
    Fill,
}

pub(crate) struct Piece<'a> {
    layout: &'a Layout,
    shape: PerAxis<usize>,
    /// Which of the crop's slabs it lies in.
    pub(crate) slab: usize,
    in_chunk: Place,
    in_slab: Place,
}

/// A place in a block of elements.
struct Place {
    offset: usize,
    strides: PerAxis<usize>,
    /// The elements of the whole block.
    len: usize,
}

/// The cells of the chunk grid that `sides` touch, along each axis.
pub(crate) fn cells(layout: &Layout, sides: &[Range<u64>]) -> PerAxis<Range<u64>> {
    layout
        .chunks
        .iter()
        .zip(sides)
        .map(|(cuts, side)| cuts.cell(side.start)..cuts.cell(side.end - 1) + 1)
        .collect()
}

/// How long each slab of a crop is along the first axis.
pub(crate) fn slabs<'a>(layout: &'a Layout, side: &'a Range<u64>) -> impl Iterator<Item = usize> + 'a {
    let cuts = &layout.chunks[0];
    let bounds = (cuts.cell(side.start)..=cuts.cell(side.end - 1)).map(|cell| cuts.bounds(cell));
    bounds.map(|bounds| (bounds.end.min(side.end) - bounds.start.max(side.start)) as usize)
}

impl<'a> Piece<'a> {
    /// What the crop with `sides` takes from the chunk at `cell`.
    pub(crate) fn new(layout: &'a Layout, sides: &[Range<u64>], cell: &[u64]) -> Self {
        let rank = sides.len();
        let (mut shape, mut in_chunk, mut in_slab) = (PerAxis::new(), PerAxis::new(), PerAxis::new());
        for ((cuts, side), &cell) in layout.chunks.iter().zip(sides).zip(cell) {
            let bounds = cuts.bounds(cell);
            let start = side.start.max(bounds.start);
            shape.push((side.end.min(bounds.end) - start) as usize);
            in_chunk.push((start - bounds.start, bounds.end - bounds.start));
            in_slab.push((start - side.start, side.end - side.start));
        }
        in_slab[0] = (0, shape[0] as u64);
        Self {
            layout,
            shape,
            slab: (cell[0] - layout.chunks[0].cell(sides[0].start)) as usize,
            in_chunk: Place::new(&in_chunk, layout.order().iter().copied()),
            in_slab: Place::new(&in_slab, 0..rank),
        }
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether its slab is its chunk, element for element.
    pub(crate) fn is_in_place(&self) -> bool {
        let (chunk, slab) = (&self.in_chunk, &self.in_slab);
        self.len() == chunk.len && chunk.len == slab.len && chunk.strides == slab.strides
    }

    /// The bytes of the chunk from its first element to its last.
    pub(crate) fn reach(&self) -> Range<usize> {
        let Place { offset, strides, .. } = &self.in_chunk;
        let travel: usize =
            self.shape.iter().zip(strides).map(|(length, stride)| (length - 1) * stride).sum();
        offset * self.layout.fill.len()..(offset + travel + 1) * self.layout.fill.len()
    }

    pub(crate) fn copy(&self, values: Values<'_>, cast: Option<Cast>, slab: &mut [u8]) -> Result<()> {
        let (shape, size, new_size) = (&self.shape, self.layout.fill.len(), slab.len() / self.in_slab.len);
        let from = match values {
            Values::Decoded(chunk) => {
                View::strided(chunk, size, self.in_chunk.offset * size, shape, &self.in_chunk.strides(size))?
            }
            Values::Fill => View::new(&self.layout.fill, size, &[])?.broadcast(shape)?,
        };
        let strides = self.in_slab.strides(new_size);
        let mut to = ViewMut::strided(slab, new_size, self.in_slab.offset * new_size, shape, &strides)?;
        let Some(cast) = cast else { return Ok(ndslice::copy(&from, &mut to)?) };
        // Rows are short and may be strided, so the cast runs between dense copies, which stay in the cache.
        DENSE.with_borrow_mut(|(old, new)| {
            let (old, new) = (sized(old, self.len() * size)?, sized(new, self.len() * new_size)?);
            ndslice::copy(&from, &mut ViewMut::new(old, size, shape)?)?;
            cast(old, new);
            Ok(ndslice::copy(&View::new(new, new_size, shape)?, &mut to)?)
        })
    }
}

impl Place {
    /// `axes` has the place and the block's length along each axis, and `order` the axes, slowest first.
    fn new(axes: &[(u64, u64)], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut place = Self { offset: 0, strides: PerAxis::from_elem(0, axes.len()), len: 1 };
        for axis in order.rev() {
            place.strides[axis] = place.len;
            place.offset += axes[axis].0 as usize * place.len;
            place.len *= axes[axis].1 as usize;
        }
        place
    }

    fn strides(&self, size: usize) -> PerAxis<isize> {
        self.strides.iter().map(|stride| (stride * size) as isize).collect()
    }
}

/// The coordinates of the shard that holds the chunk at `cell`.
pub(crate) fn shard_of(layout: &Layout, cell: &[u64]) -> PerAxis<u64> {
    let axes = layout.shards.iter().zip(&layout.chunks).zip(cell);
    axes.map(|((shards, chunks), &cell)| shards.cell(chunks.bounds(cell).start)).collect()
}
