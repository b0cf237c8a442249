//! The store suite on every back end, and what is particular to each.

#[cfg(unix)]
mod file;
mod locate;
#[cfg(feature = "remote")]
mod mock;
#[cfg(unix)]
mod process;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "remote")]
mod servers;
mod shard;
mod suite;
mod support;
#[cfg(feature = "zip")]
mod zip;
