//! What is wrong with one key.

use std::ops::Range;

use zshard_engine::{Error, Result};

/// A key that cannot be read as it should.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The key, relative to the root.
    pub key: String,
    /// The first thing that is wrong with it.
    pub cause: String,
    /// A box around the elements that are lost; `None` for metadata.
    pub region: Option<Vec<Range<u64>>>,
    /// How many chunks are lost, if the rest of the shard can be read.
    pub chunks: Option<u64>,
}

/// What an error says of its key, or the error itself if it is no key's fault.
pub(super) fn cause(error: Error) -> Result<String> {
    match error {
        Error::Corrupt { cause, .. } | Error::Metadata { cause, .. } | Error::Unsupported { cause, .. } => {
            Ok(cause)
        }
        Error::Io { source, .. } => Ok(source.to_string()),
        error => Err(error),
    }
}
