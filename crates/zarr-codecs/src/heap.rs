//! Where variable-length elements live.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::Result;
use crate::buffer::reserve;

const PREFIX: usize = size_of::<usize>();

/// The bytes of variable-length elements. An array in memory holds `u64` handles into a heap, so
/// code that moves fixed-size elements serves strings too.
///
/// Handle 0 is the fill value, and the fill value has no other handle. A heap only grows: use one
/// for each read or write.
#[derive(Debug)]
pub struct Heap {
    fill: Box<[u8]>,
    /// Each element as its length, then its bytes. A handle is the offset of the bytes.
    elements: RwLock<Vec<u8>>,
}

impl Heap {
    /// A heap that holds only the fill value.
    pub fn new(fill: &[u8]) -> Self {
        Self { fill: fill.into(), elements: RwLock::default() }
    }

    /// Copies `bytes` in and returns their handle.
    pub fn insert(&self, bytes: &[u8]) -> u64 {
        self.writer().insert(bytes)
    }

    /// Calls `f` with an element's bytes. `f` must not use this heap, which is locked meanwhile.
    ///
    /// # Panics
    /// May panic if `handle` did not come from this heap.
    pub fn with<R>(&self, handle: u64, f: impl FnOnce(&[u8]) -> R) -> R {
        f(self.reader().get(handle).expect("the handle comes from another heap"))
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { fill: &self.fill, elements: self.elements.read().unwrap_or_else(PoisonError::into_inner) }
    }

    pub(crate) fn writer(&self) -> Writer<'_> {
        Writer { fill: &self.fill, elements: self.elements.write().unwrap_or_else(PoisonError::into_inner) }
    }
}

/// Reads a whole chunk's elements under one lock.
pub(crate) struct Reader<'a> {
    fill: &'a [u8],
    elements: RwLockReadGuard<'a, Vec<u8>>,
}

impl Reader<'_> {
    pub(crate) fn get(&self, handle: u64) -> Option<&[u8]> {
        if handle == 0 {
            return Some(self.fill);
        }
        let (before, rest) = self.elements.split_at_checked(usize::try_from(handle).ok()?)?;
        rest.get(..usize::from_ne_bytes(*before.last_chunk()?))
    }
}

/// Inserts a whole chunk's elements under one lock.
pub(crate) struct Writer<'a> {
    fill: &'a [u8],
    elements: RwLockWriteGuard<'a, Vec<u8>>,
}

impl Writer<'_> {
    /// Makes room for `count` elements of `bytes` in all, so that inserting them cannot abort.
    pub(crate) fn reserve(&mut self, count: usize, bytes: usize) -> Result<()> {
        reserve(&mut self.elements, count.saturating_mul(PREFIX).saturating_add(bytes))
    }

    pub(crate) fn insert(&mut self, bytes: &[u8]) -> u64 {
        if bytes == self.fill {
            return 0;
        }
        self.elements.extend_from_slice(&bytes.len().to_ne_bytes());
        let handle = self.elements.len() as u64;
        self.elements.extend_from_slice(bytes);
        handle
    }
}
