//! What a workload needs of an engine, and zshard as one.

use std::path::Path;

use anyhow::Result;
use zshard::{Array, Location};

use crate::data::{self, Layout, Region, Values};
use crate::setup::options;

pub trait Engine {
    /// Reads into memory that the engine allocates.
    fn read(&self, region: &Region) -> Result<Values>;
    fn write(&self, region: &Region, values: &[u8]) -> Result<()>;
}

/// Makes an empty array in a folder, or else in memory.
pub type Create<'a> = dyn Fn(&Layout, Option<&Path>) -> Result<Box<dyn Engine>> + 'a;

pub struct Zshard(Array);

impl Zshard {
    pub fn create(layout: &Layout, folder: Option<&Path>) -> Result<Self> {
        let location = folder.map_or_else(Location::memory, Location::from);
        Ok(Self(layout.builder().create(location, &options())?))
    }
}

impl Engine for Zshard {
    fn read(&self, region: &Region) -> Result<Values> {
        data::read(&self.0, region)
    }

    fn write(&self, region: &Region, values: &[u8]) -> Result<()> {
        data::write(&self.0, region, values)
    }
}
