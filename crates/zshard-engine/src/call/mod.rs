//! One operation on an array, and the steps on single chunks that all operations share.

pub mod tasks;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use zarr_codecs::{Heap, Scratch};
use zarr_store::{Backoff, Shard, Traits, patience};

use crate::folder::Folder;
use crate::layout::{Layout, PerAxis, ShardAddress};
use crate::schedule::{Buffers, WORTH_A_THREAD, Workers, Workspace, lock};
use crate::{Error, Monitor, Result};

/// More than any machine runs, and few enough to multiply by.
const MAX_THREADS: usize = 1 << 16;

/// Threads that may wait for the disk at once when writes are synced.
const SYNC_WIDTH: usize = 8;

/// The decoded chunks that all threads waiting for I/O may hold together.
const WAITING_BYTES: usize = 256 << 20;

/// Opening a local file takes about as long as decoding this many bytes.
const OPEN_COST: usize = 8 << 10;

/// Whether a call may change what is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Where an array's metadata came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The store, where others can change it.
    Stored,
    /// The caller.
    Given,
}

/// How much of a shard is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Part,
    Whole,
}

pub struct Call<'a> {
    pub folder: &'a Folder,
    pub layout: &'a Layout,
    pub workers: Workers,
    /// Holds the elements of a variable-length type, which chunks and views only have handles to.
    pub heap: Option<&'a Heap>,
    /// Whether an open batch holds a chunk, which a read then does not count as missing.
    pub is_held: &'a (dyn Fn(&ShardAddress, u32) -> bool + Sync),
    pub traits: Traits,
    pub origin: Origin,
    syncs: bool,
    /// One changed key for each folder to sync.
    folders: Mutex<BTreeMap<String, String>>,
}

impl<'a> Call<'a> {
    pub fn new(
        folder: &'a Folder,
        layout: &'a Layout,
        monitor: Option<Monitor>,
        origin: Origin,
        access: Access,
    ) -> Self {
        let (traits, syncs) = (folder.store.traits(), access == Access::Write && folder.options.sync);
        let threads = folder.options.threads.map_or_else(cores, NonZeroUsize::get).min(MAX_THREADS);
        let width = traits.requests().max(if syncs { SYNC_WIDTH } else { 0 });
        let workers = Workers::new(threads, width.min(WAITING_BYTES / layout.chunk_bytes.max(1)), monitor);
        Self {
            folder,
            layout,
            workers,
            heap: None,
            is_held: &|_, _| false,
            traits,
            origin,
            syncs,
            folders: Mutex::default(),
        }
    }

    /// Readies the call for decoding and encoding, which variable-length types need a heap for.
    pub fn with_heap(mut self, heap: Option<&'a Heap>) -> Result<Self> {
        let data_type = self.layout.metadata.data_type();
        if data_type.is_variable() && heap.is_none() {
            return Err(Error::InvalidArgument(format!(
                "{data_type} elements have no fixed size, so no view"
            )));
        }
        self.heap = heap;
        Ok(self)
    }

    pub fn is_remote(&self) -> bool {
        self.traits.requests() > 0
    }

    /// The cost, for [`Workers::for_each`], of one step that goes to the store and handles `bytes`.
    pub fn cost(&self, bytes: usize) -> usize {
        bytes.saturating_add(if self.is_remote() || self.syncs { WORTH_A_THREAD } else { OPEN_COST })
    }

    pub fn address(&self, coords: impl IntoIterator<Item = u64>) -> ShardAddress {
        self.layout.address(&self.folder.prefix, coords.into_iter().collect::<PerAxis<_>>())
    }

    /// Opens a shard to read.
    pub fn open(&self, address: &ShardAddress, extent: Extent) -> Result<Option<Shard>> {
        let Folder { store, indexes, .. } = self.folder;
        let open = if extent == Extent::Whole { Shard::open_whole } else { Shard::open };
        Ok(self.io(|| open(&**store, &address.key, address.spec(), indexes))?)
    }

    /// Runs a read of the store.
    #[inline]
    pub fn io<T>(&self, read: impl FnOnce() -> T) -> T {
        if self.is_remote() { self.workers.blocking(read) } else { read() }
    }

