#![doc = include_str!("../README.md")]
// Only sibling crates use these items.
#![allow(missing_docs, missing_debug_implementations)]

pub mod blocks;
pub mod chunks;
pub mod grid;
pub mod npy;
pub mod settle;
pub mod source;
