//! A shard in a store of zarr-python's, read by range.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use zshard::store::{Error, Object, Result};

use super::adapter::{Adapter, writes};

/// Stands for the shard's length. Asking for it costs a request, and many stores answer by fetching the whole
/// value. An entry that lies past the real end is found out when its read comes back short.
const UNKNOWN_SIZE: u64 = 1 << 62;

#[derive(Debug)]
pub(super) struct Ranged {
    store: Adapter,
    key: String,
    /// The count of writes before the index was fetched.
    seen: u64,
    index: Vec<u8>,
    index_start: u64,
}

impl Ranged {
    pub(super) fn new(store: Adapter, key: &str, seen: u64, index: Vec<u8>, at_end: bool) -> Self {
        let index_start = if at_end { UNKNOWN_SIZE - index.len() as u64 } else { 0 };
        Self { store, key: key.to_owned(), seen, index, index_start }
    }

    fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end - range.start;
        if range.start == self.index_start && length == self.index.len() as u64 {
            return Ok(self.index.clone());
        }
        let bytes = self.store.fetch(&self.key, Some(range.start as i64), Some(range.end as i64));
        if writes(&self.key).load(SeqCst) != self.seen {
            return Err(Error::changed(&self.key));
        }
        match bytes? {
            Some(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Some(_) => {
                Err(Error::corrupt(&self.key, format!("its index names bytes {range:?}, past its end")))
            }
            None => Err(Error::changed(&self.key)),
        }
    }
}

impl Object for Ranged {
    fn size(&self) -> u64 {
        UNKNOWN_SIZE
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.bytes(offset..offset + buffer.len() as u64)?);
        Ok(())
    }

    fn read_append(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
        match self.bytes(range)? {
            bytes if buffer.is_empty() => *buffer = bytes,
            bytes => buffer.extend(bytes),
        }
        Ok(())
    }
}
