//! The `bytes` codec for types of fewer than 8 bits, whose upper bits may hold anything when stored.

use crate::buffer::append_zeros;
use crate::real::{Real, mask, sign_extended};
use crate::steps::{Context, Size, Step};
use crate::{DataType, Result};

#[derive(Debug)]
pub(crate) struct SpareBits(Real);

impl SpareBits {
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        Real::of(data_type).filter(|real| real.bits() < 8).map(Self)
    }
}

impl Step for SpareBits {
    fn name(&self) -> &str {
        "bytes"
    }

    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        decoded
    }

    /// A signed integer is extended, so that a reader which takes the whole byte gets the same value.
    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let pairs = append_zeros(out, input.len())?.iter_mut().zip(input);
        match self.0 {
            Real::Signed(bits) => pairs.for_each(|(to, &from)| *to = sign_extended(from.into(), bits) as u8),
            other => pairs.for_each(|(to, from)| *to = from & mask(other.bits()) as u8),
        }
        Ok(())
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let used = mask(self.0.bits()) as u8;
        out.iter_mut().zip(input).for_each(|(to, from)| *to = from & used);
        Ok((input.len() <= out.len()).then_some(input.len()))
    }
}
