//! Walks a grid in Morton order without a table.
//!
//! The code and the coordinates always name the same cell, and no step visits a code outside the grid.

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

impl Grid {
    /// The cells in Morton order, without a table.
    pub fn iter(&self) -> Iter<'_> {
        Iter { grid: self, code: 0, coords: smallvec![0; self.shape().len()], left: self.len() }
    }
}

impl<'a> IntoIterator for &'a Grid {
    type Item = Coords;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

impl Iter<'_> {
    /// Adds one to the code, carrying past any bit that would leave the grid. That skips a whole block of
    /// codes outside the grid in one step.
    fn advance(&mut self) {
        for (position, bit) in self.grid.bits().iter().enumerate() {
            let raised = self.code | 1 << position;
            if raised != self.code && self.grid.fits(raised, self.grid.axis_mask(position)) {
                self.code = raised;
                self.coords[bit.axis] |= bit.weight;
                return;
            }
            self.code &= !(1 << position);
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
