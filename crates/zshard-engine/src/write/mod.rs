//! Writing. Everything that changes a shard describes its changes, and hands them to [`edit`].

mod batch;
mod edge;
pub mod edit;
pub mod maintain;
mod mask;
mod pending;
mod sink;
mod values;

pub(crate) use batch::Held;
pub use values::write;
