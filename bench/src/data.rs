//! The volumes that the benchmarks store.

use std::ops::Range;

use anyhow::{Result, ensure};
use zshard::{Array, ArrayBuilder, DataType, Selection, View, ViewMut};

/// Without a checksum, as zarr-python writes it.
pub const ZSTD: &str = "zstd:1:nochecksum";

pub type Region = [Range<u64>; 3];

/// How a volume of unsigned integers is stored.
#[derive(Clone, Copy)]
pub struct Layout {
    pub shape: [u64; 3],
    pub shard: [u64; 3],
    /// The edge of a cubic chunk.
    pub chunk: u64,
    /// Bytes an element: 1 or 2.
    pub item_size: usize,
    /// Whether chunks are compressed, with zstd at level 1.
    pub zstd: bool,
}

impl Layout {
    /// A microscope's stack: 512 MiB of `uint16` at its full shape of 256 x 1024 x 1024.
    pub fn noisy(shape: [u64; 3]) -> Self {
        Self { shape, shard: [256; 3], chunk: 32, item_size: 2, zstd: true }
    }

    /// Uncompressed `uint8`, so that the cost of each chunk shows.
    pub fn tiny(shape: [u64; 3], shard: [u64; 3], chunk: u64) -> Self {
        Self { shape, shard, chunk, item_size: 1, zstd: false }
    }

    pub fn builder(&self) -> ArrayBuilder {
        let data_type = if self.item_size == 1 { DataType::UInt8 } else { DataType::UInt16 };
        let compressor = if self.zstd { ZSTD } else { "none" };
        let builder = ArrayBuilder::new(&self.shape, data_type).chunks(&[self.chunk; 3]).shards(&self.shard);
        builder.compressor(compressor).overwrite(true)
    }

    pub fn whole(&self) -> Region {
        self.shape.map(|length| 0..length)
    }

    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<u64>() as usize * self.item_size
    }

    /// A smooth signal under four bits of noise, in C order. No element is the fill value.
    pub fn values(&self) -> Vec<u8> {
        let mut values = vec![0; self.bytes()];
        let mut noise = fastrand::Rng::with_seed(0);
        let [_, height, width] = self.shape.map(|length| length as usize);
        let wave: Vec<_> = (0..width).map(|x| 100.0 + 40.0 * (x as f32 / 70.0).cos()).collect();
        for (n, row) in values.chunks_exact_mut(width * self.item_size).enumerate() {
            let level = 40.0 * ((n % height) as f32 / 50.0).sin() + (n / height % 32) as f32;
            for (element, wave) in row.chunks_exact_mut(self.item_size).zip(&wave) {
                element[0] = (wave + level) as u8 + noise.u8(..16);
            }
        }
        values
    }
}

/// Elements in C order, in whichever form an engine gives them without a copy.
pub enum Values {
    Bytes(Vec<u8>),
    Words(Vec<u16>),
}

impl Values {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Words(words) => bytemuck::cast_slice(words),
        }
    }
}

pub fn read(array: &Array, region: &Region) -> Result<Values> {
    Ok(match array.data_type().size() {
        1 => Values::Bytes(array.read(region.clone())?.into_raw_vec_and_offset().0),
        _ => Values::Words(array.read(region.clone())?.into_raw_vec_and_offset().0),
    })
}

pub fn write(array: &Array, region: &Region, values: &[u8]) -> Result<()> {
    let view = View::new(values, array.data_type().size(), &shape_of(region))?;
    Ok(array.write_from(&[(Selection::from(region.clone()), view)])?)
}

pub fn read_into(array: &Array, region: &Region, buffer: &mut [u8]) -> Result<()> {
    let view = ViewMut::new(buffer, array.data_type().size(), &shape_of(region))?;
    Ok(array.read_into(&mut [(Selection::from(region.clone()), view)])?)
}

pub fn check(found: &[u8], expected: &[u8]) -> Result<()> {
    ensure!(found == expected, "the array holds wrong values");
    Ok(())
}

fn shape_of(region: &Region) -> [usize; 3] {
    region.each_ref().map(|range| (range.end - range.start) as usize)
}
