//! The handle on an array.

mod batch;
mod current;
mod shape;
mod transfer;

use std::fmt;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use zarr_codecs::DataType;
use zarr_meta::{ArrayMetadata, Attributes};
use zarr_store::{PerProcess, Version};

pub use self::batch::Batch;
use self::batch::Batches;
use crate::engine::{Call, ChunkCache, Held, Layout, lock, maintain};
use crate::{Location, Monitor, Options, Place, Result, WriteMode, node};

/// A Zarr array.
///
/// Any number of threads and processes may read and write one array at once. Each shard changes
/// atomically; a write that spans several is not atomic as a whole. Clones share their state.
#[derive(Clone)]
pub struct Array {
    state: Arc<State>,
    monitor: Option<Monitor>,
}

struct State {
    place: Place,
    /// Replaced only with the batches' lock held, so that held chunks always fit it.
    layout: ArcSwap<Layout>,
    /// Whether the metadata is in the store, as against given by the caller.
    stored: bool,
    /// The version of the stored metadata that a write last found to fit.
    checked: ArcSwapOption<Version>,
    chunks: ChunkCache,
    batches: PerProcess<Batches>,
}

impl Array {
    /// Opens the array at `location`, in either version of Zarr.
    ///
    /// # Errors
    /// If there is no array, or its metadata is not valid or not supported.
    pub fn open(location: impl Into<Location>, options: &Options) -> Result<Self> {
        crate::open(location, options)?.into_array()
    }

    /// An array whose chunks lie at `location`, described by `metadata` instead of by a stored
    /// document. Reading and writing it touch no metadata key.
    ///
    /// # Errors
    /// If the codecs do not fit the array, or the store cannot be opened.
    pub fn with_metadata(
        location: impl Into<Location>,
        metadata: ArrayMetadata,
        options: &Options,
    ) -> Result<Self> {
        Self::build(Place::new(location.into(), options)?, metadata, false)
    }

    /// The array whose stored metadata is `metadata`.
    pub(crate) fn assemble(place: Place, metadata: ArrayMetadata) -> Result<Self> {
        Self::build(place, metadata, true)
    }

    pub(crate) fn build(place: Place, metadata: ArrayMetadata, stored: bool) -> Result<Self> {
        let layout = ArcSwap::from_pointee(compile(&place, metadata)?);
        let chunks = ChunkCache::new(place.options.cache_bytes);
        let (checked, batches) = (ArcSwapOption::empty(), PerProcess::new());
        Ok(Self { state: Arc::new(State { place, layout, stored, checked, chunks, batches }), monitor: None })
    }

    /// The same array, with `monitor` following the calls made through the new handle.
    #[must_use]
    pub fn monitored(&self, monitor: Monitor) -> Self {
        Self { state: Arc::clone(&self.state), monitor: Some(monitor) }
    }

    /// Where the array is.
    pub fn location(&self) -> &Location {
        &self.state.place.location
    }

