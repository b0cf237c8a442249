//! An opened location.

use std::sync::Arc;

use zarr_meta::{Json, MAX_DOCUMENT_BYTES, Source};
use zarr_store::{IndexCache, Store};

use crate::{Error, Location, Monitor, Options, Result};

/// Room for the indexes of 32,768 shards of 512 chunks, or for one of the largest size.
const INDEX_CACHE_BYTES: usize = 272 << 20;

/// A node's folder in an open store, with what all handles from one `open` share.
#[derive(Debug, Clone)]
pub struct Folder {
    pub store: Arc<dyn Store>,
    /// Empty, or a path and a `/`.
    pub prefix: String,
    pub location: Location,
    pub options: Arc<Options>,
    pub indexes: Arc<IndexCache>,
    /// Asked whether to go on while a change of metadata waits.
    pub monitor: Option<Monitor>,
}

impl Folder {
    pub fn new(location: Location, options: &Options) -> Result<Self> {
        let location = location.absolute();
        let (store, prefix) = location.open(&options.storage_options.0)?;
        let indexes = Arc::new(IndexCache::new(INDEX_CACHE_BYTES));
        Ok(Self { store, prefix, location, options: Arc::new(options.clone()), indexes, monitor: None })
    }

    /// Runs `open` here. If that finds no node, a URL may name a zip archive that does not end in `.zip`.
    pub fn or_archive<T>(self, open: impl Fn(Self) -> Result<T>) -> Result<T> {
        match open(self.clone()) {
            Err(absent @ Error::NotFound { .. }) => {
                let store = self.location.find_archive(&self.options.storage_options.0)?.ok_or(absent)?;
                open(Self { store, ..self })
            }
            result => result,
        }
    }

    /// The same folder, for a call that `monitor` may cancel.
    pub fn monitored(&self, monitor: Option<&Monitor>) -> Self {
        Self { monitor: monitor.cloned(), ..self.clone() }
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.options.writable && self.store.traits().writable() {
            return Ok(());
        }
        Err(Error::ReadOnly { location: self.location.to_string() })
    }

    /// The folder at `path` below this one.
    ///
    /// It takes names that may not be given to new nodes, since others use them: xarray has `__xarray_…`.
    pub fn child(&self, path: &str) -> Result<Self> {
        let path = path.trim_matches('/');
        for name in path.split('/') {
            if matches!(name, "" | "." | "..") || name.contains('\0') || zarr_meta::is_metadata_name(name) {
                check_name(name)?;
            }
        }
        let prefix = format!("{}{path}/", self.prefix);
        let location = match self.location.can_spell(path) {
            true => self.location.join(path),
            false => Location::in_store(self.store.clone(), &prefix),
        };
        Ok(Self { prefix, location, ..self.clone() })
    }

    /// The folder above, which may lie outside the store's root, and this one's name in it.
    pub fn parent(&self) -> Option<(Self, String)> {
        let (store, path, name) = match self.prefix.strip_suffix('/') {
            Some(path) => {
                let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
                (self.store.clone(), above, name.to_owned())
            }
            None => self.store.parent().map(|(store, name)| (store, "", name))?,
        };
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let location = Location::in_store(store.clone(), path);
        Some((Self { store, prefix, location, ..self.clone() }, name))
    }

    /// The store's key for the file `name` in this folder.
    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub(crate) fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.store.get(&self.key(name), MAX_DOCUMENT_BYTES as u64)?)
    }

    pub(crate) fn parse(&self, name: &str, bytes: &[u8]) -> Result<Json> {
        Json::parse(bytes).map_err(|error| self.blame(name, error))
    }

    pub fn not_found(&self) -> Error {
        let (location, mut hint) = (self.location.to_string(), None);
        // Zipping a folder puts the folder itself in the archive.
        if self.prefix.is_empty()
            && self.location.is_in_archive()
            && let Ok(names) = self.store.list_dir(&self.prefix)
            && let Some(folder) = names.iter().find(|name| name.ends_with('/') && *name != "__MACOSX/")
        {
            hint = Some(format!("it holds the folder {folder:?}: add that to the path"));
        }
        Error::NotFound { location, hint }
    }

    /// The error for something wrong in the metadata file `name`.
    pub fn blame(&self, name: &str, error: zarr_meta::Error) -> Error {
        let (key, cause) =
            (format!("{}/{name}", self.location.to_string().trim_end_matches('/')), error.to_string());
        match error {
            zarr_meta::Error::Invalid(_) => Error::Metadata { key, cause },
            zarr_meta::Error::OutOfMemory => Error::OutOfMemory(format!("reading {key}")),
            _ => Error::Unsupported { key, cause },
        }
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    zarr_meta::check_node_name(name).map_err(|error| Error::InvalidArgument(error.to_string()))
}

impl Source for &Folder {
    type Error = Error;

    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Folder::get(self, name)
    }

    fn blame(&self, name: &str, error: zarr_meta::Error) -> Error {
        Folder::blame(self, name, error)
    }
}
