//! The compressor `auto`: adaptive blosc, unless the default chain is clearly smaller.
//!
//! A choice is the text of a compressor. It follows from the metadata and the values alone, never from a clock, the
//! processor or the number of threads.

use std::ops::Range;

use ndslice::ViewMut;
use zarr_codecs::{BloscShuffle, Codec, DataType, Endian, Pipeline, Scratch, is_fill};
use zarr_meta::{ArrayMetadata, Format};

use crate::Result;
use crate::create::invalid;
use crate::create::trial::chunk_pipeline;

const PLANES: &str = "auto:shuffle";
const FLAT: &str = "auto:noshuffle";
const DEFAULT: &str = "zstd";

/// In a smaller chunk, blosc's framing counts, and its planes are too short to probe.
const MIN_CHUNK_BYTES: u64 = 8 << 10;
/// Planes that are at most so many times the size of the default are taken without a look at anything else.
const NO_LOSS: f64 = 1.05;
/// Where a sample's ratio is this close to the limit, a larger one decides.
const DOUBT: f64 = 0.05;
const LARGER: usize = 4;
/// The default chain is several times slower than the others, so a sample is this small a part of the array ...
const SAMPLE_SHARE: u64 = 256;
/// ... but within these sizes.
const SAMPLE_BYTES: Range<u64> = 600 << 10..8 << 20;
/// Twice as far as the default chain looks back. Of a larger chunk, only the start is taken.
const PIECE_BYTES: u64 = 4 << 20;
/// The most chunks that are looked at. Those of the fill value are not stored, so they say nothing.
const MAX_PIECES: u64 = 64;

/// Whether `text` asks for a choice.
pub fn is_auto(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("auto")
}

/// Whether planes of bytes are likely to pay, as far as that can be told without any values.
pub(super) fn suits(data_type: &DataType, chunk_elements: u64) -> bool {
    use DataType::*;
    let is_number = matches!(
        data_type,
        Bool | Int8
            | Int16
            | Int32
            | Int64
            | UInt8
            | UInt16
            | UInt32
            | UInt64
            | Float16
            | BFloat16
            | Float32
            | Float64
            | Complex64
            | Complex128
            | DateTime { .. }
            | TimeDelta { .. }
    );
    is_number && chunk_elements.saturating_mul(data_type.size() as u64) >= MIN_CHUNK_BYTES
}

/// Other readers of Zarr v2 know no checksum after a compressor.
pub(super) fn chain(shuffle: BloscShuffle, format: Format) -> Vec<Codec> {
    let checksum = format.has_zstd_checksum().then_some(Codec::Crc32c);
    [Codec::adaptive_blosc(shuffle)].into_iter().chain(checksum).collect()
}

/// What counts most where the default chain is the smaller one. It takes about five times as long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// At most a tenth more bytes, as far as a sample can tell, which is to about a percent.
    Size,
    /// At most a fifth more: for imports and images, where the default chain would take most of the job's time.
    Speed,
}

impl Aim {
    fn limit(self) -> f64 {
        match self {
            Self::Size => 1.11,
            Self::Speed => 1.2,
        }
    }
}

/// A way to choose the compressor of an array from some of its values.
#[derive(Debug)]
pub struct Sampler<'a> {
    metadata: &'a ArrayMetadata,
    /// The pieces that are tried are cells of a grid of this shape. It starts as that of a chunk.
    pub piece: Vec<u64>,
    /// It starts as [`Aim::Size`].
    pub aim: Aim,
}

impl<'a> Sampler<'a> {
    /// `None` if no values could change what `auto` gives the array that `metadata` describes.
    pub fn new(metadata: &'a ArrayMetadata) -> Result<Option<Self>> {
        let piece: Vec<_> =
            chunk_pipeline(metadata).map_err(invalid)?.1.iter().map(|&len| len as u64).collect();
        Ok(suits(metadata.data_type(), piece.iter().product()).then_some(Self {
            metadata,
            piece,
            aim: Aim::Size,
        }))
    }

    /// The compressor for the values that lie in the regions `among`. `read` fills a view with one region of them.
    pub fn choose<E: From<crate::Error>>(
        mut self,
        among: &[Vec<Range<u64>>],
        read: impl FnMut(&[Range<u64>], ViewMut<'_>) -> Result<(), E>,
    ) -> Result<&'static str, E> {
        let most = PIECE_BYTES / self.metadata.data_type().size() as u64;
        for axis in 0..self.piece.len() {
            let inner = self.piece[axis + 1..].iter().product::<u64>();
            self.piece[axis] = self.piece[axis].min(most / inner).max(1);
        }
        let mut trials = Trials::new(self.metadata);
        self.take(among, read, &mut trials)?;
        Ok(trials.best(self.aim).map_err(invalid)?)
    }

