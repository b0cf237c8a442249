//! numcodecs' `bz2`.

use bzip2::{Action, Compress, Compression, Decompress, Status};

use super::{Context, Step, corrupt, drain, in_range, invalid};
use crate::Result;
use crate::buffer::reserve;

#[derive(Debug)]
pub(crate) struct Bz2 {
    level: u32,
}

impl Bz2 {
    pub(crate) fn new(level: i32) -> Result<Self> {
        Ok(Self { level: in_range("bz2", "level", level, 1..=9)? as u32 })
    }
}

impl Step for Bz2 {
    fn name(&self) -> &str {
        "bz2"
    }

    fn has_checksum(&self) -> bool {
        true
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let mut stream = Compress::new(Compression::new(self.level), 0);
        loop {
            reserve(out, input.len() / 4 + 1024)?;
            let status = stream.compress_vec(&input[stream.total_in() as usize..], out, Action::Finish);
            if status.map_err(|error| invalid("bz2", error))? == Status::StreamEnd {
                return Ok(());
            }
        }
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let open = || Ok(Decompress::new(false));
        drain::streams("bz2", input, out, open, |stream, input, out| {
            let status = stream.decompress(input, out).map_err(|error| corrupt("bz2", error))?;
            Ok(drain::Totals {
                read: stream.total_in(),
                written: stream.total_out(),
                ended: status == Status::StreamEnd,
            })
        })
    }
}
