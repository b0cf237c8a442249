//! Plain descriptions of codecs. They are checked when a pipeline is compiled from them.

use std::fmt;
use std::sync::Arc;

use shard_index::IndexFormat;

use crate::{DataType, Endian, Result};

/// One step from a chunk's elements to its stored bytes.
///
/// A chain has the shape of Zarr v3's: array codecs, one serializer, then byte codecs.
///
/// | Kind | Codecs |
/// |---|---|
/// | Array | `Transpose`, `Filter` |
/// | Serializer | `Bytes`, `RecordBytes`, `VlenUtf8`, `VlenBytes`, `Sharding`, `Pcodec`, `Zfp` |
/// | Byte | all others, and also `Filter`, `Pcodec` and `Zfp` |
///
/// A Zarr v2 array is `Transpose` (for order F), `Bytes` or a `Vlen*`, its filters in order, then its
/// compressor. After the serializer, a `Filter` reads the bytes as its own types say, as numcodecs does.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Codec {
    /// Axis `i` of the result is axis `order[i]` of the input.
    Transpose(Vec<usize>),
    /// Elements in C order. The byte order is ignored for types that have none.
    Bytes(Endian),
    /// Records whose fields differ in byte order: one entry for each field that is not itself a
    /// record, depth first, single-byte fields included.
    RecordBytes(Vec<Endian>),
    /// A count, then each string's length and UTF-8 bytes.
    VlenUtf8,
    /// A count, then each element's length and bytes.
    VlenBytes,
    /// `sharding_indexed`: inner chunks and an index of them.
    Sharding {
        /// The shape of an inner chunk, in the axes that this codec receives.
        chunk_shape: Vec<usize>,
        /// The chain of one inner chunk.
        codecs: Vec<Codec>,
        /// Where the index lies and how it is encoded.
        index: IndexFormat,
    },
    /// Zstandard.
    Zstd {
        /// Up to 22; 0 is the default, 3; negative levels are faster.
        level: i32,
        /// Whether frames end in a checksum of their content.
        checksum: bool,
    },
    /// Deflate in gzip framing.
    Gzip {
        /// 0 to 9; -1 is the default, 6.
        level: i32,
    },
    /// Deflate in zlib framing.
    Zlib {
        /// 0 to 9; -1 is the default, 6.
        level: i32,
    },
    /// Blosc 1.
    Blosc {
        /// The compressor inside the frame.
        compressor: BloscCompressor,
        /// 0 to 9.
        level: i32,
        /// How bytes are rearranged first.
        shuffle: BloscShuffle,
        /// The width that shuffling assumes; `None` is the size of the elements that arrive.
        type_size: Option<usize>,
        /// The size of a block; 0 lets blosc choose.
        block_size: usize,
    },
    /// A little-endian CRC32C after the bytes.
    Crc32c,
    /// One of numcodecs' 32-bit checksums.
    Checksum {
        /// The function.
        kind: ChecksumKind,
        /// Whether it precedes the bytes: numcodecs' default for CRC32 and Adler-32 only.
        at_start: bool,
    },
    /// The decoded length, then one LZ4 block.
    Lz4 {
        /// 1 compresses best; higher is faster.
        acceleration: i32,
    },
    /// bzip2.
    Bz2 {
        /// 1 to 9.
        level: i32,
    },
    /// LZMA, with the arguments of Python's `lzma` module.
    Lzma {
        /// The container.
        format: LzmaFormat,
        /// The check of an xz container: -1 (the default, CRC64), 0 none, 1 CRC32, 4 CRC64, 10 SHA-256.
        check: i32,
        /// 0 to 9, with bit 31 for "extreme"; `None` is 6.
        preset: Option<u32>,
        /// A filter chain to use in place of the preset, or empty.
        filters: Vec<LzmaFilter>,
    },
    /// Groups the first bytes of all elements, then the second bytes, and so on.
    Shuffle {
        /// The bytes of an element.
        element_size: usize,
    },
    /// A numcodecs filter on numbers.
    Filter(Filter),
    /// Pcodec, lossless compression of numbers.
    Pcodec {
        /// 0 to 12.
        level: usize,
        /// `mode_spec`.
        mode: PcodecMode,
        /// `delta_spec` and `delta_encoding_order`.
        delta: PcodecDelta,
        /// `equal_pages_up_to`: the most numbers in a page.
        page_len: usize,
    },
    /// ZFP with a full header, as `zfpy` writes it.
    Zfp(ZfpMode),
    /// A byte codec from another crate.
    Custom(Arc<dyn ByteCodec>),
}

/// A type as a filter's configuration spells it, such as `<f4`.
pub type StoredType = (DataType, Endian);

