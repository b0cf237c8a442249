//! What the threads of one call share: the array, their limits, and the way to the store.

use std::collections::BTreeMap;
use std::sync::Mutex;

use zarr_codecs::Heap;
use zarr_store::{Backoff, Shard, Traits, patience};

use crate::folder::Folder;
use crate::layout::{Layout, PerAxis, ShardAddress};
use crate::schedule::{Access, WORTH_A_THREAD, Width, Workers, Workspace, lock};
use crate::{Error, Monitor, Result};

/// Threads that may wait for the disk at once when writes are synced.
const SYNC_WIDTH: usize = 8;

/// What a thread holds besides a decoded chunk, roughly.
const THREAD_BYTES: usize = 1 << 20;

/// Opening a local file takes about as long as decoding this many bytes.
const OPEN_COST: usize = 8 << 10;

/// Where an array's metadata came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The store, where others can change it.
    Stored,
    /// The caller.
    Given,
    /// The caller, for an array that is being filled. If that fails, nothing of it stays.
    Draft,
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
        let workers = Workers::new(width(folder, layout, access), monitor);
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
        Workspace::trim();
    }
}

/// Runs `attempt` until no other writer gets in its way.
#[inline]
pub fn redo<T>(workers: &Workers, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let sleep = |pause| workers.blocking(|| patience::sleep(pause));
    Backoff::retry_if(|error| matches!(error, Error::Conflict { .. }), sleep, attempt)
}

/// The threads that a call may use.
pub(crate) fn width(folder: &Folder, layout: &Layout, access: Access) -> Width {
    let syncing = if access == Access::Write && folder.options.sync { SYNC_WIDTH } else { 0 };
    let waiting = folder.store.traits().requests().max(syncing);
    Width::new(folder.options.threads, waiting, layout.chunk_bytes.saturating_add(THREAD_BYTES))
}
