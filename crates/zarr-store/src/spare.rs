//! The memory of large indexes that are no longer used, kept for the next ones.
//!
//! The allocator returns such memory to the system, and faulting it in again costs several times as
//! much as reading and checking the index. Only the memory is reused, never its contents.

use std::sync::Mutex;

use crate::PerProcess;
use crate::process::lock;

/// The allocator itself reuses smaller buffers.
const LARGE: usize = 64 << 10;
const MAX_BYTES: usize = 8 << 20;

static SPARE: PerProcess<Mutex<Vec<Vec<u8>>>> = PerProcess::new();

/// An empty buffer, with room for exactly `length` bytes if such a one is spare.
pub(crate) fn take(length: usize) -> Vec<u8> {
    let mut spare = lock(SPARE.get());
    let found = spare.iter().rposition(|buffer| buffer.capacity() == length);
    found.map_or_else(Vec::new, |position| spare.remove(position))
}

/// Keeps `buffer`, in place of the oldest ones if need be.
pub(crate) fn keep(mut buffer: Vec<u8>) {
    if (LARGE..=MAX_BYTES).contains(&buffer.capacity()) {
        buffer.clear();
        let mut spare = lock(SPARE.get());
        spare.push(buffer);
        while spare.iter().map(Vec::capacity).sum::<usize>() > MAX_BYTES {
            spare.remove(0);
        }
    }
}
