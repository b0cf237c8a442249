//! Settling the compressor `auto` for one array, from a few pieces of its source.

use std::borrow::Cow;
use std::ops::Range;

use ndslice::{Selection, ViewMut};
use zarr_meta::ArrayMetadata;
use zshard_engine::Result;
use zshard_engine::call::Access;
use zshard_engine::create::auto::{Sampler, is_auto};
use zshard_engine::read::{self, ChunkCache};
use zshard_source::chunks::{Cells, Chunks};
use zshard_source::grid;

use super::options::ConvertOptions;

/// The stored cells that pieces are taken from.
const MAX_CELLS: u64 = 64;
/// A piece may take so much of the source to be decoded.
const MAX_DECODED_BYTES: u64 = 64 << 20;

/// `options` with the compressor that suits `source`, if they leave it open. `target` describes the new array.
pub(super) fn settled<'a>(
    options: &'a ConvertOptions,
    source: &Chunks,
    cells: &Cells,
    target: impl FnOnce() -> Result<ArrayMetadata>,
) -> Result<Cow<'a, ConvertOptions>> {
    if !options.compressor.as_deref().is_some_and(is_auto) {
        return Ok(Cow::Borrowed(options));
    }
    let (target, layout, whole) = (target()?, &source.layout, source.whole());
    let Some(mut sampler) = Sampler::new(&target)?.filter(|_| !cells.is_empty()) else {
        return Ok(Cow::Borrowed(options));
    };
    let first: Vec<_> = sampler.piece.iter().zip(&whole).map(|(&edge, side)| 0..edge.min(side.end)).collect();
    let crossed = grid::volume(&grid::cells(&layout.chunks, &first));
    // A new chunk that cuts across the old ones could need the whole source, so an old one stands in for it.
    if crossed.saturating_mul(layout.chunk_bytes as u64) > MAX_DECODED_BYTES && crossed > 1 {
        let old = grid::cell_region(&layout.chunks, &vec![0; whole.len()], &whole);
        sampler.piece = old.iter().map(|side| side.end).collect();
    }

    let among = match cells {
        Cells::All(_) => vec![whole.to_vec()],
        Cells::Listed(listed) => {
            let spread = listed.iter().step_by(cells.len().div_ceil(MAX_CELLS) as usize);
            spread.map(|cell| grid::cell_region(&layout.shards, cell, &whole).to_vec()).collect()
        }
    };
    let call = source.call_within(options.memory.unwrap_or(u64::MAX), 0, None, Access::Read);
    let read = |region: &[Range<u64>], piece: ViewMut<'_>| {
        read::read(&call, &ChunkCache::new(0), &mut [(Selection::from(region), piece)])
    };
    Ok(Cow::Owned(options.clone().compressor(sampler.choose(&among, read)?)))
}