/// A filter of numcodecs that maps numbers to numbers.
///
/// Before the serializer, it changes the type that the serializer sees, and byte orders play no part.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Filter {
    /// The first element, then each one's difference from the one before.
    Delta {
        /// `dtype`.
        decoded: StoredType,
        /// `astype`, which defaults to `dtype`.
        encoded: StoredType,
    },
    /// `round((x - offset) * scale)`.
    FixedScaleOffset {
        /// Subtracted first.
        offset: f64,
        /// Multiplied second.
        scale: f64,
        /// `dtype`.
        decoded: StoredType,
        /// `astype`, which defaults to `dtype`.
        encoded: StoredType,
    },
    /// Rounds floats to the power of two that keeps `digits` decimal places.
    Quantize {
        /// The decimal places to keep.
        digits: i32,
        /// `dtype`.
        decoded: StoredType,
        /// `astype`, which defaults to `dtype`.
        encoded: StoredType,
    },
    /// Rounds the mantissa of floats, ties to even.
    BitRound {
        /// The mantissa bits to keep.
        keep_bits: u32,
    },
    /// Converts as NumPy's `astype` does.
    AsType {
        /// `decode_dtype`.
        decoded: StoredType,
        /// `encode_dtype`.
        encoded: StoredType,
    },
}

/// The compressor inside a blosc frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BloscCompressor {
    /// `blosclz`.
    BloscLz,
    /// `lz4`.
    Lz4,
    /// `lz4hc`.
    Lz4Hc,
    /// `snappy`.
    Snappy,
    /// `zlib`.
    Zlib,
    /// `zstd`.
    Zstd,
}

impl BloscCompressor {
    /// The compressor's `cname`.
    pub fn name(self) -> &'static str {
        match self {
            Self::BloscLz => "blosclz",
            Self::Lz4 => "lz4",
            Self::Lz4Hc => "lz4hc",
            Self::Snappy => "snappy",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
        }
    }

    /// The inverse of [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        let all = [Self::BloscLz, Self::Lz4, Self::Lz4Hc, Self::Snappy, Self::Zlib, Self::Zstd];
        all.into_iter().find(|compressor| compressor.name() == name)
    }
}

/// How blosc rearranges a block before compressing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BloscShuffle {
    /// Not at all.
    None,
    /// By bytes.
    Byte,
    /// By bits.
    Bit,
    /// By bits for one-byte elements, else by bytes: Zarr v2's `-1`.
    Auto,
}

/// The function of a [`Codec::Checksum`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChecksumKind {
    /// The CRC of zlib.
    Crc32,
    /// The Castagnoli CRC.
    Crc32c,
    /// Adler-32.
    Adler32,
    /// HDF5's Fletcher-32.
    Fletcher32,
}

/// The container of a [`Codec::Lzma`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LzmaFormat {
    /// `.xz`: Python's format 1.
    Xz,
    /// `.lzma`: Python's format 2.
    Alone,
    /// None, so the filters must be given: Python's format 3.
    Raw,
}

/// A filter of Python's `lzma` module: its `id`, and its other keys (`preset`, `dict_size`, `dist`, ...).
pub type LzmaFilter = (u64, Vec<(String, u32)>);

/// How pcodec splits numbers into parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PcodecMode {
    /// `"auto"`: in whichever way suits them.
    Auto,
    /// `"classic"`: not at all.
    Classic,
}

/// The delta encoding of a [`Codec::Pcodec`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PcodecDelta {
    /// `"auto"` without an order.
    Auto,
    /// `"none"`.
    None,
    /// `"try_consecutive"`, or `"auto"` with a `delta_encoding_order`.
    Consecutive(usize),
    /// `"try_lookback"`.
    Lookback,
}

/// What a [`Codec::Zfp`] holds fixed.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum ZfpMode {
    /// Bits a value: mode 2.
    Rate(f64),
    /// Bit planes: mode 3.
    Precision(u32),
    /// The largest absolute error: mode 4.
    Accuracy(f64),
    /// Lossless: mode 5, or a mode whose parameter is negative.
    Reversible,
}

/// A bytes-to-bytes codec defined outside this crate. Many threads call it at once.
pub trait ByteCodec: fmt::Debug + Send + Sync {
    /// The codec's name in metadata.
    fn name(&self) -> &str;

    /// The codec's configuration in metadata, as the text of a JSON object.
    fn configuration(&self) -> String {
        "{}".to_owned()
    }

    /// Appends the encoded form of `decoded` to `out`, leaving what is there alone.
    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>) -> Result<()>;

    /// Appends the decoded form of `encoded` to `out`, which is empty.
    ///
    /// A valid chunk gives at most `limit` bytes: return [`Error::Corrupt`](crate::Error::Corrupt)
    /// rather than produce more.
    fn decode(&self, encoded: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()>;

    /// The most bytes that `decoded_len` bytes can encode to, if that is known.
    fn max_encoded_len(&self, decoded_len: u64) -> Option<u64> {
        let _ = decoded_len;
        None
    }
}

/// Two codecs are equal when metadata would describe them alike.
impl PartialEq for dyn ByteCodec {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && self.configuration() == other.configuration()
    }
}
