//! Reading. There is one way from a selection to whatever is done with its chunks:
//!
//! ```text
//! plan → index → fetch → consumer: scatter | tiles | one chunk | verify | copy still encoded
//! ```
//!
//! [`fetch`] alone turns index entries into bytes. A consumer says which entries it wants, and is handed them.

mod chunk;
mod chunk_cache;
pub mod fetch;
mod jobs;
pub mod pages;
mod read_ahead;
mod scatter;
mod tiles;

pub use chunk_cache::ChunkCache;
pub use scatter::read;
