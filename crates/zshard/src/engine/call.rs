//! One operation on an array, and the steps on single chunks that all operations share.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use zarr_codecs::{Heap, Scratch};
use zarr_store::{Backoff, Shard, Traits};

use super::crew::{Crew, WORTH_A_THREAD};
use super::workspace::{Buffers, Workspace};
use super::{Layout, PerAxis, Site, lock};
use crate::{Error, Monitor, Place, Result, node};

/// More than any machine runs, and few enough to multiply by.
const MAX_THREADS: usize = 1 << 16;

/// Threads that may wait for the disk at once when writes are synced.
const SYNC_WIDTH: usize = 8;

/// The decoded chunks that all threads waiting for I/O may hold together.
const WAITING_BYTES: usize = 256 << 20;

/// Opening a local file takes about as long as decoding this many bytes.
const OPEN_COST: usize = 8 << 10;

pub(crate) struct Call<'a> {
    pub(crate) place: &'a Place,
    pub(crate) layout: &'a Layout,
    pub(crate) crew: Crew,
    /// Holds the elements of a variable-length type, which chunks and views only have handles to.
    pub(crate) heap: Option<&'a Heap>,
    /// Whether an open batch holds a chunk, which a read then does not count as missing.
    pub(crate) is_held: &'a (dyn Fn(&Site, u32) -> bool + Sync),
    pub(crate) traits: Traits,
    /// Whether the array's shape is kept in the store, where others can change it.
    stored_shape: bool,
    syncs: bool,
    /// One changed key for each folder to sync.
    folders: Mutex<BTreeMap<String, String>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        place: &'a Place,
        layout: &'a Layout,
        monitor: Option<Monitor>,
        stored_shape: bool,
        writes: bool,
    ) -> Self {
        let (traits, syncs) = (place.store.traits(), writes && place.options.sync);
        let threads = place.options.threads.map_or_else(cores, NonZeroUsize::get).min(MAX_THREADS);
        let width = traits.requests().max(if syncs { SYNC_WIDTH } else { 0 });
        let crew = Crew::new(threads, width.min(WAITING_BYTES / layout.chunk_bytes.max(1)), monitor);
        Self {
            place,
            layout,
            crew,
            heap: None,
            is_held: &|_, _| false,
            traits,
            stored_shape,
            syncs,
            folders: Mutex::default(),
        }
    }

    /// Readies the call for decoding and encoding, which variable-length types need a heap for.
    pub(crate) fn with_heap(mut self, heap: Option<&'a Heap>) -> Result<Self> {
        let data_type = self.layout.metadata.data_type();
        if data_type.is_variable() && heap.is_none() {
            return Err(Error::InvalidArgument(format!(
                "{data_type} elements have no fixed size, so no view"
            )));
        }
        self.heap = heap;
        Ok(self)
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.traits.requests() > 0
    }

    /// The cost, for [`Crew::for_each`], of one step that goes to the store and handles `bytes`.
    pub(crate) fn cost(&self, bytes: usize) -> usize {
        bytes.saturating_add(if self.is_remote() || self.syncs { WORTH_A_THREAD } else { OPEN_COST })
    }

    pub(crate) fn site(&self, coords: impl IntoIterator<Item = u64>) -> Site {
        self.layout.site(&self.place.prefix, coords.into_iter().collect::<PerAxis<_>>())
    }

    /// Opens a shard to read. `whole` says that all of it is wanted.
    pub(crate) fn open(&self, site: &Site, whole: bool) -> Result<Option<Shard>> {
        let Place { store, indexes, .. } = self.place;
        let open = if whole { Shard::open_whole } else { Shard::open };
        Ok(self.io(|| open(&**store, &site.key, site.spec(), indexes))?)
    }

    /// Runs a read of the store.
    #[inline]
    pub(crate) fn io<T>(&self, read: impl FnOnce() -> T) -> T {
        if self.is_remote() { self.crew.blocking(read) } else { read() }
    }

    /// Refuses a stored chunk that is too long to be valid, before any of it is read.
    #[inline]
    pub(crate) fn check_length(
        &self,
        site: &Site,
        slot: usize,
        range: &Range<u64>,
        limit: Option<u64>,
    ) -> Result<()> {
        let length = range.end - range.start;
        if limit.is_none_or(|limit| length <= limit) {
            return Ok(());
        }
        let cause = format!("{length} stored bytes are too many for a chunk of {}", site.chunk_bytes);
        Err(site.failure(slot, zarr_codecs::Error::Corrupt(cause)))
    }

    /// Reads and decodes the chunk in `slot`, or sets `chunk` to the fill value if there is none.
    pub(crate) fn load(
        &self,
        site: &Site,
        shard: Option<&Shard>,
        slot: usize,
        (fetched, scratch): (&mut Vec<u8>, &mut Scratch),
        chunk: &mut [u8],
    ) -> Result<()> {
        let Some((shard, range)) = shard.zip(shard.map(|shard| shard.get(slot)).transpose()?.flatten())
        else {
            zarr_codecs::fill(chunk, &self.layout.fill);
            return Ok(());
        };
        self.check_length(site, slot, &range, self.layout.pipeline.max_encoded_len(&site.chunk_shape))?;
        fetched.clear();
        self.io(|| shard.read_append(range, fetched))?;
        self.decode(site, slot, fetched, scratch, chunk)
    }

    /// As [`load`](Self::load), into the buffers' own chunk.
    pub(crate) fn load_into<'b>(
        &self,
        site: &Site,
        shard: Option<&Shard>,
        slot: usize,
        buffers: &'b mut Buffers,
    ) -> Result<&'b mut [u8]> {
        let chunk = super::workspace::sized(&mut buffers.decoded, site.chunk_bytes)?;
        self.load(site, shard, slot, (&mut buffers.fetched, &mut buffers.scratch), chunk)?;
        Ok(chunk)
    }

    #[inline]
    pub(crate) fn decode(
        &self,
        site: &Site,
        slot: usize,
        stored: &[u8],
        scratch: &mut Scratch,
        chunk: &mut [u8],
    ) -> Result<()> {
        let decoded = self.layout.pipeline.decode(&site.chunk_shape, stored, chunk, scratch, self.heap);
        decoded.map_err(|error| site.failure(slot, error))
    }

    /// Appends the stored form of `chunk` to `out`. Gives `false` for a chunk that is not stored,
    /// because it is all fill value.
    #[inline]
    pub(crate) fn encode(
        &self,
        site: &Site,
        slot: usize,
        chunk: &[u8],
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let Layout { pipeline, fill, metadata, .. } = self.layout;
        if !self.place.options.write_empty_chunks
            && metadata.has_fill_value()
            && zarr_codecs::is_fill(chunk, fill)
        {
            return Ok(false);
        }
        let start = out.len();
        let encoded = pipeline.encode(&site.chunk_shape, chunk, out, scratch, self.heap);
        match encoded.map_err(|error| site.failure(slot, error)) {
            // Nothing that is stored is at fault.
            Err(error @ Error::Metadata { .. }) => Err(Error::InvalidArgument(error.to_string())),
            Ok(()) if out.len() == start => {
                Err(Error::InvalidArgument(format!("{}: the codecs turned a chunk into no bytes", site.key)))
            }
            encoded => encoded.map(|()| true),
        }
    }

    /// Whether the store has the shape that this call works with.
    pub(crate) fn shape_is_stored(&self) -> Result<bool> {
        Ok(!self.stored_shape || self.io(|| node::load_array(self.place))?.shape() == self.layout.shape())
    }

    /// Whether what lies past the array's edge may be discarded, asked with a shard's update in hand.
    ///
    /// An append that wrote there before this update began either still holds the metadata's lock,
    /// or has stored its shape. One that writes later merges with what this update stores. Stores
    /// without locks record the shape first.
    pub(crate) fn edge_is_settled(&self) -> Result<bool> {
        let key = node::array_key(self.place, &self.layout.metadata);
        if self.stored_shape && self.traits.locks() && self.place.store.is_locked(&key)? {
            return Ok(false);
        }
        self.shape_is_stored()
    }

    /// Notes that `key` was replaced or deleted, for [`finish`](Self::finish).
    pub(super) fn renamed(&self, key: &str) {
        if self.syncs {
            let folder = key.rsplit_once('/').map_or("", |(folder, _)| folder);
            lock(&self.folders).entry(folder.to_owned()).or_insert_with(|| key.to_owned());
        }
    }

    /// Ends a call that wrote: syncs each changed folder once.
    pub(crate) fn finish(&self) -> Result<()> {
        let keys: Vec<String> = std::mem::take(&mut *lock(&self.folders)).into_values().collect();
        if !keys.is_empty() {
            self.place.store.sync_folders(&keys)?;
        }
        Ok(())
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        Workspace::trim(cores());
    }
}

/// Runs `attempt` until no other writer gets in its way.
pub(crate) fn redo<T>(crew: &Crew, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut backoff = None;
    loop {
        match attempt() {
            Err(Error::Conflict { .. })
                if crew.blocking(|| backoff.get_or_insert_with(Backoff::new).wait()) =>
            {
                crew.report(0)?;
            }
            outcome => return outcome,
        }
    }
}

/// The cores that the process may use. Asking reads several files, so it is done once.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, NonZeroUsize::get), Relaxed);
    }
    CORES.load(Relaxed)
}
