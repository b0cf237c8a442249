//! The buffers and codec contexts that a thread works with, reused across chunks and calls.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use zarr_codecs::Scratch;
use zarr_store::PerProcess;

use super::sync::lock;
use crate::{Error, Result};

/// Buffers above this size do not outlive their call.
const KEPT_BYTES: usize = 8 << 20;

static IDLE: PerProcess<Mutex<Vec<Buffers>>> = PerProcess::new();

#[derive(Default)]
pub struct Buffers {
    pub scratch: Scratch,
    /// Stored bytes that were read.
    pub fetched: Vec<u8>,
    /// Decoded chunks; see [`sized`].
    pub decoded: Vec<u8>,
    /// Stored bytes to write.
    pub encoded: Vec<u8>,
}

/// [`Buffers`] on loan.
pub struct Workspace(Option<Buffers>);

impl Workspace {
    pub fn take() -> Self {
        Self(Some(lock(IDLE.get()).pop().unwrap_or_default()))
    }

    /// Frees all idle buffers but `count` small ones.
    pub(crate) fn trim(count: usize) {
        let mut idle = lock(IDLE.get());
        idle.retain(|idle| {
            idle.fetched.capacity() + idle.decoded.capacity() + idle.encoded.capacity() <= KEPT_BYTES
        });
        idle.truncate(count);
    }
}

impl Deref for Workspace {
    type Target = Buffers;

    fn deref(&self) -> &Buffers {
        self.0.as_ref().expect("only a drop takes the buffers")
    }
}

impl DerefMut for Workspace {
    fn deref_mut(&mut self) -> &mut Buffers {
        self.0.as_mut().expect("only a drop takes the buffers")
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        lock(IDLE.get()).extend(self.0.take());
    }
}

/// `len` bytes of `buffer`, which grows if it must, from its first cache line on. They hold whatever they held.
#[inline]
pub fn sized(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    const CACHE_LINE: usize = 64;
    if buffer.len() < len + CACHE_LINE {
        *buffer = Vec::new();
        *buffer = zeroed(len + CACHE_LINE)?;
    }
    let start = buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    Ok(&mut buffer[start..start + len])
}

/// Zeros from the allocator, which leaves the pages of a large buffer untouched.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::OutOfMemory(format!("a buffer of {} bytes", len as u128 * size_of::<T>() as u128))
    })
}
