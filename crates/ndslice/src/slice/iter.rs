//! Walks the locations of a slice.

use std::iter::FusedIterator;

use super::locations::Slice;

/// The locations of a [`Slice`] in row-major order. It never allocates, whatever the rank.
#[derive(Debug, Clone)]
pub struct SliceIter<'a> {
    slice: &'a Slice,
    /// The index of the next element, and its location unless it starts a row.
    index: usize,
    location: usize,
    left_in_row: usize,
    /// The size and stride of the last axis that has more than one element.
    row: (usize, usize),
    len: usize,
}

impl Slice {
    /// The locations in row-major order.
    pub fn iter(&self) -> SliceIter<'_> {
        let axis = self.sizes().iter().rposition(|&size| size > 1);
        let row = axis.map_or((1, 0), |axis| (self.sizes()[axis], self.strides()[axis]));
        SliceIter { slice: self, index: 0, location: 0, left_in_row: 0, row, len: self.len() }
    }
}

impl Iterator for SliceIter<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let (size, stride) = self.row;
        if self.left_in_row == 0 {
            self.location = self.slice.get(self.index).ok()?;
            self.left_in_row = size;
        }
        let location = self.location;
        // The step past the end of a row may wrap, but is never used.
        self.location = location.wrapping_add(stride);
        self.left_in_row -= 1;
        self.index += 1;
        Some(location)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len - self.index, Some(self.len - self.index))
    }
}

impl ExactSizeIterator for SliceIter<'_> {}
impl FusedIterator for SliceIter<'_> {}

impl<'a> IntoIterator for &'a Slice {
    type Item = usize;
    type IntoIter = SliceIter<'a>;

    fn into_iter(self) -> SliceIter<'a> {
        self.iter()
    }
}
