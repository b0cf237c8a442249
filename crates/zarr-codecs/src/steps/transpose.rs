//! Moving elements between layouts. Only transposes that follow a filter are ever performed.

use ndslice::{View, ViewMut};
use smallvec::{SmallVec, smallvec};

use super::{Context, Size, Step, invalid};
use crate::Result;
use crate::buffer::append_zeros;

pub(crate) type Axes<T> = SmallVec<[T; 8]>;

/// The values of `by_axis`, taken in `order`.
pub(crate) fn permuted<T: Copy>(by_axis: &[T], order: &[usize]) -> Axes<T> {
    order.iter().map(|&axis| by_axis[axis]).collect()
}

/// The stride in bytes of each axis of a dense buffer whose axes lie in `order`, slowest first.
pub(crate) fn strides(shape: &[usize], order: &[usize], item_size: usize) -> Axes<isize> {
    let mut strides: Axes<isize> = smallvec![0; shape.len()];
    let mut stride = item_size;
    for &axis in order.iter().rev() {
        strides[axis] = stride as isize;
        stride = stride.saturating_mul(shape[axis]);
    }
    strides
}

/// A box of elements inside a larger buffer, which is copied to and from a dense one.
pub(crate) struct Window {
    item_size: usize,
    shape: Axes<usize>,
    strides: Axes<isize>,
}

impl Window {
    /// `shape` and the larger buffer's `strides` are by array axis; `order` is the dense buffer's.
    pub(crate) fn new(shape: &[usize], strides: &[isize], order: &[usize], item_size: usize) -> Self {
        Self { item_size, shape: permuted(shape, order), strides: permuted(strides, order) }
    }

    pub(crate) fn gather(&self, whole: &[u8], offset: usize, dense: &mut [u8]) -> Result<()> {
        copy(
            View::strided(whole, self.item_size, offset, &self.shape, &self.strides),
            ViewMut::new(dense, self.item_size, &self.shape),
        )
    }

    pub(crate) fn scatter(&self, dense: &[u8], whole: &mut [u8], offset: usize) -> Result<()> {
        copy(
            View::new(dense, self.item_size, &self.shape),
            ViewMut::strided(whole, self.item_size, offset, &self.shape, &self.strides),
        )
    }
}

fn copy(from: Result<View, ndslice::Error>, to: Result<ViewMut, ndslice::Error>) -> Result<()> {
    from.and_then(|from| ndslice::copy(&from, &mut to?)).map_err(|error| invalid("chunk layout", error))
}

#[derive(Debug)]
pub(crate) struct Transpose {
    /// The array's axes in the decoded buffer, slowest first.
    pub(crate) from: Vec<usize>,
    /// The same in the encoded buffer.
    pub(crate) to: Vec<usize>,
    pub(crate) item_size: usize,
}

impl Transpose {
    fn window(&self, shape: &[usize]) -> Window {
        Window::new(shape, &strides(shape, &self.from, self.item_size), &self.to, self.item_size)
    }
}

impl Step for Transpose {
    fn name(&self) -> &str {
        "transpose"
    }

    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        decoded
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        self.window(context.shape).gather(input, 0, append_zeros(out, input.len())?)
    }

    fn decode(&self, input: &[u8], out: &mut [u8], context: &mut Context) -> Result<Option<usize>> {
        self.window(context.shape).scatter(input, out, 0)?;
        Ok(Some(out.len()))
    }
}