    /// Refuses a stored chunk that is too long to be valid, before any of it is read.
    #[inline]
    pub fn check_length(
        &self,
        address: &ShardAddress,
        slot: usize,
        range: &Range<u64>,
        limit: Option<u64>,
    ) -> Result<()> {
        let length = range.end - range.start;
        if limit.is_none_or(|limit| length <= limit) {
            return Ok(());
        }
        let cause = format!("{length} stored bytes are too many for a chunk of {}", address.chunk_bytes);
        Err(address.failure(slot, zarr_codecs::Error::Corrupt(cause)))
    }

    /// Reads and decodes the chunk in `slot`, or sets `chunk` to the fill value if there is none.
    pub fn load(
        &self,
        address: &ShardAddress,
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
        self.check_length(address, slot, &range, self.layout.pipeline.max_encoded_len(&address.chunk_shape))?;
        fetched.clear();
        self.io(|| shard.read_append(range, fetched))?;
        self.decode(address, slot, fetched, scratch, chunk)
    }

    /// As [`load`](Self::load), into the buffers' own chunk.
    pub fn load_into<'b>(
        &self,
        address: &ShardAddress,
        shard: Option<&Shard>,
        slot: usize,
        buffers: &'b mut Buffers,
    ) -> Result<&'b mut [u8]> {
        let chunk = crate::schedule::sized(&mut buffers.decoded, address.chunk_bytes)?;
        self.load(address, shard, slot, (&mut buffers.fetched, &mut buffers.scratch), chunk)?;
        Ok(chunk)
    }

    #[inline]
    pub fn decode(
        &self,
        address: &ShardAddress,
        slot: usize,
        stored: &[u8],
        scratch: &mut Scratch,
        chunk: &mut [u8],
    ) -> Result<()> {
        let decoded = self.layout.pipeline.decode(&address.chunk_shape, stored, chunk, scratch, self.heap);
        decoded.map_err(|error| address.failure(slot, error))
    }

    /// Appends the stored form of `chunk` to `out`. Gives `false` for a chunk that is not stored,
    /// because it is all fill value.
    #[inline]
    pub fn encode(
        &self,
        address: &ShardAddress,
        slot: usize,
        chunk: &[u8],
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let Layout { pipeline, fill, metadata, .. } = self.layout;
        if !self.folder.options.write_empty_chunks
            && metadata.has_fill_value()
            && zarr_codecs::is_fill(chunk, fill)
        {
            return Ok(false);
        }
        let start = out.len();
        let encoded = pipeline.encode(&address.chunk_shape, chunk, out, scratch, self.heap);
        match encoded.map_err(|error| address.failure(slot, error)) {
            // Nothing that is stored is at fault.
            Err(error @ Error::Metadata { .. }) => Err(Error::InvalidArgument(error.to_string())),
            Ok(()) if out.len() == start => Err(Error::InvalidArgument(format!(
                "{}: the codecs turned a chunk into no bytes",
                address.key
            ))),
            encoded => encoded.map(|()| true),
        }
    }

    /// Notes that `key` was replaced or deleted, for [`finish`](Self::finish).
    pub(crate) fn renamed(&self, key: &str) {
        if self.syncs {
            let folder = key.rsplit_once('/').map_or("", |(folder, _)| folder);
            lock(&self.folders).entry(folder.to_owned()).or_insert_with(|| key.to_owned());
        }
    }

    /// Ends a call that wrote: syncs each changed folder once.
    pub fn finish(&self) -> Result<()> {
        let keys: Vec<String> = std::mem::take(&mut *lock(&self.folders)).into_values().collect();
        if !keys.is_empty() {
            self.folder.store.sync_folders(&keys)?;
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
#[inline]
pub fn redo<T>(workers: &Workers, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let sleep = |pause| workers.blocking(|| patience::sleep(pause));
    Backoff::retry_if(|error| matches!(error, Error::Conflict { .. }), sleep, attempt)
}

/// The cores that the process may use. Asking reads several files, so it is done once.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, NonZeroUsize::get), Relaxed);
    }
    CORES.load(Relaxed)
}
