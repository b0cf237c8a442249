//! numcodecs' `base64`.

use base64::engine::general_purpose::STANDARD;
use base64::{DecodeSliceError, Engine};

use crate::Result;
use crate::buffer::append_zeros;
use crate::steps::{Context, Step, corrupt, invalid};

#[derive(Debug)]
pub(crate) struct Base64;

impl Step for Base64 {
    fn name(&self) -> &str {
        "base64"
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let text = append_zeros(out, input.len().div_ceil(3).saturating_mul(4))?;
        STANDARD.encode_slice(input, text).map(drop).map_err(|error| invalid(self.name(), error))
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        // An editor ends a text file with a line break.
        match STANDARD.decode_slice(input.trim_ascii(), out) {
            Ok(len) => Ok(Some(len)),
            Err(DecodeSliceError::OutputSliceTooSmall) => Ok(None),
            Err(DecodeSliceError::DecodeError(error)) => Err(corrupt(self.name(), error)),
        }
    }
}
