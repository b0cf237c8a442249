//! The crate's error.

/// Why metadata could not be read or written. The text names the field and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not JSON, or the description breaks the Zarr specification.
    #[error("{0}")]
    Invalid(String),
    /// The description may be valid, but names a type, codec or extension that is not known here.
    #[error("{0}")]
    Unsupported(String),
    /// The input is past one of the stated limits.
    #[error("{0}")]
    Limit(String),
    /// Memory for the document could not be allocated.
    #[error("out of memory while reading a metadata document")]
    OutOfMemory,
}

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Says which field or document the error is about.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Invalid(cause) => Self::Invalid(format!("{place}: {cause}")),
            Self::Unsupported(cause) => Self::Unsupported(format!("{place}: {cause}")),
            Self::Limit(cause) => Self::Limit(format!("{place}: {cause}")),
            Self::OutOfMemory => Self::OutOfMemory,
        }
    }
}

macro_rules! invalid {
    ($($text:tt)*) => { $crate::Error::Invalid(format!($($text)*)) };
}
macro_rules! unsupported {
    ($($text:tt)*) => { $crate::Error::Unsupported(format!($($text)*)) };
}
pub(crate) use {invalid, unsupported};
