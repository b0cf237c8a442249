//! Tests of the public interface.

mod corpus;
mod create;
mod groups;
mod cost;
mod model;
mod safety;
mod shards;
mod support;
