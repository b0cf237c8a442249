//! What conversion and inspection share: whole arrays, taken in blocks that fit in memory.

pub(crate) mod blocks;
pub(crate) mod chunks;
pub(crate) mod grid;
pub(crate) mod npy;
pub(crate) mod settle;
pub(crate) mod source;
