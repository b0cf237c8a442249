//! What is converted or inspected: a Zarr hierarchy, or a `.npy` file seen as an array.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use zarr_meta::{ArrayMetadata, Document};
use zarr_store::{Object, Store};

use super::chunks::{Cells, Chunks};
use super::npy;
use crate::{Location, Monitor, Options, Place, Result, node};

/// A file that has just been written has no version until the file system's clock has moved on.
const SETTLING: Duration = Duration::from_millis(3100);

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
        let metadata = ArrayMetadata::from_document(document.clone(), &place.options.registry);
        let metadata = metadata.map_err(|error| place.blame(document.key(), error))?;
        Chunks::new(place, metadata)
    }
}

/// Opens `key`. If it is a file too young to have a version, waits for one until `deadline`.
pub(super) fn open_settled(
    store: &dyn Store,
    key: &str,
    deadline: Instant,
) -> Result<Option<Arc<dyn Object>>> {
    loop {
        let object = store.open(key)?;
        let is_young = object.as_ref().is_some_and(|object| object.version().is_none());
        if !is_young || Instant::now() >= deadline || !store.location().starts_with('/') {
            return Ok(object);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(super) fn settling_deadline() -> Instant {
    Instant::now() + SETTLING
}

/// A number that changes when any stored chunk does; `None` if the store cannot tell.
pub(super) fn fingerprint(array: &Chunks, cells: &Cells, monitor: Option<&Monitor>) -> Result<Option<u64>> {
    let (sum, known, deadline) = (AtomicU64::new(0), AtomicBool::new(true), settling_deadline());
    let call = array.call(monitor, false);
    cells.for_each(&call, |site| {
        if let Some(object) = call.io(|| open_settled(&*array.place.store, &site.key, deadline))? {
            let mut hasher = DefaultHasher::new();
            (&site.key, object.size(), object.version()).hash(&mut hasher);
            sum.fetch_add(hasher.finish(), Relaxed);
            known.fetch_and(object.version().is_some(), Relaxed);
        }
        Ok(())
    })?;
    Ok(known.into_inner().then(|| sum.into_inner()))
}
