#![doc = include_str!("../README.md")]

// From the bottom up: a module imports only those above it in this list.
#[doc(hidden)]
#[allow(missing_docs, missing_debug_implementations)]
pub mod ome;

mod block;
mod shrink;

mod ranges;
mod steps;

mod pass;

mod image;

mod pyramid;

mod draft;

mod appender;
mod builder;
mod labels;

#[doc(hidden)]
pub mod convert;

pub use appender::ImageAppender;
pub use builder::ImageBuilder;
pub use image::Image;
#[doc(inline)]
pub use ome::{Axis, AxisKind, Channel, Window};
pub use pyramid::{PyramidOptions, pyramid};
pub use shrink::Method;
