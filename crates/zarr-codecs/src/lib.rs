#![doc = include_str!("../README.md")]

mod buffer;
mod codec;
mod compile;
mod data_type;
mod entropy;
mod error;
mod fill;
mod heap;
mod native;
mod pipeline;
mod scratch;
mod shard;
mod steps;
mod zstd_frames;

pub use codec::{
    BloscCompressor, BloscShuffle, ByteCodec, ChecksumKind, Codec, Filter, LzmaFilter, LzmaFormat,
    PcodecDelta, PcodecMode, StoredType, ZfpMode,
};
pub use data_type::{DataType, Endian, Field, TimeUnit};
pub use error::{Error, Result};
pub use fill::{fill, is_fill};
pub use heap::Heap;
pub use pipeline::Pipeline;
pub use scratch::Scratch;
pub use shard::ShardSpec;
pub use shard_index::IndexFormat;
