//! What every system can say of a file.

use std::io::{self, ErrorKind};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Status {
    /// The device, and the file's number on it. No two files that exist at once share both.
    pub(crate) identity: (u64, u64),
    pub(crate) size: u64,
    /// How many names it has.
    pub(crate) links: u64,
    pub(crate) is_file: bool,
    /// Seconds and nanoseconds since 1970.
    pub(crate) modified: (i64, i64),
    /// Likewise, for any change. Programs do not set this time.
    pub(crate) changed: (i64, i64),
}

/// Turns "there is no such path" into `None`.
pub(crate) fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
