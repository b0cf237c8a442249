//! Tests of the public interface.

mod background;
mod batches;
mod compatibility;
mod convert;
mod corpus;
mod cost;
mod create;
mod groups;
mod model;
mod npy;
mod panics;
mod safety;
mod shards;
mod support;
