#![doc = include_str!("../README.md")]

// From the bottom up: a module imports only those above it in this list.
//
//   order → plan → (ahead: stored bytes) → fill → run → the consumer
mod buffer;
mod cast;
mod options;

mod dataset;
mod order;

mod budget;
mod piece;

mod ahead;
mod plan;

mod batch;
mod tasks;

mod fill;
mod run;

mod loader;

pub use batch::{Batch, Request};
pub use buffer::Buffer;
pub use loader::{Batches, Loader, State};
pub use options::{Axis, LoaderOptions, Shuffle, Source};
