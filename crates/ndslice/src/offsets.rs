//! Where the elements of a piece lie in their chunk and in a view.
//!
//! Each offset is that of an element of the chunk, or of the view. Elements have at least one byte here: those of
//! none need no copy.

use smallvec::{SmallVec, smallvec};

use crate::PerAxis;
use crate::kernel::{Dim, Dims};
use crate::plan::{Plan, Positions};
use crate::points::Points;
use crate::split::Piece;
use crate::view::Raw;

/// The layout of a cell's chunk.
pub(crate) struct ChunkLayout {
    origin: PerAxis<u64>,
    pub(crate) strides: PerAxis<usize>,
    pub(crate) bytes: usize,
}

impl ChunkLayout {
    /// `None` if the cell could not be in memory.
    ///
    /// # Panics
    /// If `order` is no permutation of the axes.
    #[inline]
    pub(crate) fn new(piece: &Piece<'_, '_>, order: &[usize], item_size: usize) -> Option<Self> {
        let mut chunk = Self::repeated(piece, item_size);
        assert_eq!(order.len(), chunk.strides.len(), "the order must name each axis once");
        chunk.origin = piece.coordinates();
        for &axis in order.iter().rev() {
            assert_eq!(chunk.strides[axis], 0, "the order must name each axis once");
            let bounds = piece.split.grid[axis].bounds(chunk.origin[axis]);
            chunk.origin[axis] = bounds.start;
            chunk.strides[axis] = chunk.bytes;
            chunk.bytes = usize::try_from(bounds.end - bounds.start).ok()?.checked_mul(chunk.bytes)?;
        }
        Some(chunk)
    }

    /// The layout of a chunk that the caller claims to have.
    ///
    /// # Panics
    /// If `order` is no permutation of the axes, or the claim cannot be true.
    #[inline]
    pub(crate) fn in_memory(piece: &Piece<'_, '_>, order: &[usize], item_size: usize) -> Self {
        Self::new(piece, order, item_size).expect("the cell fits in memory")
    }

    /// One element that stands for all of a cell.
    #[inline]
    pub(crate) fn repeated(piece: &Piece<'_, '_>, item_size: usize) -> Self {
        let rank = piece.split.plan.rank;
        Self { origin: smallvec![0; rank], strides: smallvec![0; rank], bytes: item_size }
    }

    #[inline]
    fn offset(&self, axis: usize, position: u64) -> usize {
        (position - self.origin[axis]) as usize * self.strides[axis]
    }

    #[inline]
    fn point(&self, points: &Points, number: usize) -> usize {
        points.axes.iter().zip(&points.coords).map(|(&axis, column)| self.offset(axis, column[number])).sum()
    }
}

/// The stride of `view` along each factor of `plan`.
///
/// # Panics
/// If the view has another shape than the plan's result.
#[inline]
pub(crate) fn factor_strides(plan: &Plan, view: &Raw) -> PerAxis<isize> {
    let same = view.shape.iter().map(|&length| length as u64).eq(plan.shape().iter().copied());
    assert!(same, "a view of shape {:?} for a selection of shape {:?}", view.shape, plan.shape());
    let mut strides = view.strides.iter().copied();
    plan.factors.iter().map(|factor| if factor.dropped { 0 } else { strides.next().unwrap_or(0) }).collect()
}

/// A piece as loops over byte offsets, with the chunk as their `src` and the view as their `dst`.
pub(crate) struct Offsets<'a> {
    chunk: &'a ChunkLayout,
    pub(crate) start: (usize, isize),
    pub(crate) dims: Dims,
    /// Factors whose positions are listed; they are looped over outside `dims`.
    listed: SmallVec<[Listed<'a>; 2]>,
}

struct Listed<'a> {
    points: &'a Points,
    span: std::ops::Range<usize>,
    stride: isize,
}

impl<'a> Offsets<'a> {
    #[inline]
    pub(crate) fn new(piece: &Piece<'_, 'a>, chunk: &'a ChunkLayout, strides: &[isize]) -> Self {
        let mut offsets = Self { chunk, start: (0, 0), dims: Dims::new(), listed: SmallVec::new() };
        for (number, (factor, &stride)) in piece.split.plan.factors.iter().zip(strides).enumerate() {
            let span = piece.span(number);
            match &factor.positions {
                Positions::Stepped(stepped) => {
                    let ordinal = if stepped.reversed { stepped.count - 1 - span.start } else { span.start };
                    offsets.start.0 += chunk.offset(stepped.axis, stepped.at(span.start));
                    offsets.start.1 += ordinal as isize * stride;
                    offsets.dims.push(Dim {
                        count: (span.end - span.start) as usize,
                        // It can only wrap where the count is 1, and is then not used.
                        src: (stepped.step as usize).wrapping_mul(chunk.strides[stepped.axis]) as isize,
                        dst: if stepped.reversed { stride.wrapping_neg() } else { stride },
                    });
                }
                // A lone point needs no loop, which keeps the nesting shallow at any rank.
                Positions::Points(points) if span.end - span.start == 1 => {
                    offsets.start.0 += chunk.point(points, span.start as usize);
                    offsets.start.1 += points.ordinals[span.start as usize] as isize * stride;
                }
                Positions::Points(points) => {
                    offsets.listed.push(Listed {
                        points,
                        span: span.start as usize..span.end as usize,
                        stride,
                    });
                }
            }
        }
        offsets
    }

    /// Extends the loops over a row of `count` pieces, whose chunks follow each other.
    ///
    /// # Panics
    /// If the piece does not begin such a row.
    #[inline]
    pub(crate) fn extend(&mut self, piece: &Piece<'_, '_>, count: usize) {
        assert_eq!(piece.row(count), count, "the chunks must be those of a row");
        if let (2.., Some(&last)) = (count, self.dims.last()) {
            self.dims.push(Dim {
                count,
                src: self.chunk.bytes as isize,
                dst: last.dst * last.count as isize,
            });
        }
    }

    /// Whether there are listed factors.
    #[inline]
    pub(crate) fn is_listed(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Calls `visit` with each pair of offsets at which `dims` begin.
    #[inline]
    pub(crate) fn for_each_start(&self, mut visit: impl FnMut(usize, isize)) {
        self.descend(&self.listed, self.start, &mut visit);
    }

    fn descend(&self, listed: &[Listed<'_>], start: (usize, isize), visit: &mut impl FnMut(usize, isize)) {
        let Some((Listed { points, span, stride }, rest)) = listed.split_first() else {
            return visit(start.0, start.1);
        };
        for number in span.clone() {
            let in_chunk = self.chunk.point(points, number);
            let next = (start.0 + in_chunk, start.1 + points.ordinals[number] as isize * stride);
            if rest.is_empty() { visit(next.0, next.1) } else { self.descend(rest, next, visit) }
        }
    }
}
