//! Decoded chunks, kept for the version of the shard that they came from.

use std::sync::Arc;

use zarr_store::{PerProcess, SharedLru, Version};

use crate::layout::{PerAxis, ShardAddress};

/// What an entry takes besides its chunk, roughly.
const ENTRY_BYTES: usize = 200;

type Key = (PerAxis<u64>, u32);
type Entries = SharedLru<Key, (Version, Arc<Vec<u8>>)>;

pub struct ChunkCache {
    max_bytes: usize,
    entries: PerProcess<Entries>,
}

impl ChunkCache {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, entries: PerProcess::new() }
    }

    pub fn clear(&self) {
        self.entries.get().clear();
    }

    pub(super) fn can_hold(&self, address: &ShardAddress) -> bool {
        address.chunk_bytes + ENTRY_BYTES <= self.max_bytes
    }

    pub(super) fn get(&self, address: &ShardAddress, slot: u32, version: &Version) -> Option<Arc<Vec<u8>>> {
        let (cached, chunk) = self.entries.get().get(&(address.coords.clone(), slot))?;
        (cached == *version && chunk.len() == address.chunk_bytes).then_some(chunk)
    }

    pub(super) fn put(&self, address: &ShardAddress, slot: u32, version: &Version, chunk: &[u8]) {
        // Without memory for a copy, the chunk is simply not kept.
        let Ok(copy) = crate::memory::copy_of(chunk) else { return };
        let entry = (version.clone(), Arc::new(copy));
        let (key, bytes) = ((address.coords.clone(), slot), chunk.len() + ENTRY_BYTES);
        self.entries.get().put(key, entry, bytes, self.max_bytes);
    }
}
