//! `shuffle` as netCDF applies it after `fletcher32`: what is left of the checksum after whole elements stays.

use crate::Result;
use crate::buffer::append;
use crate::steps::shuffle::Shuffle;
use crate::steps::{Context, Size, Step};

#[derive(Debug)]
pub(crate) struct ShuffleWithRemainder(pub(crate) Shuffle);

impl Step for ShuffleWithRemainder {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        decoded
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        let (whole, remainder) = input.split_at(input.len() - input.len() % self.0.width.max(1));
        self.0.encode(whole, out, context)?;
        append(out, remainder)
    }

    fn decode(&self, input: &[u8], out: &mut [u8], context: &mut Context) -> Result<Option<usize>> {
        self.0.decode(input, out, context)
    }
}
