//! What a convention that is built on Zarr asks of a copy, beyond the same values and attributes.

use std::collections::BTreeMap;

use zarr_meta::{Attributes, Document, Format, MetadataBuilder};
use zshard_engine::Result;

use crate::source::Source;

/// Gives the amendments, by path, for a copy of a source's nodes in a format.
///
/// A conversion is resumed only if the same input gives the same answer.
pub type Amend = fn(&dyn Source, &[(String, Document)], Format) -> Result<BTreeMap<String, Amendment>>;

/// How the copy of one node differs from a plain one.
#[derive(Default)]
pub struct Amendment {
    /// A group's attributes.
    pub attributes: Option<Attributes>,
    /// Changes an array's description, but not its shape, type, grid or codecs.
    pub array: Option<Box<dyn Fn(MetadataBuilder) -> MetadataBuilder>>,
    /// Files to store in the node's folder, by name. They come before any metadata.
    pub files: Vec<(String, Vec<u8>)>,
}