    /// Tries pieces as they would reach the compressor, padded at the edges.
    fn take<E: From<crate::Error>>(
        &self,
        among: &[Vec<Range<u64>>],
        mut read: impl FnMut(&[Range<u64>], ViewMut<'_>) -> Result<(), E>,
        trials: &mut Trials<'_>,
    ) -> Result<(), E> {
        let (fill, count) = (self.metadata.fill_bytes(), self.piece.iter().product::<u64>() as usize);
        let array_bytes =
            self.metadata.shape().iter().fold(fill.len() as u64, |n, &len| n.saturating_mul(len));
        let enough = (array_bytes / SAMPLE_SHARE).clamp(SAMPLE_BYTES.start, SAMPLE_BYTES.end) as usize;
        let stride =
            |axis: usize| (self.piece[axis + 1..].iter().product::<u64>() * fill.len() as u64) as isize;
        let strides: Vec<_> = (0..self.piece.len()).map(stride).collect();

        let mut seen = Vec::new();
        for region in (0..MAX_PIECES).filter_map(|number| self.place(among, number)) {
            if seen.contains(&region) {
                continue;
            }
            let shape: Vec<_> = region.iter().map(|side| (side.end - side.start) as usize).collect();
            let mut piece = fill.repeat(count);
            let view = ViewMut::strided(&mut piece, fill.len(), 0, &shape, &strides);
            read(&region, view.map_err(crate::Error::from)?)?;
            seen.push(region);
            if !is_fill(&piece, fill) {
                trials.add(piece).map_err(invalid)?;
            }
            let is_in_doubt = (trials.planes / trials.default - self.aim.limit()).abs() < DOUBT;
            if trials.pieces.len() * count * fill.len() >= if is_in_doubt { LARGER * enough } else { enough }
            {
                break;
            }
        }
        Ok(())
    }

    /// The region of a piece. Along each axis, the first few of any count are spread evenly.
    fn place(&self, among: &[Vec<Range<u64>>], number: u64) -> Option<Vec<Range<u64>>> {
        // Fractions of 2^64: those of the golden ratio, and of the roots of 2, 3, 7 and 11.
        const STEPS: [u64; 5] = [
            0x9E37_79B9_7F4A_7C15,
            0x6A09_E667_F3BC_C908,
            0xBB67_AE85_84CA_A73B,
            0xA54F_F53A_5F1D_36F1,
            0x510E_527F_ADE6_82D1,
        ];
        let pick = |axis: usize, len: u64| {
            let fraction = STEPS[axis % STEPS.len()].wrapping_mul(number).wrapping_add(1 << 63);
            ((u128::from(fraction) * u128::from(len)) >> 64) as u64
        };
        let region = among.get(pick(self.piece.len(), among.len() as u64) as usize)?;
        let sides = region.iter().zip(&self.piece).enumerate().map(|(axis, (side, &edge))| {
            let start = (side.start + pick(axis, side.end - side.start)) / edge * edge;
            let end = among.iter().map(|region| region[axis].end).max()?;
            (!side.is_empty()).then(|| start..end.min(start + edge))
        });
        sides.collect()
    }
}

/// The pieces so far, and their stored bytes in the two chains that are always tried.
struct Trials<'a> {
    metadata: &'a ArrayMetadata,
    scratch: Scratch,
    pieces: Vec<Vec<u8>>,
    default: f64,
    planes: f64,
}

impl<'a> Trials<'a> {
    fn new(metadata: &'a ArrayMetadata) -> Self {
        Self { metadata, scratch: Scratch::default(), pieces: Vec::new(), default: 0.0, planes: 0.0 }
    }

    fn add(&mut self, piece: Vec<u8>) -> zarr_codecs::Result<()> {
        self.default += self.size(Codec::Zstd { level: super::DEFAULT_LEVEL, checksum: false }, &piece)?;
        self.planes += self.size(Codec::adaptive_blosc(BloscShuffle::Byte), &piece)?;
        self.pieces.push(piece);
        Ok(())
    }

    fn size(&mut self, compressor: Codec, piece: &[u8]) -> zarr_codecs::Result<f64> {
        let (data_type, codecs) = (self.metadata.data_type(), [Codec::Bytes(Endian::Little), compressor]);
        let (pipeline, mut out) =
            (Pipeline::new(&codecs, data_type, self.metadata.fill_bytes(), 1)?, Vec::new());
        pipeline.encode(&[piece.len() / data_type.size()], piece, &mut out, &mut self.scratch, None)?;
        Ok(out.len() as f64)
    }

    fn best(mut self, aim: Aim) -> zarr_codecs::Result<&'static str> {
        let mut fastest = (PLANES, self.planes);
        if self.planes > NO_LOSS * self.default && self.metadata.data_type().size() > 1 {
            let pieces = std::mem::take(&mut self.pieces);
            let sizes =
                pieces.iter().map(|piece| self.size(Codec::adaptive_blosc(BloscShuffle::None), piece));
            let flat = sizes.sum::<zarr_codecs::Result<f64>>()?;
            fastest = if flat < fastest.1 { (FLAT, flat) } else { fastest };
        }
        Ok(if fastest.1 > aim.limit() * self.default { DEFAULT } else { fastest.0 })
    }
}
