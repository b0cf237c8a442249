//! numcodecs' `lz4`: the decoded length as a little-endian `u32`, then one block.

use super::{Context, Size, Step, corrupt, takes_at_most};
use crate::Result;
use crate::buffer::append;
use crate::native::lz4::{self, Effort};

/// No byte of a block stands for more than this many.
const MAX_RATIO: usize = 255;

#[derive(Debug)]
pub(crate) struct Lz4 {
    pub(crate) acceleration: i32,
}

impl Step for Lz4 {
    fn name(&self) -> &str {
        "lz4"
    }

    fn check(&self, _: &[usize], decoded: Size) -> Result<()> {
        takes_at_most("lz4", lz4::MAX_BLOCK, decoded)
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        append(out, &(input.len() as u32).to_le_bytes())?;
        context.scratch.lz4.compress(Effort::Fast { acceleration: self.acceleration }, input, out)
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let (len, block) =
            input.split_first_chunk().ok_or_else(|| corrupt("lz4", "the header is cut short"))?;
        let len = u32::from_le_bytes(*len) as usize;
        if len / MAX_RATIO > block.len() {
            return Err(corrupt("lz4", format_args!("{} bytes cannot decode to {len}", block.len())));
        }
        let Some(out) = out.get_mut(..len) else { return Ok(None) };
        if !lz4::decompress(block, out) {
            return Err(corrupt("lz4", "the block is damaged or cut short"));
        }
        Ok(Some(len))
    }
}
