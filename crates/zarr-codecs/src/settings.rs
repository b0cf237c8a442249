//! The settings of codecs, where they are more than a number.

use crate::{DataType, OutOfRange, Rounding};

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

/// The function of a [`Codec::Checksum`](crate::Codec::Checksum).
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

/// The container of a [`Codec::Lzma`](crate::Codec::Lzma).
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

/// The delta encoding of a [`Codec::Pcodec`](crate::Codec::Pcodec).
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

/// What a [`Codec::Zfp`](crate::Codec::Zfp) holds fixed.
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
    /// ZFP's own four parameters, which only [`Codec::BareZfp`](crate::Codec::BareZfp) can state.
    Expert {
        /// The fewest bits of a block.
        min_bits: u32,
        /// The most bits of a block.
        max_bits: u32,
        /// The most bit planes.
        max_precision: u32,
        /// The lowest bit plane.
        min_exponent: i32,
    },
}

/// The settings of [`Filter::CastValue`](crate::Filter::CastValue). The same rules apply in both directions.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CastValue {
    /// The type that is stored.
    pub data_type: DataType,
    /// For a value between two of the target's.
    pub rounding: Rounding,
    /// For a value beyond all of the target's.
    pub out_of_range: OutOfRange,
    /// Pairs of an element and what it is stored as, in native byte order. They come before the rules.
    pub encode_map: Vec<[Vec<u8>; 2]>,
    /// Pairs of a stored element and what it is read as.
    pub decode_map: Vec<[Vec<u8>; 2]>,
}

impl CastValue {
    /// Rounds to the nearest, and refuses what is out of range.
    pub fn new(data_type: DataType) -> Self {
        Self {
            data_type,
            rounding: Rounding::default(),
            out_of_range: OutOfRange::default(),
            encode_map: Vec::new(),
            decode_map: Vec::new(),
        }
    }
}

/// Where a [`Codec::PackBits`](crate::Codec::PackBits) says how many bits pad its last byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum PaddingCount {
    /// Nowhere.
    #[default]
    None,
    /// In a byte before the others.
    FirstByte,
    /// In a byte after the others.
    LastByte,
}

/// The length of one axis after a [`Codec::Reshape`](crate::Codec::Reshape).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReshapeAxis {
    /// This length.
    Length(usize),
    /// The product of the lengths of these axes.
    Merged(Vec<usize>),
    /// Whatever keeps the number of elements.
    Rest,
}
