//! Bounds on buffers, and allocation that fails instead of aborting.

use crate::{Error, Result};

/// The most bytes of a decoded chunk, and of each form that it takes between two codecs.
pub(crate) const MAX_CHUNK_BYTES: u64 = 2 << 30;

#[inline]
pub(crate) fn within_limit(len: u64) -> Result<usize> {
    if len > MAX_CHUNK_BYTES {
        return Err(Error::Limit(format!("a decoded chunk of {len} bytes is past the limit of 2 GiB")));
    }
    Ok(len as usize)
}

#[inline]
pub(crate) fn reserve(buffer: &mut Vec<u8>, extra: usize) -> Result<()> {
    buffer.try_reserve(extra).map_err(|_| Error::OutOfMemory(buffer.len().saturating_add(extra)))
}

/// Makes `buffer` at least `len` bytes long.
pub(crate) fn grow(buffer: &mut Vec<u8>, len: usize) -> Result<()> {
    if let Some(extra @ 1..) = len.checked_sub(buffer.len()) {
        buffer.try_reserve_exact(extra).map_err(|_| Error::OutOfMemory(len))?;
        buffer.resize(len, 0);
    }
    Ok(())
}

#[inline]
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    reserve(buffer, bytes.len())?;
    buffer.extend_from_slice(bytes);
    Ok(())
}

/// Appends `len` zeros and returns them.
pub(crate) fn append_zeros(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    reserve(buffer, len)?;
    let start = buffer.len();
    buffer.resize(start + len, 0);
    Ok(&mut buffer[start..])
}
