//! [`Slice`]: the value type, its iterator, and its meaning to `ndarray`.

mod error;
mod iter;
mod layout;
mod locations;

pub use error::SliceError;
pub use iter::SliceIter;
pub use locations::Slice;
