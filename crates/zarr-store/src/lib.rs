#![doc = include_str!("../README.md")]

#[cfg(feature = "zip")]
mod archive;
mod backoff;
mod buffered;
mod cache;
mod error;
mod file;
mod key;
mod locate;
mod locks;
mod memory;
mod object;
#[doc(hidden)]
pub mod patience;
mod process;
#[cfg(feature = "remote")]
mod remote;
mod shard;
mod spare;
mod store;
mod traits;
mod watched;

#[cfg(feature = "zip")]
pub use archive::{ZipStore, write_zip};
pub use backoff::Backoff;
pub use buffered::{Base, BufferedUpdate};
pub use cache::IndexCache;
pub use error::{Error, Result};
pub use file::FileStore;
#[doc(hidden)]
pub use locate::{local_path, open_folder_of};
pub use locate::{open, redact};
pub use locks::{KeyGuard, KeyLocks};
pub use memory::MemoryStore;
pub use object::{Blob, Hint, Object, Version};
#[doc(hidden)]
pub use process::PerProcess;
pub use shard::Shard;
pub use store::{Store, Update};
pub use traits::Traits;
#[doc(hidden)]
pub use watched::{Operation, Watched};
