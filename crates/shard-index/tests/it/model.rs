//! Shards made the plain way, from the specification.

use proptest::prelude::*;
use shard_index::IndexFormat;

/// The chunk of each slot.
pub(crate) type Chunks = Vec<Option<Vec<u8>>>;

pub(crate) const EMPTY: (u64, u64) = (u64::MAX, u64::MAX);

pub(crate) fn formats() -> impl Strategy<Value = IndexFormat> {
    any::<[bool; 3]>().prop_map(|[at_start, big_endian, checksum]| {
        IndexFormat::default()
            .with_index_at_start(at_start)
            .with_big_endian(big_endian)
            .with_checksum(checksum)
    })
}

/// A shard of `data` and an index of these offsets and lengths.
pub(crate) fn assemble(format: IndexFormat, entries: &[(u64, u64)], data: &[u8]) -> Vec<u8> {
    let word = if format.big_endian() { u64::to_be_bytes } else { u64::to_le_bytes };
    let mut index: Vec<u8> =
        entries.iter().flat_map(|&(offset, length)| [offset, length]).flat_map(word).collect();
    if format.checksum() {
        index.extend(crc32c::crc32c(&index).to_le_bytes());
    }
    if format.index_at_start() { [&index, data].concat() } else { [data, &index].concat() }
}

/// A shard with its chunks in the order of `slots`, each followed by its number of dead bytes.
pub(crate) fn lay_out(
    format: IndexFormat,
    chunks: &Chunks,
    slots: impl Iterator<Item = (usize, usize)>,
) -> Vec<u8> {
    let mut entries = vec![EMPTY; chunks.len()];
    let start = if format.index_at_start() { assemble(format, &entries, &[]).len() } else { 0 };
    let mut data = Vec::new();
    for (slot, gap) in slots {
        if let Some(chunk) = &chunks[slot] {
            entries[slot] = ((start + data.len()) as u64, chunk.len() as u64);
            data.extend(chunk);
        }
        data.extend(vec![0xDD; gap]);
    }
    assemble(format, &entries, &data)
}

pub(crate) fn morton_slots(grid: &[usize]) -> Vec<usize> {
    morton::table(grid).unwrap().slots().iter().map(|&slot| slot as usize).collect()
}

pub(crate) fn compact(format: IndexFormat, grid: &[usize], chunks: &Chunks) -> Vec<u8> {
    lay_out(format, chunks, morton_slots(grid).into_iter().map(|slot| (slot, 0)))
}

/// A valid shard in any order, with or without gaps.
#[derive(Debug, Clone)]
pub(crate) struct Sample {
    pub(crate) format: IndexFormat,
    pub(crate) grid: Vec<usize>,
    pub(crate) chunks: Chunks,
    pub(crate) shard: Vec<u8>,
}

pub(crate) fn chunks() -> impl Strategy<Value = Option<Vec<u8>>> {
    prop::option::weighted(0.7, prop::collection::vec(any::<u8>(), 1..5))
}

pub(crate) fn samples() -> impl Strategy<Value = Sample> {
    (formats(), prop::collection::vec(1..5usize, 0..4)).prop_flat_map(|(format, grid)| {
        let order = Just(morton_slots(&grid));
        let len = order.0.len();
        let order = prop_oneof![order.clone(), order.prop_shuffle()];
        let gaps = prop_oneof![Just(vec![0; len]), prop::collection::vec(0..2usize, len)];
        (prop::collection::vec(chunks(), len), order, gaps).prop_map(move |(chunks, order, gaps)| {
            let shard = lay_out(format, &chunks, order.into_iter().zip(gaps));
            Sample { format, grid: grid.clone(), chunks, shard }
        })
    })
}
