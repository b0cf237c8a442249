#![doc = include_str!("../README.md")]

#[cfg(feature = "zip")]
mod archive;
mod backoff;
#[doc(hidden)]
pub mod budget;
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
#[doc(hidden)]
pub mod platform;
#[doc(hidden)]
pub mod primitives;
mod process;
#[doc(hidden)]
pub mod protocol;
mod redact;
#[cfg(feature = "remote")]
mod remote;
mod shard;
mod shared_lru;
mod spare;
mod store;
mod traits;
#[cfg(feature = "testing")]
mod watched;

#[cfg(feature = "zip")]
pub use archive::ZipStore;
pub use backoff::Backoff;
pub use buffered::{Base, BufferedUpdate};
pub use cache::IndexCache;
pub use error::{Error, Result};
pub use file::FileStore;
pub use locate::open;
#[cfg(feature = "zip")]
pub use locate::write_zip;
#[doc(hidden)]
pub use locate::{find_archive, is_chain, is_in_archive, local_path, open_folder, open_folder_of};
pub use locks::{KeyGuard, KeyLocks};
pub use memory::MemoryStore;
pub use object::{Blob, Hint, Object, Version};
#[doc(hidden)]
pub use platform::flush;
#[doc(hidden)]
pub use process::PerProcess;
pub use redact::redact;
#[cfg(feature = "remote")]
#[doc(hidden)]
pub use remote::export_profiles_with;
pub use shard::Shard;
#[doc(hidden)]
pub use shared_lru::{Claim, SharedLru};
pub use store::{Store, Update};
pub use traits::Traits;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub use watched::{Operation, Watched};
