//! Chunks, codecs and a pipeline with its shape.

use zarr_codecs::{
    BloscCompressor, BloscShuffle, ChecksumKind, Codec, DataType, Endian, IndexFormat, LzmaFormat, Pipeline,
    Result, Scratch,
};

pub(crate) const LITTLE: Codec = Codec::Bytes(Endian::Little);
pub(crate) const BIG: Codec = Codec::Bytes(Endian::Big);
pub(crate) const ZSTD: Codec = Codec::Zstd { level: 0, checksum: false };
pub(crate) const GZIP: Codec = Codec::Gzip { level: 5 };
pub(crate) const BLOSC_COMPRESSORS: [BloscCompressor; 6] = {
    use BloscCompressor::*;
    [BloscLz, Lz4, Lz4Hc, Snappy, Zlib, Zstd]
};

pub(crate) fn blosc(compressor: BloscCompressor, shuffle: BloscShuffle) -> Codec {
    Codec::Blosc { compressor, level: 5, shuffle, type_size: None, block_size: 0 }
}

pub(crate) fn sharding(chunk_shape: &[usize], codecs: &[Codec]) -> Codec {
    Codec::Sharding {
        chunk_shape: chunk_shape.to_vec(),
        codecs: codecs.to_vec(),
        index: IndexFormat::default(),
    }
}

/// The compressors that every build has.
pub(crate) fn core_compressors() -> Vec<Codec> {
    let mut codecs = vec![ZSTD, GZIP, Codec::Zlib { level: 1 }, Codec::Lz4 { acceleration: 1 }];
    for compressor in BLOSC_COMPRESSORS {
        codecs.extend(
            [BloscShuffle::None, BloscShuffle::Byte, BloscShuffle::Bit].map(|s| blosc(compressor, s)),
        );
    }
    codecs
}

/// Every compressor of bytes in this build.
pub(crate) fn compressors() -> Vec<Codec> {
    let mut codecs = core_compressors();
    if cfg!(feature = "bz2") {
        codecs.push(Codec::Bz2 { level: 1 });
    }
    if cfg!(feature = "lzma") {
        let lzma = |format| Codec::Lzma { format, check: -1, preset: Some(0), filters: vec![] };
        codecs.extend([LzmaFormat::Xz, LzmaFormat::Alone].map(lzma));
    }
    codecs
}

pub(crate) fn checksums() -> Vec<Codec> {
    use ChecksumKind::*;
    let both = |kind| [false, true].map(|at_start| Codec::Checksum { kind, at_start });
    [Crc32, Crc32c, Adler32, Fletcher32].into_iter().flat_map(both).chain([Codec::Crc32c]).collect()
}

pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut state = 0x2545_F491_4F6C_DD1Du64;
    let next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as u8
    };
    std::iter::repeat_with(next).take(len).collect()
}

/// Slowly rising `u16` values, which compress.
pub(crate) fn ramp(len: usize) -> Vec<u8> {
    (0..).flat_map(|i: u32| ((i / 5 + 1) as u16).to_ne_bytes()).take(len).collect()
}

pub(crate) fn hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

/// A pipeline with a fill value of zero, for chunks of one shape.
pub(crate) struct Chunks {
    pub(crate) pipeline: Pipeline,
    shape: Vec<usize>,
    len: usize,
}

impl Chunks {
    pub(crate) fn new(codecs: &[Codec], data_type: DataType, shape: &[usize]) -> Self {
        let pipeline = Pipeline::new(codecs, &data_type, &vec![0; data_type.size()], shape.len()).unwrap();
        pipeline.check_shape(shape).unwrap();
        Self { pipeline, shape: shape.to_vec(), len: shape.iter().product::<usize>() * data_type.size() }
    }

    /// `len` bytes through byte codecs.
    pub(crate) fn bytes(codecs: &[Codec], len: usize) -> Self {
        Self::new(&[&[LITTLE], codecs].concat(), DataType::UInt8, &[len])
    }

    pub(crate) fn encode(&self, chunk: &[u8]) -> Vec<u8> {
        let mut out = b"kept".to_vec();
        self.pipeline.encode(&self.shape, chunk, &mut out, &mut Scratch::default(), None).unwrap();
        out.strip_prefix(b"kept").expect("encoding only appends").to_vec()
    }

    pub(crate) fn decode(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let mut out = vec![0xAA; self.len];
        self.pipeline.decode(&self.shape, stored, &mut out, &mut Scratch::default(), None).map(|()| out)
    }

    /// Returns the stored bytes.
    #[track_caller]
    pub(crate) fn round_trip(&self, chunk: &[u8]) -> Vec<u8> {
        let stored = self.encode(chunk);
        assert!(
            stored.len() as u64 <= self.pipeline.max_encoded_len(&self.shape).unwrap(),
            "{:?}",
            self.pipeline
        );
        assert!(self.decode(&stored).unwrap() == chunk, "{:?}", self.pipeline);
        stored
    }
}
