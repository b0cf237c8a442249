//! Bytes as aligned, native numbers, for the compressors that take those.

use bytemuck::Pod;

use super::invalid;
use crate::native::simd::swap_words;
use crate::{Endian, Error, Result};

pub(super) fn zeros<T: Pod>(count: usize) -> Result<Vec<T>> {
    let mut numbers = Vec::new();
    numbers.try_reserve_exact(count).map_err(|_| Error::OutOfMemory(count.saturating_mul(size_of::<T>())))?;
    numbers.resize(count, T::zeroed());
    Ok(numbers)
}

pub(super) fn from_bytes<T: Pod>(codec: &str, bytes: &[u8], endian: Endian) -> Result<Vec<T>> {
    if !bytes.len().is_multiple_of(size_of::<T>()) {
        return Err(invalid(codec, format_args!("{} bytes are not a whole number of elements", bytes.len())));
    }
    let mut numbers = zeros(bytes.len() / size_of::<T>())?;
    copy_words(bytes, bytemuck::cast_slice_mut(&mut numbers), size_of::<T>(), endian);
    Ok(numbers)
}

/// Writes `numbers` at the start of `out`, which has room, and returns their length in bytes.
pub(super) fn to_bytes<T: Pod>(numbers: &[T], out: &mut [u8], endian: Endian) -> usize {
    let bytes = bytemuck::cast_slice(numbers);
    copy_words(bytes, &mut out[..bytes.len()], size_of::<T>(), endian);
    bytes.len()
}

fn copy_words(from: &[u8], to: &mut [u8], width: usize, endian: Endian) {
    to.copy_from_slice(from);
    if endian != Endian::NATIVE {
        swap_words(to, width);
    }
}
