//! What can go wrong with an index.

use std::ops::Range;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an index could not be read or made. The caller knows the shard's key, and should add it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shard is too short to hold its index.
    #[error("the shard has {shard_len} bytes, too few for its index of {index_len}")]
    Truncated {
        /// The size of the shard.
        shard_len: u64,
        /// The size of the index.
        index_len: usize,
    },
    /// The index does not match its checksum.
    #[error("the shard index has the crc32c checksum {computed:#010x}, but {stored:#010x} is stored")]
    Checksum {
        /// The checksum that follows the entries.
        stored: u32,
        /// The checksum of the entries.
        computed: u32,
    },
    /// An entry has length 0 or points outside the shard's data area. Other chunks may still be readable.
    #[error(
        "shard index entry {slot} (offset {offset}, length {length}) is not a chunk within bytes {data:?} of the shard"
    )]
    BadEntry {
        /// The number of the entry.
        slot: usize,
        /// The offset that it gives.
        offset: u64,
        /// The length that it gives.
        length: u64,
        /// Where chunks may lie.
        data: Range<u64>,
    },
    /// The grid has more than 2²⁴ chunks.
    #[error("a shard of {0:?} chunks is over the limit of 16777216 chunks (an index of 256 MiB)")]
    TooLarge(Vec<usize>),
    /// There is no memory for the index.
    #[error("out of memory for a shard index")]
    OutOfMemory,
    /// The arguments of a call do not fit together.
    #[error("{0}")]
    InvalidArgument(String),
}

impl Error {
    /// Whether the stored shard is damaged, as against a fault of the call or the machine.
    pub fn is_corrupt(&self) -> bool {
        matches!(self, Self::Truncated { .. } | Self::Checksum { .. } | Self::BadEntry { .. })
    }

    #[cold]
    pub(crate) fn no_such_slot(slot: usize, len: usize) -> Self {
        Self::InvalidArgument(format!("slot {slot} is out of bounds for a shard of {len} chunks"))
    }
}

/// An empty vector with room for `len` items, where `len` comes from metadata.
pub(crate) fn reserve<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
    Ok(items)
}
