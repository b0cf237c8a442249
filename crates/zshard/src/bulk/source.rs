//! What is converted or inspected: a Zarr hierarchy, or a `.npy` file seen as an array.

use zarr_meta::{ArrayMetadata, Document};

use super::chunks::Chunks;
use super::npy;
use crate::{Location, Options, Place, Result, node};

pub(crate) struct Source {
    /// What the user named.
    pub(crate) named: Place,
    /// The chunks of a `.npy` file, and how they are read.
    plain: Option<(Place, ArrayMetadata)>,
}

impl Source {
    pub(crate) fn open(location: Location, options: &Options) -> Result<Self> {
        // Other tools leave consolidated metadata out of date.
        let options = options.clone().writable(false).use_consolidated(false).read_missing_chunks(true);
        let named = Place::new(location, &options)?;
        let plain = npy::is_npy(&named).then(|| npy::open(&named)).transpose()?;
        Ok(Self { named, plain })
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    pub(crate) fn place(&self, path: &str) -> Result<Place> {
        match &self.plain {
            Some((place, _)) => Ok(place.clone()),
            None if path.is_empty() => Ok(self.named.clone()),
            None => self.named.child(path),
        }
    }

    /// Every node with its path, each group before its members.
    pub(crate) fn nodes(&self) -> Result<Vec<(String, Document)>> {
        if let Some((_, metadata)) = &self.plain {
            return Ok(vec![(String::new(), metadata.as_document().clone())]);
        }
        node::all_documents(&self.named)
    }

    pub(crate) fn array_at(&self, path: &str) -> Result<Chunks> {
        let place = self.place(path)?;
        let metadata = self
            .plain
            .as_ref()
            .map_or_else(|| node::load_array(&place), |(_, metadata)| Ok(metadata.clone()))?;
        Chunks::new(place, metadata)
    }

    pub(crate) fn array(&self, path: &str, document: &Document) -> Result<Chunks> {
        let place = self.place(path)?;
        let metadata = node::lower(&place, document.clone())?;
        Chunks::new(place, metadata)
    }
}
