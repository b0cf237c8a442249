//! Levels of compression. Decoding needs none, so one that is out of range must not keep an array from opening.

use zarr_codecs::Codec;

use crate::error::Result;
use crate::json::Json;

/// netCDF keeps every setting unsigned, so that a negative level is written as one near 2³².
pub(super) fn read(json: &Json) -> Result<i32> {
    let level: i128 = json.integer()?;
    Ok(u32::try_from(level).map_or(level.clamp(i32::MIN.into(), i32::MAX.into()) as i32, u32::cast_signed))
}

/// Gives each compressor the nearest level that it has.
pub(crate) fn clamp_levels(codecs: &mut [Codec]) {
    const LZMA_EXTREME: u32 = 1 << 31;
    for codec in codecs {
        match codec {
            Codec::Sharding { codecs, .. } | Codec::Reshape { codecs, .. } => clamp_levels(codecs),
            Codec::Zstd { level, .. } => *level = (*level).clamp(-(1 << 17), 22),
            Codec::Gzip { level } | Codec::Zlib { level } => *level = (*level).clamp(-1, 9),
            Codec::Blosc { level, .. } => *level = (*level).clamp(0, 9),
            Codec::Bz2 { level } => *level = (*level).clamp(1, 9),
            Codec::Pcodec { level, .. } => *level = (*level).min(12),
            Codec::Lzma { preset: Some(preset), .. } => {
                *preset = *preset & LZMA_EXTREME | (*preset & !LZMA_EXTREME).min(9);
            }
            _ => {}
        }
    }
}
