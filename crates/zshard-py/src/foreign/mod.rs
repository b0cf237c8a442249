//! The stores of other libraries: zarr-python's, and through them those of obstore, fsspec and Icechunk.

mod adapter;
mod mailbox;
mod place;
mod source;

pub(crate) use self::place::{Intent, locate};
pub(crate) use self::source::Source;
