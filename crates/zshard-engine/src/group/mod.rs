//! Hierarchies: groups, and the arrays and groups in them.

mod builder;
mod handle;
mod snapshot;

pub use builder::GroupBuilder;
pub use handle::{Group, Node, open};
