//! Memory that is used again. Faulting in fresh pages can cost more than filling them.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use zshard_engine::Result;
use zshard_engine::schedule::{lock, sized};

const CACHE_LINE: usize = 64;

/// The memory of a batch, aligned for any type. Once dropped, it serves a later batch.
pub struct Buffer {
    bytes: Vec<u8>,
    len: usize,
    home: Weak<Shelf>,
}

/// Idle buffers. With those in use, they take no more than was ever in use at once.
#[derive(Default)]
pub(crate) struct Shelf(Mutex<Vec<Vec<u8>>>);

impl Shelf {
    /// `len` bytes that hold anything.
    pub(crate) fn take(self: &Arc<Self>, len: usize) -> Result<Buffer> {
        let mut idle = lock(&self.0);
        let mut bytes = match idle.iter().rposition(|bytes| bytes.len() == len + CACHE_LINE) {
            Some(found) => idle.swap_remove(found),
            None => {
                let mut freed = 0;
                while let Some(other) = idle.pop_if(|_| freed < len) {
                    freed += other.len();
                }
                Vec::new()
            }
        };
        drop(idle);
        sized(&mut bytes, len)?;
        Ok(Buffer { bytes, len, home: Arc::downgrade(self) })
    }
}

impl Buffer {
    fn start(&self) -> usize {
        self.bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.start()..][..self.len]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        let start = self.start();
        &mut self.bytes[start..][..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // It never waits: in a forked child, the lock's holder may be gone.
        if let Some(home) = self.home.upgrade()
            && let Ok(mut idle) = home.0.try_lock()
        {
            idle.push(std::mem::take(&mut self.bytes));
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Buffer").field("len", &self.len).finish_non_exhaustive()
    }
}
