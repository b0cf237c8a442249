//! How much an array stores, from its indexes alone.

use std::sync::Mutex;

use zarr_store::Shard;

use super::Inspector;
use super::shard::{gaps, stored_ranges};
use zshard_engine::Result;
use zshard_engine::call::{Access, Call, Extent, redo};
use zshard_engine::layout::ShardAddress;
use zshard_engine::schedule::lock;
use zshard_source::grid;

/// What an array takes in its store. Counts saturate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Storage {
    /// The shards, or lone chunks, that are stored.
    pub files: u64,
    /// Their length, indexes and dead bytes included.
    pub stored_bytes: u64,
    /// What the elements in filled chunks take in memory; 0 if they vary in length.
    pub decoded_bytes: u64,
    /// The chunks that are stored.
    pub filled_chunks: u64,
    /// The chunks in the array's grid.
    pub chunks: u64,
    /// The bytes in shards that are neither a chunk nor an index.
    pub dead_bytes: u64,
}

impl std::ops::AddAssign for Storage {
    fn add_assign(&mut self, other: Self) {
        self.files = self.files.saturating_add(other.files);
        self.stored_bytes = self.stored_bytes.saturating_add(other.stored_bytes);
        self.decoded_bytes = self.decoded_bytes.saturating_add(other.decoded_bytes);
        self.filled_chunks = self.filled_chunks.saturating_add(other.filled_chunks);
        self.chunks = self.chunks.saturating_add(other.chunks);
        self.dead_bytes = self.dead_bytes.saturating_add(other.dead_bytes);
    }
}

impl Inspector {
    /// Measures the array at `path`. It reads no chunk.
    ///
    /// # Errors
    /// If there is no such array, an index is damaged, or the store fails.
    pub fn storage(&self, path: &str) -> Result<Storage> {
        let array = self.source.array_at(path)?;
        let call = array.call(self.monitor.as_ref(), Access::Read);
        let chunks = grid::volume(&grid::cells(&array.layout.chunks, &array.whole()));
        let total = Mutex::new(Storage { chunks, ..Storage::default() });
        array.cells()?.for_each(&call, |address| {
            let measured = redo(&call.workers, || {
                // Not `Call::open`, which would fetch a lone chunk whole.
                let shard = match address.format {
                    Some(_) => call.open(address, Extent::Part)?,
                    None => (call.io(|| call.folder.store.open(&address.key))?)
                        .map(|object| Shard::from_object(object, &address.key, None, &call.folder.indexes))
                        .transpose()?,
                };
                shard.map_or(Ok(Storage::default()), |shard| measure(&call, address, &shard))
            })?;
            *lock(&total) += measured;
            Ok(())
        })?;
        Ok(*lock(&total))
    }
}

fn measure(call: &Call<'_>, address: &ShardAddress, shard: &Shard) -> Result<Storage> {
    let (layout, ranges) = (call.layout, stored_ranges(address, shard)?);
    call.io(|| shard.confirm())?;
    let size = if layout.metadata.data_type().is_variable() { 0 } else { layout.fill.len() as u64 };
    let inside = ranges.iter().map(|(slot, _)| layout.elements_inside(address, *slot, layout.shape()) as u64);
    Ok(Storage {
        files: 1,
        stored_bytes: shard.size(),
        decoded_bytes: inside.clone().sum::<u64>() * size,
        filled_chunks: inside.filter(|&elements| elements > 0).count() as u64,
        chunks: 0,
        dead_bytes: gaps(shard, &ranges).iter().map(|gap| gap.end - gap.start).sum(),
    })
}
