//! What a reader of another format must be able to do for one array.

use std::ops::Range;

use zarr_store::{Error, Result};

use super::frame::Frame;
use crate::grid::Region;

/// An array in one file or object. Any thread may read it.
pub trait Values: Send + Sync {
    fn shape(&self) -> &[u64];

    /// Puts `region`, in this machine's byte order, at the start of each axis of `frame`.
    /// What lies beyond that in the frame may be overwritten too.
    fn read(&self, region: &[Range<u64>], frame: Frame<'_>) -> Result<()>;

    /// As [`read`](Self::read), in C order, for strings and bytes of any length.
    fn read_variable(&self, _region: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        Err(Error::Invalid("the elements have a fixed size".to_owned()))
    }

    /// Boxes outside which every element is `fill`, if those are known and leave much out.
    fn occupied(&self, _fill: &[u8]) -> Option<Vec<Region>> {
        None
    }
}
