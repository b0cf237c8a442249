use std::io;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, sorted by what a caller can do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such array or group.
    #[error("no Zarr array or group at {location}")]
    #[non_exhaustive]
    NotFound {
        /// Where it was looked for.
        location: String,
    },
    /// Something is in the way of a new array or group.
    #[error("{location} already exists")]
    #[non_exhaustive]
    AlreadyExists {
        /// Where it was to be made.
        location: String,
    },
    /// The handle or the store does not allow writing.
    #[error("{location} is read-only")]
    #[non_exhaustive]
    ReadOnly {
        /// The array, group or store.
        location: String,
    },
    /// A selection does not fit the array.
    #[error("{0}")]
    OutOfBounds(String),
    /// Another argument makes no sense.
    #[error("{0}")]
    InvalidArgument(String),
    /// A metadata document is not valid.
    #[error("{key}: {cause}")]
    #[non_exhaustive]
    Metadata {
        /// The document's key.
        key: String,
        /// What is wrong.
        cause: String,
    },
    /// A stored shard or chunk is damaged.
    #[error("{key}: {cause}")]
    #[non_exhaustive]
    Corrupt {
        /// Its key.
        key: String,
        /// What is wrong.
        cause: String,
    },
    /// This build or store lacks what is needed, or a limit was passed.
    #[error("{key}: {cause}")]
    #[non_exhaustive]
    Unsupported {
        /// The key being used.
        key: String,
        /// What is missing.
        cause: String,
    },
    /// A chunk is not stored, and the options forbid reading it as the fill value.
    #[error("{key}: a chunk is missing")]
    #[non_exhaustive]
    MissingChunk {
        /// The key of the chunk, or of its shard.
        key: String,
    },
    /// Other writers changed a key so often that the call gave up. It can be tried again.
    #[error("{key}: changed by other writers on every try")]
    #[non_exhaustive]
    Conflict {
        /// The contested key.
        key: String,
    },
    /// The file system or the server failed or refused.
    #[error("{key}: {source}")]
    #[non_exhaustive]
    Io {
        /// The key being used.
        key: String,
        /// The cause.
        source: io::Error,
    },
    /// Memory could not be allocated.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The [`Monitor`](crate::Monitor) stopped the call. Shards that were already stored stay.
    #[error("cancelled")]
    Cancelled,
}

/// The variants may gain fields, so sibling crates make them here.
#[doc(hidden)]
impl Error {
    pub fn already_exists(location: impl ToString) -> Self {
        Self::AlreadyExists { location: location.to_string() }
    }

    pub fn read_only(location: impl ToString) -> Self {
        Self::ReadOnly { location: location.to_string() }
    }

    pub fn metadata(key: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Metadata { key: key.into(), cause: cause.into() }
    }

    pub fn corrupt(key: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Corrupt { key: key.into(), cause: cause.into() }
    }

    pub fn unsupported(key: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Unsupported { key: key.into(), cause: cause.into() }
    }

    pub fn missing_chunk(key: impl Into<String>) -> Self {
        Self::MissingChunk { key: key.into() }
    }

    pub fn io(key: impl Into<String>, source: io::Error) -> Self {
        Self::Io { key: key.into(), source }
    }

    /// A codec's failure on the chunk, or the metadata, at `key`.
    pub fn codec(key: &str, error: zarr_codecs::Error) -> Self {
        let (key, cause) = (key.to_owned(), error.to_string());
        match error {
            zarr_codecs::Error::Corrupt(_) => Self::Corrupt { key, cause },
            zarr_codecs::Error::Invalid(_) => Self::Metadata { key, cause },
            zarr_codecs::Error::OutOfMemory(bytes) => Self::OutOfMemory(format!("{bytes} bytes for {key}")),
            _ => Self::Unsupported { key, cause },
        }
    }

    /// A failure on the index of the shard at `key`.
    pub(crate) fn index(key: &str, error: shard_index::Error) -> Self {
        let (key, cause) = (key.to_owned(), error.to_string());
        match error {
            shard_index::Error::OutOfMemory => Self::OutOfMemory(format!("the index of {key}")),
            error if error.is_corrupt() => Self::Corrupt { key, cause },
            _ => Self::Unsupported { key, cause },
        }
    }
}

impl From<zarr_store::Error> for Error {
    fn from(error: zarr_store::Error) -> Self {
        use zarr_store::Error as Store;
        match error {
            Store::Changed { key, .. } => Self::Conflict { key },
            Store::Interrupted | Store::Cancelled => Self::Cancelled,
            Store::Io { source, .. } if source.kind() == io::ErrorKind::Interrupted => Self::Cancelled,
            Store::Io { key, source, .. } if source.kind() == io::ErrorKind::OutOfMemory => {
                Self::OutOfMemory(format!("{key}: {source}"))
            }
            Store::Io { key, source, .. } => Self::Io { key, source },
            Store::Corrupt { key, cause, .. } => Self::Corrupt { key, cause },
            Store::ReadOnly { location } => Self::ReadOnly { location },
            Store::Unsupported { key, cause, .. } => Self::Unsupported { key, cause },
            other => Self::InvalidArgument(other.to_string()),
        }
    }
}

impl From<ndslice::Error> for Error {
    fn from(error: ndslice::Error) -> Self {
        let cause = error.to_string();
        match error {
            ndslice::Error::OutOfBounds { .. } | ndslice::Error::InvalidSelection(_) => {
                Self::OutOfBounds(cause)
            }
            ndslice::Error::TooLarge => Self::OutOfMemory(cause),
            _ => Self::InvalidArgument(cause),
        }
    }
}
