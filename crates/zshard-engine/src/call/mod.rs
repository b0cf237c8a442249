//! One operation on an array: what its threads share, and its selections as one task for each shard.

mod coding;
mod context;
pub mod tasks;

pub(crate) use context::width;
pub use context::{Call, Extent, Origin, redo};

pub use crate::schedule::Access;
