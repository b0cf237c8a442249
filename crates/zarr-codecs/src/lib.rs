#![doc = include_str!("../README.md")]

mod buffer;
mod codec;
mod compile;
mod data_type;
mod entropy;
mod error;
mod extensions;
mod fill;
mod heap;
mod narrow;
mod native;
mod pipeline;
mod real;
mod scratch;
mod settings;
mod shard;
mod steps;
mod zstd_frames;

pub use codec::{ByteCodec, Codec, Filter, StoredType};
pub use data_type::{DataType, Endian, Field, TimeUnit};
pub use error::{Error, Result};
pub use fill::{fill, is_fill};
pub use heap::Heap;
pub use narrow::NarrowType;
#[doc(hidden)]
pub use native::simd::vectorised;
pub use pipeline::Pipeline;
pub use real::{OutOfRange, Rounding};
pub use scratch::Scratch;
pub use settings::{
    BloscCompressor, BloscShuffle, CastValue, ChecksumKind, LzmaFilter, LzmaFormat, PaddingCount,
    PcodecDelta, PcodecMode, ReshapeAxis, ZfpMode,
};
pub use shard::ShardSpec;
pub use shard_index::IndexFormat;
