//! numcodecs' `shuffle`.

use super::{Context, Size, Step, invalid};
use crate::Result;
use crate::buffer::append_zeros;
use crate::native::shuffle::{shuffle, unshuffle};

#[derive(Debug)]
pub(crate) struct Shuffle {
    pub(crate) width: usize,
}

impl Step for Shuffle {
    fn name(&self) -> &str {
        "shuffle"
    }

    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        decoded
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        // netCDF leaves a remainder in place, so it is read; numcodecs refuses it, so it is not written.
        if !input.len().is_multiple_of(self.width.max(1)) {
            let cause =
                format_args!("{} bytes are not a whole number of {}-byte elements", input.len(), self.width);
            return Err(invalid("shuffle", cause));
        }
        shuffle(input, append_zeros(out, input.len())?, self.width);
        Ok(())
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let Some(out) = out.get_mut(..input.len()) else { return Ok(None) };
        unshuffle(input, out, self.width);
        Ok(Some(input.len()))
    }
}
