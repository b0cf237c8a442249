#![doc = include_str!("../README.md")]

mod error;
mod format;
mod index;
mod ranges;
mod rewrite;

pub use error::{Error, Result};
pub use format::IndexFormat;
pub use index::ShardIndex;
pub use ranges::merge_ranges;
pub use rewrite::Rewrite;
