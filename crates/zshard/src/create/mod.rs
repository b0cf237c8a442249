//! Describing and creating new arrays and groups.

mod array;
mod compressor;
mod group;
mod shapes;
mod trial;

pub use array::ArrayBuilder;
pub(crate) use compressor::parse_compressor;
pub use group::GroupBuilder;
use zarr_meta::Format;

use crate::node::Place;
use crate::{Error, Location, Options, Result};

fn invalid(cause: impl ToString) -> Error {
    Error::InvalidArgument(cause.to_string())
}

fn writable_place(location: Location, options: &Options) -> Result<Place> {
    Place::new(location, &options.clone().writable(true))
}

/// The format of a new node. Readers of a group do not see members of another format.
fn member_format(asked: Option<Format>, group: Option<Format>) -> Result<Option<Format>> {
    match (asked, group) {
        (Some(asked), Some(group)) if asked != group => {
            Err(invalid(format!("a Zarr {group} group cannot hold a Zarr {asked} node")))
        }
        _ => Ok(asked.or(group)),
    }
}
