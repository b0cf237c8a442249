//! One stream of a block: a length, then the output of one of the compressors.

use super::{blosclz, put_u32};
use crate::buffer::{append, append_zeros};
use crate::native::deflate::{Framing, Inflated};
use crate::native::lz4::{self, Effort};
use crate::steps::zstd::Zstd;
use crate::steps::{corrupt, invalid};
use crate::{BloscCompressor, Result, Scratch};

/// Appends `plain` as a stream. `level` is from 1 to 9.
pub(super) fn encode(
    compressor: BloscCompressor,
    level: u8,
    plain: &[u8],
    out: &mut Vec<u8>,
    scratch: &mut Scratch,
) -> Result<()> {
    append_zeros(out, 4)?;
    let start = out.len();
    let wide = i32::from(level);
    match compressor {
        BloscCompressor::BloscLz => blosclz::compress(level, plain, out, &mut scratch.blosclz)?,
        BloscCompressor::Lz4 => scratch.lz4.compress(Effort::Fast { acceleration: 10 - wide }, plain, out)?,
        BloscCompressor::Lz4Hc => scratch.lz4.compress(Effort::High { level: wide }, plain, out)?,
        BloscCompressor::Zlib => scratch.deflate.deflate(Framing::Zlib, level, plain, out)?,
        BloscCompressor::Zstd => {
            let level = if level == 9 { 22 } else { 2 * wide - 1 };
            scratch.zstd.compress(Zstd::new(level, false)?, plain, out)?;
        }
        BloscCompressor::Snappy => {
            let encoder = scratch.snappy.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
            let room = append_zeros(out, snap::raw::max_compress_len(plain.len()))?;
            let len = encoder.compress(plain, room).map_err(|error| invalid("blosc", error))?;
            out.truncate(start + len);
        }
    }
    if out.len() - start >= plain.len() {
        out.truncate(start);
        append(out, plain)?;
    }
    let len = out.len() - start;
    put_u32(out, start - 4, len);
    Ok(())
}

/// Fills `plain` from the stream at the start of `input`, and returns what follows the stream.
pub(super) fn decode<'a>(
    compressor: BloscCompressor,
    input: &'a [u8],
    plain: &mut [u8],
    scratch: &mut Scratch,
) -> Result<&'a [u8]> {
    let (stored, rest) = input
        .split_first_chunk()
        .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize))
        .ok_or_else(|| corrupt("blosc", "a block lies outside the frame"))?;
    let len = plain.len();
    if stored.len() == len {
        plain.copy_from_slice(stored);
        return Ok(rest);
    }
    let sound = match compressor {
        BloscCompressor::BloscLz => blosclz::decompress(stored, plain) == Some(len),
        BloscCompressor::Lz4 | BloscCompressor::Lz4Hc => lz4::decompress(stored, plain),
        BloscCompressor::Snappy => snap::raw::Decoder::new().decompress(stored, plain) == Ok(len),
        BloscCompressor::Zstd => scratch.zstd.decompress(stored, plain)? == Some(len),
        BloscCompressor::Zlib => {
            let outcome = scratch.deflate.inflate(Framing::Zlib, stored, plain)?;
            matches!(outcome, Inflated::Done { written, .. } if written == len)
        }
    };
    if !sound {
        return Err(corrupt("blosc", format_args!("a {} block is damaged", compressor.name())));
    }
    Ok(rest)
}
