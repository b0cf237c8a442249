//! Tests of the public interface.

mod convert;
mod corpus;
mod create;
mod groups;
mod cost;
mod model;
mod npy;
mod safety;
mod shards;
mod support;
