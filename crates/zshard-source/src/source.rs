//! What is converted or inspected: a Zarr hierarchy, or a `.npy` file seen as an array.

use zarr_meta::{ArrayMetadata, Document};

use super::chunks::Chunks;
use super::npy;
use zshard_engine::folder::Folder;
use zshard_engine::{Error, Location, Options, Result, node};

pub struct Source {
    /// What the user named.
    pub named: Folder,
    /// The chunks of a `.npy` file, and how they are read.
    plain: Option<(Folder, ArrayMetadata)>,
}

impl Source {
    pub fn open(location: Location, options: &Options) -> Result<Self> {
        // Other tools leave consolidated metadata out of date.
        let options = options.clone().writable(false).use_consolidated(false).read_missing_chunks(true);
        let mut named = Folder::new(location, &options)?;
        let plain = npy::is_npy(&named).then(|| npy::open(&named)).transpose()?;
        if plain.is_none() && named.location.url().is_some() && named.location.local_path().is_none() {
            // A failure here comes again, from whatever reads the source.
            let has_node =
                |folder: Folder| node::read(&folder)?.ok_or_else(|| folder.not_found()).map(|_| folder);
            named = match named.clone().or_archive(has_node) {
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                found => found.unwrap_or(named),
            };
        }
        Ok(Self { named, plain })
    }

    pub fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    pub fn folder(&self, path: &str) -> Result<Folder> {
        match &self.plain {
            Some((folder, _)) => Ok(folder.clone()),
            None if path.is_empty() => Ok(self.named.clone()),
            None => self.named.child(path),
        }
    }

    /// Every node with its path, each group before its members.
    pub fn nodes(&self) -> Result<Vec<(String, Document)>> {
        if let Some((_, metadata)) = &self.plain {
            return Ok(vec![(String::new(), metadata.as_document().clone())]);
        }
        node::all_documents(&self.named)
    }

    pub fn array_at(&self, path: &str) -> Result<Chunks> {
        let folder = self.folder(path)?;
        let metadata = self
            .plain
            .as_ref()
            .map_or_else(|| node::load_array(&folder), |(_, metadata)| Ok(metadata.clone()))?;
        Chunks::new(folder, metadata)
    }

    pub fn array(&self, path: &str, document: &Document) -> Result<Chunks> {
        let folder = self.folder(path)?;
        let metadata = node::lower(&folder, document.clone())?;
        Chunks::new(folder, metadata)
    }
}
