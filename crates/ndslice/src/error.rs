//! What selections and views refuse.

/// Why a selection or a view was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An index lies outside its axis.
    #[error("index {index} is out of bounds for axis {axis} with size {length}")]
    OutOfBounds {
        /// The array's axis.
        axis: usize,
        /// The index as it was given.
        index: i128,
        /// The length of the axis.
        length: u64,
    },
    /// The selection does not fit the array, or itself.
    #[error("{0}")]
    InvalidSelection(String),
    /// Sizes and strides do not fit their memory, or each other.
    #[error("{0}")]
    InvalidLayout(String),
    /// Planning the selection would take more memory than there is.
    #[error("the selection is too large for memory")]
    TooLarge,
}
