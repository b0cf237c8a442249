//! Zarr codecs and a compiled, allocation-free pipeline.

mod codec;
mod data_type;
mod error;

pub use codec::{
    BloscCompressor, BloscShuffle, ByteCodec, ChecksumKind, Codec, Filter, LzmaFilter, LzmaFormat, PcodecDelta,
    StoredType, ZfpMode,
};
pub use data_type::{DataType, Endian, Field, TimeUnit};
pub use error::{Error, Result};
pub use shard_index::IndexFormat;
