//! Reading and writing chunks. One path serves every array: an unsharded chunk is a shard with
//! one entry and no index.
//!
//! A [`Call`] is one operation on a [`Layout`]. Its selections become [`tasks`], one a shard,
//! which a [`Crew`] of threads works off: [`read`] fetches and scatters, and everything that
//! changes a shard goes through [`edit`].

mod batch;
mod call;
mod chunk_cache;
mod crew;
pub(crate) mod edit;
mod fetch;
mod layout;
pub(crate) mod maintain;
mod mask;
mod output;
pub(crate) mod pages;
mod pending;
mod pool;
pub(crate) mod read;
mod sink;
mod sync;
mod tasks;
mod tiny;
mod workspace;
pub(crate) mod write;

pub(crate) use batch::Held;
pub(crate) use call::{Call, redo};
pub(crate) use chunk_cache::ChunkCache;
pub(crate) use crew::Crew;
pub(crate) use layout::{Layout, Site, longest_edges};
pub(crate) use sync::lock;
pub(crate) use workspace::{Buffers, Workspace, sized};

/// One value an axis, inline for the usual ranks.
pub(crate) type PerAxis<T> = smallvec::SmallVec<[T; 5]>;
