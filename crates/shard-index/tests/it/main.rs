//! The shard index against shards that the tests lay out themselves.

mod lookup;
mod model;
mod ranges;
mod rewrite;
