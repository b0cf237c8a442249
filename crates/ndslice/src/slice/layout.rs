//! Converts between slices and the layouts of `ndarray`.

use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Dimension, IxDyn, RawData, ShapeBuilder, StrideShape};

use super::error::SliceError;
use super::locations::{Axes, Slice};

impl Slice {
    /// The layout of an array whose first element lies at `offset`, counted in elements.
    ///
    /// Fails if the array runs backwards along an axis, or is broadcast.
    pub fn from_ndarray<S: RawData, D: Dimension>(
        offset: usize,
        array: &ArrayBase<S, D>,
    ) -> Result<Self, SliceError> {
        let mut strides = Axes::new();
        for (axis, (&size, &stride)) in array.shape().iter().zip(array.strides()).enumerate() {
            if stride < 0 && size > 1 && !array.is_empty() {
                return Err(SliceError::NegativeStride(axis));
            }
            strides.push(stride.unsigned_abs());
        }
        Self::new(offset, array.shape(), &strides)
    }

    /// The elements of `buffer` at this slice's locations, as an array.
    ///
    /// ```
    /// let buffer = [0, 1, 2, 3, 4, 5];
    /// let slice = ndslice::Slice::row_major(&[2, 3])?.select(1, 1..3, 1)?;
    /// let view = slice.view(&buffer)?;
    /// assert_eq!(view, ndarray::array![[1, 2], [4, 5]].into_dyn());
    /// assert_eq!(ndslice::Slice::from_ndarray(1, &view)?, slice);
    /// # Ok::<(), ndslice::SliceError>(())
    /// ```
    pub fn view<'a, T>(&self, buffer: &'a [T]) -> Result<ArrayViewD<'a, T>, SliceError> {
        let len = buffer.len();
        ArrayViewD::from_shape(self.stride_shape(len)?, &buffer[self.offset().min(len)..])
            .map_err(|_| SliceError::BufferTooShort(len))
    }

    /// Like [`view`](Self::view), for writing.
    pub fn view_mut<'a, T>(&self, buffer: &'a mut [T]) -> Result<ArrayViewMutD<'a, T>, SliceError> {
        let len = buffer.len();
        ArrayViewMutD::from_shape(self.stride_shape(len)?, &mut buffer[self.offset().min(len)..])
            .map_err(|_| SliceError::BufferTooShort(len))
    }

    /// The layout in a buffer of `len` elements.
    fn stride_shape(&self, len: usize) -> Result<StrideShape<IxDyn>, SliceError> {
        // `ndarray` wants even the strides of an empty array to stay inside the buffer.
        let Some(last) = self.len().checked_sub(1) else { return Ok(IxDyn(self.sizes()).into()) };
        // It would also take a stride past `isize::MAX` for a negative one, and find other elements. Within the
        // buffer, such a stride is never taken or leads to elements of no size.
        if self.get(last)? >= len {
            return Err(SliceError::BufferTooShort(len));
        }
        let strides: Axes = self.strides().iter().map(|&stride| stride.min(isize::MAX as usize)).collect();
        Ok(IxDyn(self.sizes()).strides(IxDyn(&strides)))
    }
}
