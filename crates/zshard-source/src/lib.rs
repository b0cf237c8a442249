#![doc = include_str!("../README.md")]
// Only sibling crates use these items.
#![allow(missing_docs, missing_debug_implementations)]

// From the bottom up: a module imports only those above it in this list.
pub mod grid;
pub mod settle;
pub mod stray;

pub mod chunks;

pub mod blocks;
pub mod source;

pub mod amendment;
pub mod foreign;
pub mod npy;
mod zarr;

use zshard_engine::folder::Folder;
use zshard_engine::{Location, Options, Result};

/// The source at `location`, in whichever format this crate finds there. It is never written.
pub fn open(location: Location, options: &Options) -> Result<Box<dyn source::Source>> {
    // Other tools leave consolidated metadata out of date.
    let options = options.clone().writable(false).use_consolidated(false).read_missing_chunks(true);
    let named = Folder::new(location, &options)?;
    Ok(if npy::is_npy(&named) {
        Box::new(npy::NpyFile::open(named)?)
    } else {
        Box::new(zarr::Hierarchy::open(named)?)
    })
}
