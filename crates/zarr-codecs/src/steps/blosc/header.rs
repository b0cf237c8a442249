//! The header of a frame, and how it divides the bytes into blocks and streams.

use super::{ADAPTIVE_BLOCK_SIZE, Blosc, put_u32};
use crate::zstd_frames::MAX_RATIO;
use crate::{BloscCompressor, BloscShuffle, Result};

pub(super) const HEADER_LEN: usize = 16;
const VERSION: u8 = 2;
const COMPRESSOR_VERSION: u8 = 1;

const BYTE_SHUFFLE: u8 = 0x01;
const PLAIN: u8 = 0x02;
const BIT_SHUFFLE: u8 = 0x04;
const RESERVED: u8 = 0x08;
const UNSPLIT: u8 = 0x10;
/// By the top three bits of the flags. LZ4HC writes LZ4's format.
const FORMATS: [BloscCompressor; 5] = {
    use BloscCompressor::*;
    [BloscLz, Lz4, Snappy, Zlib, Zstd]
};

/// Lengths in a frame are signed 32-bit numbers.
pub(super) const MAX_LEN: usize = i32::MAX as usize - HEADER_LEN;
/// The largest block that c-blosc reads.
const MAX_BLOCK: usize = (i32::MAX as usize - 255 * 4) / 3;
/// Fewer bytes than this are not worth compressing.
const MIN_STREAM: usize = 128;
/// Wider elements are never split into a stream for each byte.
pub(super) const MAX_SPLITS: usize = 16;

pub(super) struct Header {
    pub(super) compressor: BloscCompressor,
    shuffle: BloscShuffle,
    /// Whether the decoded bytes follow the header as they are.
    pub(super) plain: bool,
    split: bool,
    pub(super) type_size: usize,
    /// The decoded length.
    pub(super) len: usize,
    pub(super) block_size: usize,
}

impl Header {
    /// The header for compressing `len` bytes, at most [`MAX_LEN`].
    pub(super) fn plan(codec: &Blosc, len: usize) -> Self {
        // Without a shuffle there are no planes to part.
        let is_flat = codec.is_adaptive() && codec.shuffle == BloscShuffle::None;
        let type_size = if is_flat { 1 } else { codec.type_size };
        let block_size =
            if codec.is_adaptive() { even_block_size(type_size, len) } else { block_size(codec, len) };
        Self {
            compressor: codec.compressor,
            shuffle: codec.shuffle,
            plain: codec.level == 0 || len < MIN_STREAM,
            // c-blosc before 1.11 splits whenever it can, whatever the flag, and some later versions split whenever
            // the flag says so. A frame that is split exactly when it can be suits both.
            split: if codec.is_adaptive() {
                can_split(type_size, block_size)
            } else {
                splits(codec, block_size)
            },
            type_size,
            len,
            block_size,
        }
    }

    /// Writes the header at the start of the finished `frame`.
    pub(super) fn write(&self, frame: &mut [u8]) {
        let format =
            if self.compressor == BloscCompressor::Lz4Hc { BloscCompressor::Lz4 } else { self.compressor };
        let format = FORMATS.iter().take_while(|known| **known != format).count() as u8;
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = flag(self.shuffle == BloscShuffle::Byte, BYTE_SHUFFLE)
            | flag(self.shuffle == BloscShuffle::Bit, BIT_SHUFFLE)
            | flag(self.plain, PLAIN)
            | flag(!self.split, UNSPLIT)
            | format << 5;
        frame[..4].copy_from_slice(&[VERSION, COMPRESSOR_VERSION, flags, self.type_size as u8]);
        for (at, number) in [(4, self.len), (8, self.block_size), (12, frame.len())] {
            put_u32(frame, at, number);
        }
    }

    /// The header and its frame, without the padding that some writers leave after it.
    pub(super) fn parse(input: &[u8]) -> Result<(Self, &[u8]), String> {
        let words = input.as_chunks::<4>().0.first_chunk::<4>().ok_or("the header is cut short")?;
        let [version, _, flags, type_size] = words[0];
        let [len, block_size, frame_len] = [1, 2, 3].map(|i| u32::from_le_bytes(words[i]) as usize);
        if version != VERSION || flags & RESERVED != 0 {
            return Err(format!("not a Blosc 1 frame (version {version}, flags {flags:#04x})"));
        }
        let frame = input.get(..frame_len).filter(|frame| frame.len() >= HEADER_LEN);
        let frame =
            frame.ok_or_else(|| format!("a frame of {frame_len} bytes is stored in {}", input.len()))?;
        let header = Self {
            compressor: *FORMATS
                .get(usize::from(flags >> 5))
                .ok_or("the frame names an unknown compressor")?,
            shuffle: match flags {
                _ if flags & BYTE_SHUFFLE != 0 && type_size > 1 => BloscShuffle::Byte,
                _ if flags & BIT_SHUFFLE != 0 => BloscShuffle::Bit,
                _ => BloscShuffle::None,
            },
            plain: flags & PLAIN != 0 || len == 0,
            split: flags & UNSPLIT == 0,
            type_size: type_size.into(),
            len,
            block_size,
        };
        if !header.fits(frame) {
            return Err(format!("{len} bytes in blocks of {block_size} do not match a frame of {frame_len}"));
        }
        Ok((header, frame))
    }

