//! How an array or a group is opened.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use zarr_codecs::ByteCodec;
use zarr_meta::{Attributes, Registry};

/// How a write changes a shard that it does not cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum WriteMode {
    /// Writes a new file and renames it over the old one. The shard is valid at every instant.
    #[default]
    Replace,
    /// Adds the new chunks and a new index to the end of the file, which leaves dead bytes. Where that is not
    /// known to survive a killed writer, it is `Replace`.
    Append,
}

/// How an array or a group is opened. A group passes its options on to its members.
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    #[doc(hidden)]
    pub writable: bool,
    pub(crate) write_mode: WriteMode,
    #[doc(hidden)]
    pub sync: bool,
    #[doc(hidden)]
    pub threads: Option<NonZeroUsize>,
    pub(crate) cache_bytes: usize,
    pub(crate) batch_bytes: usize,
    #[doc(hidden)]
    pub write_empty_chunks: bool,
    pub(crate) read_missing_chunks: bool,
    pub(crate) use_consolidated: bool,
    #[doc(hidden)]
    pub storage_options: StorageOptions,
    #[doc(hidden)]
    pub registry: Registry,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            writable: false,
            write_mode: WriteMode::Replace,
            sync: true,
            threads: None,
            cache_bytes: 0,
            batch_bytes: 256 << 20,
            write_empty_chunks: false,
            read_missing_chunks: true,
            use_consolidated: true,
            storage_options: StorageOptions::default(),
            registry: Registry::new(),
        }
    }
}

impl Options {
    /// Read-only, with every default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows changes. What has just been created is always writable.
    pub fn writable(self, writable: bool) -> Self {
        Self { writable, ..self }
    }

    /// Sets how a write changes part of a shard. The default is [`WriteMode::Replace`].
    pub fn write_mode(self, write_mode: WriteMode) -> Self {
        Self { write_mode, ..self }
    }

    /// Whether a write reaches the disk before it returns, and so survives a power loss. On by default.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// Sets the most threads that decode and encode for one call. 0, the default, is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: NonZeroUsize::new(threads), ..self }
    }

    /// Keeps up to this many bytes of decoded chunks for each array. The default is 0.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Sets how much a [`Batch`](crate::Batch) holds in memory. The default is 256 MiB.
    pub fn batch_bytes(self, batch_bytes: usize) -> Self {
        Self { batch_bytes, ..self }
    }

    /// Whether chunks that hold only the fill value are stored. Off by default.
    pub fn write_empty_chunks(self, write_empty_chunks: bool) -> Self {
        Self { write_empty_chunks, ..self }
    }

    /// Whether a chunk that is not stored reads as the fill value, the default, or is an error.
    pub fn read_missing_chunks(self, read_missing_chunks: bool) -> Self {
        Self { read_missing_chunks, ..self }
    }

    /// Whether a group takes its members from its consolidated metadata, if it has any. On by default.
    ///
    /// Other libraries leave that copy out of date. With `false`, it is used only where the store cannot be
    /// listed. Changes made here keep it up to date either way.
    pub fn use_consolidated(self, use_consolidated: bool) -> Self {
        Self { use_consolidated, ..self }
    }

    /// Passes a setting, such as an endpoint or a credential, to the store that a URL names.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let key = key.into();
        self.storage_options.0.retain(|(known, _)| *known != key);
        self.storage_options.0.push((key, value.into()));
        self
    }

    /// Has `factory` make the byte codec called `name`, from its configuration in the metadata.
    pub fn codec(
        self,
        name: impl Into<String>,
        factory: impl Fn(&Attributes) -> zarr_codecs::Result<Arc<dyn ByteCodec>> + Send + Sync + 'static,
    ) -> Self {
        Self { registry: self.registry.with(name, factory), ..self }
    }
}

/// Settings of the store. Their values may be secrets, so only the keys are printed.
#[derive(Clone, Default)]
#[doc(hidden)]
pub struct StorageOptions(pub Vec<(String, String)>);

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|(key, _)| key)).finish()
    }
}
