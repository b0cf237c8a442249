//! What a convention that is built on Zarr asks of a copy, beyond the same values and attributes.

use zarr_meta::{Attributes, MetadataBuilder};

/// How the copy of one node differs from a plain one.
#[derive(Default)]
pub struct Amendment {
    /// A group's attributes.
    pub attributes: Option<Attributes>,
    /// Changes an array's description, but not its shape, type, grid or codecs.
    pub array: Option<Box<dyn Fn(MetadataBuilder) -> MetadataBuilder>>,
    /// Along this many first axes, a chunk whose shape is left to be chosen has one element.
    pub thin_axes: usize,
    /// Files to store in the node's folder, by name. They come before any metadata.
    pub files: Vec<(String, Vec<u8>)>,
}
