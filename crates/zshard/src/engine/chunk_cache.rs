//! Decoded chunks, kept for the version of the shard that they came from.

use std::sync::{Arc, Mutex};

use lru::LruCache;
use zarr_store::{PerProcess, Version};

use super::{PerAxis, Site, lock};

/// What an entry takes besides its chunk, roughly.
const ENTRY_BYTES: usize = 200;

type Key = (PerAxis<u64>, u32);

pub(crate) struct ChunkCache {
    max_bytes: usize,
    entries: PerProcess<Mutex<Entries>>,
}

struct Entries {
    chunks: LruCache<Key, (Version, Arc<[u8]>)>,
    bytes: usize,
}

impl Default for Entries {
    fn default() -> Self {
        Self { chunks: LruCache::unbounded(), bytes: 0 }
    }
}

impl ChunkCache {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, entries: PerProcess::new() }
    }

    pub(crate) fn clear(&self) {
        *lock(self.entries.get()) = Entries::default();
    }

    pub(super) fn can_hold(&self, site: &Site) -> bool {
        site.chunk_bytes + ENTRY_BYTES <= self.max_bytes
    }

    pub(super) fn get(&self, site: &Site, slot: u32, version: &Version) -> Option<Arc<[u8]>> {
        let mut entries = lock(self.entries.get());
        let (cached, chunk) = entries.chunks.get(&(site.coords.clone(), slot))?;
        (cached == version && chunk.len() == site.chunk_bytes).then(|| Arc::clone(chunk))
    }

    pub(super) fn put(&self, site: &Site, slot: u32, version: &Version, chunk: &[u8]) {
        let entry = (version.clone(), Arc::from(chunk));
        let mut entries = lock(self.entries.get());
        entries.bytes += chunk.len() + ENTRY_BYTES;
        if let Some((_, old)) = entries.chunks.put((site.coords.clone(), slot), entry) {
            entries.bytes -= old.len() + ENTRY_BYTES;
        }
        while entries.bytes > self.max_bytes
            && let Some((_, (_, old))) = entries.chunks.pop_lru()
        {
            entries.bytes -= old.len() + ENTRY_BYTES;
        }
    }
}
