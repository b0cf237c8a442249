//! All of the crate's `unsafe` code, behind safe functions: C libraries and vector instructions.

pub(crate) mod deflate;
pub(crate) mod huffman;
pub(crate) mod lz4;
pub(crate) mod shuffle;
pub(crate) mod simd;
pub(crate) mod wide;
pub(crate) mod zstd;
