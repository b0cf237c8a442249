//! The zarrs crate as an engine. Each row tries every setting that could help it, and keeps the fastest.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use zarrs::array::{
    Array, ArrayBytes, ArrayMetadata, ArrayShardedReadableExt, ArrayShardedReadableExtCache, ArraySubset,
    CodecOptions,
};
use zarrs::filesystem::FilesystemStore;
use zarrs::storage::store::MemoryStore;
use zarrs::storage::{ReadableWritableListableStorage, ReadableWritableListableStorageTraits};

use super::engine::Engine;
use super::workload::Kind;
use crate::data::{Layout, Region, Values};

#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    Defaults,
    /// Spares a small call the hand-over to other threads.
    OneThread,
    IndexCache,
    /// Appends to a shard in place of rewriting it.
    PartialEncoding,
}

impl Tuning {
    pub fn for_kind(kind: Kind) -> &'static [Self] {
        match kind {
            Kind::Read => &[Self::Defaults, Self::OneThread, Self::IndexCache],
            Kind::Update => &[Self::Defaults, Self::OneThread, Self::PartialEncoding],
            Kind::Store => &[Self::Defaults],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Defaults => "its defaults",
            Self::OneThread => "one thread",
            Self::IndexCache => "its shard index cache",
            Self::PartialEncoding => "partial encoding",
        }
    }

    /// The array has the very metadata that zshard's has.
    pub fn create(self, layout: &Layout, folder: Option<&Path>) -> Result<Box<dyn Engine>> {
        let store: ReadableWritableListableStorage = match folder {
            Some(folder) => Arc::new(FilesystemStore::new(folder)?),
            None => Arc::new(MemoryStore::new()),
        };
        let metadata = ArrayMetadata::try_from(layout.builder().metadata()?.to_json().to_string().as_str())?;
        let array = Array::new_with_metadata(store, "/", metadata)?;
        let mut options =
            CodecOptions::default().with_experimental_partial_encoding(self == Self::PartialEncoding);
        if self == Self::OneThread {
            options.set_concurrent_target(1).set_chunk_concurrent_minimum(1);
        }
        let cache = (self == Self::IndexCache).then(|| ArrayShardedReadableExtCache::new(&array));
        Ok(Box::new(Zarrs { array, options, cache }))
    }
}

struct Zarrs {
    array: Array<dyn ReadableWritableListableStorageTraits>,
    options: CodecOptions,
    cache: Option<ArrayShardedReadableExtCache>,
}

impl Engine for Zarrs {
    fn read(&self, region: &Region) -> Result<Values> {
        let subset = ArraySubset::new_with_ranges(region);
        let bytes: ArrayBytes = match &self.cache {
            Some(cache) => self.array.retrieve_array_subset_sharded_opt(cache, &subset, &self.options)?,
            None => self.array.retrieve_array_subset_opt(&subset, &self.options)?,
        };
        Ok(Values::Bytes(bytes.into_fixed()?.into_owned()))
    }

    fn write(&self, region: &Region, values: &[u8]) -> Result<()> {
        let subset = ArraySubset::new_with_ranges(region);
        Ok(self.array.store_array_subset_opt(&subset, ArrayBytes::from(values), &self.options)?)
    }
}
