//! Walks a grid in Morton order without a table.

use std::iter::FusedIterator;

use smallvec::smallvec;

use crate::coords::PerAxis;
use crate::{Coords, Grid};

/// The cells of a [`Grid`] in Morton order.
#[derive(Debug, Clone)]
pub struct Iter<'a> {
    grid: &'a Grid,
    code: u64,
    coords: PerAxis,
    left: usize,
}

impl<'a> Iter<'a> {
    pub(crate) fn new(grid: &'a Grid) -> Self {
        Self { grid, code: 0, coords: smallvec![0; grid.shape().len()], left: grid.len() }
    }

    /// Adds one to the code, carrying past any bit that would leave the grid. That skips a whole block of
    /// codes outside the grid in one step.
    fn advance(&mut self) {
        for (place, bit) in self.grid.bits().iter().enumerate() {
            let raised = self.code | 1 << place;
            if raised != self.code && self.grid.fits(raised, self.grid.axis_mask(place)) {
                self.code = raised;
                self.coords[bit.axis] |= bit.weight;
                return;
            }
            self.code &= !(1 << place);
            self.coords[bit.axis] &= !bit.weight;
        }
    }
}

impl Iterator for Iter<'_> {
    type Item = Coords;

    #[inline]
    fn next(&mut self) -> Option<Coords> {
        self.left = self.left.checked_sub(1)?;
        let cell = Coords(PerAxis::from_slice(&self.coords));
        self.advance();
        Some(cell)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Iter<'_> {}
impl FusedIterator for Iter<'_> {}
