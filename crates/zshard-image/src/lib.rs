#![doc = include_str!("../README.md")]

// From the bottom up: a module imports only those above it in this list.
#[doc(hidden)]
#[allow(missing_docs)]
pub mod ome;

mod image;

pub use image::{Image, image_groups};
#[doc(inline)]
pub use ome::{Axis, AxisKind, Channel, Window};
