//! The `blosc` codec: Blosc 1 frames, written as c-blosc 1.21 lays them out.
//!
//! ```text
//! header (16 bytes) | offset of each block (u32) | blocks
//! block  = one stream, or one for each byte of an element
//! stream = length (u32) | compressed bytes, or plain ones if that is the decoded length
//! ```
//!
//! The framing is done here rather than by c-blosc, which allocates buffers for each call and a
//! compression context for each block, and picks its vector instructions when it is compiled.

mod blosclz;
mod header;
mod stream;

use header::{HEADER_LEN, Header};

use super::{Context, Step, copy_into, corrupt, in_range};
use crate::buffer::{append, append_zeros};
use crate::native::simd::{shuffle, transpose_bits, unshuffle};
use crate::{BloscCompressor, BloscShuffle, Result, Scratch};

#[derive(Debug)]
pub(crate) struct Blosc {
    compressor: BloscCompressor,
    level: u8,
    /// Never `Auto`.
    shuffle: BloscShuffle,
    type_size: usize,
    block_size: usize,
}

impl Blosc {
    pub(crate) fn new(
        compressor: BloscCompressor,
        level: i32,
        shuffle: BloscShuffle,
        type_size: usize,
        block_size: usize,
    ) -> Result<Self> {
        let level = in_range("blosc", "clevel", level, 0..=9)? as u8;
        let shuffle = match shuffle {
            BloscShuffle::Auto if type_size == 1 => BloscShuffle::Bit,
            BloscShuffle::Auto => BloscShuffle::Byte,
            chosen => chosen,
        };
        // The header has one byte for it: wider elements count as plain bytes.
        let type_size = if (1..=255).contains(&type_size) { type_size } else { 1 };
        Ok(Self { compressor, level, shuffle, type_size, block_size })
    }

    /// Appends the offsets and the blocks of the frame that begins at `out[start]`.
    fn encode_blocks(
        &self,
        header: &Header,
        input: &[u8],
        out: &mut Vec<u8>,
        start: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        append_zeros(out, 4 * header.blocks())?;
        let mut work = scratch.slices.take(header.work_len())?;
        for (number, block) in input.chunks(header.block_size).enumerate() {
            let offset = out.len() - start;
            put_u32(out, start + HEADER_LEN + 4 * number, offset);
            let shuffled = shuffle_block(header.shuffle_of(block.len()), header.type_size, block, &mut work);
            for plain in shuffled.chunks(header.stream_len(block.len())) {
                stream::encode(self.compressor, self.level, plain, out, scratch)?;
            }
        }
        scratch.slices.give(work);
        Ok(())
    }
}

impl Step for Blosc {
    fn name(&self) -> &str {
        "blosc"
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        let mut header = Header::plan(self, input.len())?;
        let start = out.len();
        append_zeros(out, HEADER_LEN)?;
        if !header.plain {
            self.encode_blocks(&header, input, out, start, context.scratch)?;
            header.plain = out.len() - start > HEADER_LEN + input.len();
        }
        if header.plain {
            out.truncate(start + HEADER_LEN);
            append(out, input)?;
        }
        header.write(&mut out[start..]);
        Ok(())
    }

    fn decode(&self, input: &[u8], out: &mut [u8], context: &mut Context) -> Result<Option<usize>> {
        let (header, frame) = Header::parse(input).map_err(|cause| corrupt("blosc", cause))?;
        if header.plain {
            return Ok(copy_into(&frame[HEADER_LEN..], out));
        }
        let Some(out) = out.get_mut(..header.len) else { return Ok(None) };
        let mut work = context.scratch.slices.take(header.work_len())?;
        for (block, offset) in out.chunks_mut(header.block_size).zip(header.offsets(frame)) {
            decode_block(&header, &frame[offset..], block, &mut work, context.scratch)?;
        }
        context.scratch.slices.give(work);
        Ok(Some(header.len))
    }
}

fn decode_block(
    header: &Header,
    mut streams: &[u8],
    block: &mut [u8],
    work: &mut [u8],
    scratch: &mut Scratch,
) -> Result<()> {
    let (len, shuffle) = (block.len(), header.shuffle_of(block.len()));
    let shuffled = if shuffle == BloscShuffle::None { &mut *block } else { &mut work[..len] };
    for plain in shuffled.chunks_mut(header.stream_len(len)) {
        streams = stream::decode(header.compressor, streams, plain, scratch)?;
    }
    match shuffle {
        BloscShuffle::None => {}
        BloscShuffle::Bit => {
            let (rows, planes) = work[..2 * len].split_at_mut(len);
            let whole = rearrange_planes(rows, planes, header.type_size, unshuffle);
            transpose_bits(&mut planes[..whole]);
            unshuffle(planes, block, header.type_size);
        }
        _ => unshuffle(&work[..len], block, header.type_size),
    }
    Ok(())
}

fn shuffle_block<'a>(kind: BloscShuffle, width: usize, block: &'a [u8], work: &'a mut [u8]) -> &'a [u8] {
    if kind == BloscShuffle::None {
        return block;
    }
    let (planes, rest) = work.split_at_mut(block.len());
    shuffle(block, planes, width);
    if kind != BloscShuffle::Bit {
        return planes;
    }
    // In each plane of bytes, every 8 bytes give one byte to each of the plane's 8 rows of bits.
    let rows = &mut rest[..block.len()];
    transpose_bits(&mut planes[..block.len() / width * width]);
    rearrange_planes(planes, rows, width, shuffle);
    rows
}

/// Applies `rearrange` in units of 8 bytes to each of `width` planes, and copies any bytes after
/// them. Returns the length of the planes together.
fn rearrange_planes(
    input: &[u8],
    out: &mut [u8],
    width: usize,
    rearrange: fn(&[u8], &mut [u8], usize),
) -> usize {
    let count = input.len() / width;
    let whole = count * width;
    for (from, to) in input[..whole].chunks(count).zip(out.chunks_mut(count)) {
        rearrange(from, to, 8);
    }
    out[whole..].copy_from_slice(&input[whole..]);
    whole
}

fn put_u32(out: &mut [u8], at: usize, value: usize) {
    out[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}
