//! Decoded values that the loops can read in place.

use ndslice::{View, ViewMut};
use zshard_engine::Result;
use zshard_engine::read::pages;

/// Elements in C order, aligned for any number.
#[derive(Default)]
pub(crate) struct Block {
    words: Vec<u64>,
    item_size: usize,
    shape: Vec<usize>,
}

impl Block {
    /// The same memory for another shape, if it is enough. The elements hold anything.
    pub(crate) fn reshaped(self, shape: Vec<usize>, item_size: usize) -> Result<Self> {
        let bytes = shape.iter().fold(item_size, |bytes, &length| bytes.saturating_mul(length));
        let count = bytes.div_ceil(size_of::<u64>());
        let words = if self.words.len() < count { pages::allocate(count)? } else { self.words };
        Ok(Self { words, item_size, shape })
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len()]
    }

    /// The bytes, and the shape beside them.
    pub(crate) fn parts_mut(&mut self) -> (&mut [u8], &[usize]) {
        let len = self.len();
        (&mut bytemuck::cast_slice_mut(&mut self.words)[..len], &self.shape)
    }

    pub(crate) fn view(&self) -> Result<View<'_>> {
        Ok(View::new(self.bytes(), self.item_size, &self.shape)?)
    }

    pub(crate) fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        let item_size = self.item_size;
        let (bytes, shape) = self.parts_mut();
        Ok(ViewMut::new(bytes, item_size, shape)?)
    }

    fn len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.item_size
    }
}
