#![doc = include_str!("../README.md")]
// The hidden modules serve sibling crates, and hold borrowed closures.
#![allow(missing_debug_implementations)]

// From the bottom up: a module imports only those above it in this list.
mod error;
mod memory;
mod monitor;
mod options;

mod location;

#[doc(hidden)]
pub mod element;
#[doc(hidden)]
pub mod folder;
#[doc(hidden)]
pub mod schedule;

#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod node;

#[doc(hidden)]
pub mod call;

#[doc(hidden)]
pub mod read;

#[doc(hidden)]
pub mod write;

#[doc(hidden)]
pub mod reduce;

mod array;

#[doc(hidden)]
pub mod create;

mod group;

pub use array::{Appender, AppenderOptions, Array, Batch};
#[doc(hidden)]
pub use array::{Reader, Rows};
#[doc(inline)]
pub use create::ArrayBuilder;
#[doc(inline)]
pub use element::Element;
pub use error::{Changed, Error, Result};
pub use group::{Group, GroupBuilder, Node, open};
pub use location::Location;
pub use monitor::Monitor;
#[doc(inline)]
pub use node::describe;
pub use options::{Options, WriteMode};
#[doc(inline)]
pub use reduce::{Bins, Histogram, Stats};
#[doc(inline)]
pub use schedule::Submission;
