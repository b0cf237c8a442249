//! Describing and creating new arrays.

mod array;
mod compressor;
mod sample;
mod shapes;
mod trial;

pub use array::ArrayBuilder;
pub use compressor::{auto, parse_compressor};
use zarr_meta::Format;

use crate::folder::Folder;
use crate::{Error, Location, Options, Result};

fn invalid(cause: impl ToString) -> Error {
    Error::InvalidArgument(cause.to_string())
}

pub(crate) fn writable_folder(location: Location, options: &Options) -> Result<Folder> {
    Folder::new(location, &options.clone().writable(true))
}

/// The format of a new node. Readers of a group do not see members of another format.
pub(crate) fn member_format(asked: Option<Format>, group: Option<Format>) -> Result<Option<Format>> {
    match (asked, group) {
        (Some(asked), Some(group)) if asked != group => {
            Err(invalid(format!("a Zarr {group} group cannot hold a Zarr {asked} node")))
        }
        _ => Ok(asked.or(group)),
    }
}