    /// The metadata, as last seen by this handle.
    pub fn metadata(&self) -> Arc<ArrayMetadata> {
        Arc::clone(&self.state.layout.load().metadata)
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<u64> {
        self.state.layout.load().shape().to_vec()
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.state.layout.load().metadata.data_type().clone()
    }

    /// The shape of a chunk, the unit that is compressed. `None` if chunks vary in shape.
    pub fn chunk_shape(&self) -> Option<Vec<u64>> {
        self.state.layout.load().chunks.iter().map(ndslice::Cuts::edge).collect()
    }

    /// The shape of a shard, the unit that is stored under one key. `None` if the array has no
    /// shards, or they vary in shape.
    pub fn shard_shape(&self) -> Option<Vec<u64>> {
        let layout = self.state.layout.load();
        let sharded = layout.metadata.is_sharded();
        layout.shards.iter().map(ndslice::Cuts::edge).collect::<Option<_>>().filter(|_| sharded)
    }

    /// The write mode in effect: [`WriteMode::Append`] only if it was asked for, the array has
    /// shards with the index at the end, and the file system can append safely.
    pub fn write_mode(&self) -> WriteMode {
        let State { place, layout, .. } = &*self.state;
        let possible =
            layout.load().sharding.as_ref().is_some_and(|spec| !spec.index_format().index_at_start());
        match place.options.write_mode {
            WriteMode::Append if possible && place.store.can_append() => WriteMode::Append,
            _ => WriteMode::Replace,
        }
    }

    /// Reads the metadata again, to see the shape and attributes that other handles have stored.
    /// Values need no refresh, unless the array has been overwritten by one of another kind.
    ///
    /// # Errors
    /// If the array is gone, or its metadata is no longer valid.
    pub fn refresh(&self) -> Result<()> {
        let mut held = lock(&self.batches().held);
        self.adopt(&mut held, node::load_array(&self.state.place)?)
    }

    /// Changes the stored attributes. `edit` sees what other writers have stored, and may be run
    /// again if one gets in between. It runs under locks, so it must not use the array.
    ///
    /// # Errors
    /// If the array is read-only, or the store fails.
    pub fn update_attributes(&self, mut edit: impl FnMut(&mut Attributes)) -> Result<()> {
        self.state.place.require_writable()?;
        let mut held = lock(&self.batches().held);
        let metadata = node::update_array(&self.place(), |metadata| {
            edit(metadata.attributes_mut());
            Ok(())
        })?;
        self.adopt(&mut held, metadata)
    }

    /// The coordinates in the chunk grid of every stored chunk, sorted. It reads indexes only.
    ///
    /// # Errors
    /// If the store cannot be listed, or an index is damaged.
    pub fn stored_chunks(&self) -> Result<Vec<Vec<u64>>> {
        self.run(false, maintain::stored_chunks)
    }

    /// Removes dead bytes and what killed writers left, and restores Morton order, without
    /// decoding. Gives the bytes freed.
    ///
    /// # Errors
    /// If the array is read-only, an index is damaged, or the store fails.
    pub fn compact(&self) -> Result<u64> {
        self.run(true, maintain::compact)
    }

    /// The array's place, where this handle's monitor can end a wait for the metadata's lock.
    fn place(&self) -> Place {
        self.state.place.monitored(self.monitor.as_ref())
    }

    /// Runs one operation on the array as this handle knows it.
    #[inline]
    pub(crate) fn run<T>(&self, writes: bool, work: impl FnOnce(&Call<'_>) -> Result<T>) -> Result<T> {
        let layout = self.state.layout.load_full();
        let call = self.call(&layout, writes)?;
        if writes {
            self.require_current(&layout.metadata)?;
        }
        work(&call)
    }

    #[inline]
    fn call<'a>(&'a self, layout: &'a Layout, writes: bool) -> Result<Call<'a>> {
        if writes {
            self.state.place.require_writable()?;
        }
        Ok(Call::new(&self.state.place, layout, self.monitor.clone(), self.state.stored, writes))
    }

    /// Makes `metadata` this handle's, first storing held chunks if they would not fit it.
    fn adopt(&self, held: &mut Held, metadata: ArrayMetadata) -> Result<()> {
        let old = self.metadata();
        let same_chunks = (old.shape(), old.grid(), old.codecs(), old.data_type(), old.fill_bytes())
            == (
                metadata.shape(),
                metadata.grid(),
                metadata.codecs(),
                metadata.data_type(),
                metadata.fill_bytes(),
            );
        if !same_chunks {
            self.store_held(held)?;
        }
        if !old.stores_like(&metadata) {
            self.state.chunks.clear();
        }
        self.state.layout.store(Arc::new(compile(&self.state.place, metadata)?));
        Ok(())
    }
}

pub(crate) fn compile(place: &Place, metadata: ArrayMetadata) -> Result<Layout> {
    let key = node::array_key(place, &metadata);
    Layout::new(metadata, &key)
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Array")
            .field("location", &self.location().to_string())
            .field("shape", &self.shape())
            .field("data_type", &self.data_type())
            .finish_non_exhaustive()
    }
}
