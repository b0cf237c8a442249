//! Streams of bits. All are written from the lowest bit up. Entropy-coded ones end in a 1, and are read backwards.

use crate::native::wide::Written;

/// Writes into a slice that has 8 bytes to spare after the last one needed.
pub(super) struct BitWriter<'a> {
    out: &'a mut [u8],
    at: usize,
    pending: u64,
    /// How many bits are pending: under 8 between calls.
    count: u32,
}

impl<'a> BitWriter<'a> {
    #[inline(always)]
    pub(super) fn new(out: &'a mut [u8]) -> Self {
        Self::after(out, Written::default())
    }

    #[inline(always)]
    pub(super) fn after(out: &'a mut [u8], Written { bytes, pending, count }: Written) -> Self {
        Self { out, at: bytes, pending, count }
    }

    /// `value` has no more than `len` bits, and `len` is at most 56.
    #[inline(always)]
    pub(super) fn put(&mut self, value: u64, len: u32) {
        self.pending |= value << self.count;
        self.count += len;
        self.out[self.at..self.at + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.at += self.count as usize / 8;
        self.pending >>= self.count & !7;
        self.count &= 7;
    }

    /// The number of bytes written.
    #[inline(always)]
    pub(super) fn finish(self) -> usize {
        self.at + usize::from(self.count > 0)
    }

    /// As `finish`, after the 1 by which a backward reader finds the end.
    #[inline(always)]
    pub(super) fn finish_marked(mut self) -> usize {
        self.put(1, 1);
        self.finish()
    }
}

/// The position of the 1 that ends `stream`.
pub(super) fn end_mark(stream: &[u8]) -> Option<usize> {
    let (last, earlier) = stream.split_last()?;
    Some(earlier.len() * 8 + last.checked_ilog2()? as usize)
}

/// The `len` bits, at most 24, from bit `at` up. Those past the end are 0.
#[inline]
pub(super) fn bits_at(bytes: &[u8], at: usize, len: u32) -> usize {
    let rest = bytes.get(at / 8..).unwrap_or_default();
    let word = match rest.first_chunk() {
        Some(word) => u32::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)),
    };
    (word >> (at % 8) & ((1 << len) - 1)) as usize
}
