//! What grids and tables refuse.

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a grid, a cell or a code was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The grid's codes need more than 64 bits, or its table 2³² entries or more, or a slot that large.
    #[error("a grid of shape {0:?} is too large to put in Morton order")]
    TooLarge(Vec<usize>),
    /// There is no memory for the table.
    #[error("out of memory for a Morton table of {0} cells")]
    OutOfMemory(usize),
    /// A coordinate is outside the grid.
    #[error("coordinate {coordinate} is out of bounds for axis {axis} of length {length}")]
    OutOfBounds {
        /// The axis of the coordinate.
        axis: usize,
        /// The coordinate.
        coordinate: usize,
        /// The length of that axis.
        length: usize,
    },
    /// No cell of the grid has this code.
    #[error("no cell of the grid has the Morton code {0}")]
    InvalidCode(u64),
    /// The number of coordinates is not the rank times the number of codes.
    #[error("expected {expected} coordinates, found {found}")]
    WrongLength {
        /// How many there should be.
        expected: usize,
        /// How many there are.
        found: usize,
    },
}
