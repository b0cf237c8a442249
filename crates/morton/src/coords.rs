//! The coordinates of a cell.

use std::fmt;
use std::ops::Deref;

/// One number an axis.
pub(crate) type PerAxis = smallvec::SmallVec<[usize; 6]>;

/// The coordinates of one cell, as a slice. Up to rank 6, they take no allocation.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Coords(pub(crate) PerAxis);

impl Deref for Coords {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl fmt::Debug for Coords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
