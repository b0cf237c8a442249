//! Writing. Everything that changes a shard describes its changes, and hands them to [`edit`].

mod batch;
pub mod clear;
mod edge;
pub mod edit;
mod held_chunk;
pub mod maintain;
mod mask;
pub(crate) mod packed;
mod pending;
mod sink;
mod stored;
pub mod turn;
mod values;

pub(crate) use batch::Held;
pub use edge::Right;
pub use values::{write, write_ahead};
