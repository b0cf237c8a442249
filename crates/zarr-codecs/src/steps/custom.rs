//! Byte codecs from other crates.

use std::sync::Arc;

use super::{Context, Size, Step, copy_into};
use crate::{ByteCodec, Result};

#[derive(Debug)]
pub(crate) struct Custom(pub(crate) Arc<dyn ByteCodec>);

impl Step for Custom {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        decoded.bound().and_then(|len| self.0.max_encoded_len(len)).map_or(Size::Unbounded, Size::AtMost)
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        self.0.encode(input, out)
    }

    fn decode(&self, input: &[u8], out: &mut [u8], context: &mut Context) -> Result<Option<usize>> {
        let mut buffer = context.scratch.vectors.take_empty();
        self.0.decode(input, out.len(), &mut buffer)?;
        let len = copy_into(&buffer, out);
        context.scratch.vectors.give(buffer);
        Ok(len)
    }

    fn decode_growing(
        &self,
        input: &[u8],
        limit: usize,
        out: &mut Vec<u8>,
        _: &mut Context,
    ) -> Result<Option<usize>> {
        out.clear();
        self.0.decode(input, limit, out)?;
        Ok((out.len() <= limit).then_some(out.len()))
    }
}
