//! What packing and recoding are given.

use zshard_engine::{Monitor, Result};
use zshard_source::chunks::Chunks;

use super::rounding::Rounding;

/// A part, opened.
pub(super) struct Work<'a> {
    pub(super) from: &'a Chunks,
    pub(super) to: &'a Chunks,
    pub(super) rounding: Option<&'a Rounding>,
    pub(super) memory: u64,
    pub(super) monitor: Option<&'a Monitor>,
    /// To call between reading and writing. It fails if what was read may have been cleaned up,
    /// as happens to a worker that was given up for dead and then goes on.
    pub(super) check: &'a dyn Fn() -> Result<()>,
}
