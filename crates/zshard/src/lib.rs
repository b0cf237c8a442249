#![doc = include_str!("../README.md")]

mod array;
mod bulk;
mod convert;
mod create;
mod element;
mod engine;
mod error;
mod group;
pub mod inspect;
mod location;
mod monitor;
mod node;
mod options;

pub use ndslice::{Selection, View, ViewMut};
pub use zarr_codecs::{self as codecs, Codec, DataType};
pub use zarr_meta::{self as meta, ArrayMetadata, Attributes, Format, Json};
pub use zarr_store as store;
pub use {half, ndarray, num_complex};

pub use array::{Array, Batch};
pub use convert::{Conversion, ConvertOptions, Method, convert, parse_size};
pub use create::{ArrayBuilder, GroupBuilder};
pub use element::Element;
pub use error::{Error, Result};
pub use group::Group;
pub use location::Location;
pub use monitor::Monitor;
pub(crate) use node::Place;
pub use node::{Node, describe, open};
pub use options::{Options, WriteMode};

/// Runs the examples of the manual. The files are links, which `cargo package` follows.
#[cfg(doctest)]
#[doc = include_str!("../MANUAL.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../OVERVIEW.md")]
struct Readme;