    /// Whether the frame can hold what the header claims. No compressor does better than zstd.
    fn fits(&self, frame: &[u8]) -> bool {
        let body_len = frame.len() - HEADER_LEN;
        if self.plain {
            return body_len == self.len;
        }
        self.type_size > 0
            && (1..=self.len).contains(&self.block_size)
            && self.block_size.is_multiple_of(self.stream_len(self.block_size))
            && self.blocks() <= body_len / 4
            && self.len / MAX_RATIO <= body_len
            && self
                .offsets(frame)
                .all(|offset| (HEADER_LEN + 4 * self.blocks()..frame.len()).contains(&offset))
    }

    /// Where each block begins in the frame.
    pub(super) fn offsets(&self, frame: &[u8]) -> impl Iterator<Item = usize> {
        frame[HEADER_LEN..]
            .as_chunks()
            .0
            .iter()
            .take(self.blocks())
            .map(|word| u32::from_le_bytes(*word) as usize)
    }

    pub(super) fn blocks(&self) -> usize {
        self.len.div_ceil(self.block_size)
    }

    /// The decoded length of each stream of a block. A short last block is one stream.
    pub(super) fn stream_len(&self, block_len: usize) -> usize {
        let split = self.split && block_len == self.block_size && can_split(self.type_size, block_len);
        if split { block_len / self.type_size } else { block_len }
    }

    /// The shuffle that really applies to a block: bits move only in whole groups of 8 elements.
    pub(super) fn shuffle_of(&self, block_len: usize) -> BloscShuffle {
        let count = block_len / self.type_size;
        match self.shuffle {
            BloscShuffle::Byte if self.type_size > 1 => BloscShuffle::Byte,
            BloscShuffle::Bit if count > 0 && count.is_multiple_of(8) => BloscShuffle::Bit,
            _ => BloscShuffle::None,
        }
    }

    /// Whether each block is likely to be one block of zstd, as at c-blosc's low levels. Two of those decode together.
    pub(super) fn has_pairs(&self) -> bool {
        self.compressor == BloscCompressor::Zstd
            && self.shuffle != BloscShuffle::Bit
            && self.block_size <= (128 << 10).min(self.len / 2)
            && self.stream_len(self.block_size) == self.block_size
    }

    /// The room that shuffling a block takes.
    pub(super) fn work_len(&self) -> usize {
        match self.shuffle {
            BloscShuffle::None => 0,
            BloscShuffle::Bit => 2 * self.block_size,
            _ if self.has_pairs() => 2 * self.block_size,
            _ => self.block_size,
        }
    }
}

fn can_split(type_size: usize, block_size: usize) -> bool {
    type_size <= MAX_SPLITS && block_size / type_size >= MIN_STREAM
}

fn splits(codec: &Blosc, block_size: usize) -> bool {
    codec.compressor != BloscCompressor::Zstd && can_split(codec.type_size, block_size)
}

/// A short last block is not split into planes, so this leaves it less than one element for each of the others.
fn even_block_size(type_size: usize, len: usize) -> usize {
    (len / type_size / len.div_ceil(ADAPTIVE_BLOCK_SIZE).max(1) * type_size).max(1)
}

/// The block size that c-blosc picks, so that a level compresses as well here as there.
fn block_size(codec: &Blosc, len: usize) -> usize {
    const FAST_KIB: [usize; 10] = [8, 16, 32, 64, 128, 128, 256, 256, 256, 256];
    const THOROUGH_KIB: [usize; 10] = [16, 32, 64, 128, 256, 256, 512, 512, 512, 1024];
    if len < codec.type_size {
        return 1;
    }
    let by_level = match codec.compressor {
        BloscCompressor::Lz4Hc | BloscCompressor::Zlib | BloscCompressor::Zstd => THOROUGH_KIB,
        _ => FAST_KIB,
    };
    let mut size = match codec.block_size {
        0 if len < 32 << 10 => len,
        0 => by_level[usize::from(codec.level)] << 10,
        chosen => chosen.clamp(MIN_STREAM, MAX_BLOCK),
    };
    if codec.level > 0 && splits(codec, size) {
        size = (size.min(256 << 10) * codec.type_size).clamp(64 << 10, 1 << 20);
    }
    size = size.min(len);
    if size > codec.type_size { size - size % codec.type_size } else { size }
}
