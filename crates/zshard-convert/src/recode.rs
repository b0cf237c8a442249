//! Decoding blocks of one array and encoding them into another.

use std::sync::Mutex;

use ndslice::{Selection, View};

use super::work::Work;
use zshard_engine::Result;
use zshard_engine::call::Access;
use zshard_engine::schedule::lock;
use zshard_engine::write;
use zshard_source::chunks::{lengths, read_regions, touched};
use zshard_source::grid::{self, Block, Region};

/// The most boxes that are planned together.
const BOXES: usize = 4096;

/// What one thread rounds at a time.
const ROUNDED_BYTES: usize = 1 << 20;

pub(super) fn recode(work: &Work<'_>, blocks: &[Block]) -> Result<()> {
    let room = blocks.iter().map(|block| grid::volume(&block.region)).max().unwrap_or(0);
    let (mut pending, mut held, mut buffer) = (Vec::new(), 0, Vec::new());
    for block in blocks {
        // What is left of sparse blocks is gathered, so that their shards are written in parallel.
        let regions = regions(work, block)?;
        let volume: u64 = regions.iter().map(|region| grid::volume(region)).sum();
        if held + volume > room || pending.len() + regions.len() > BOXES {
            copy(work, &std::mem::take(&mut pending), &mut buffer)?;
            held = 0;
        }
        pending.extend(regions);
        held += volume;
    }
    copy(work, &pending, &mut buffer)
}

/// The boxes of `block` that hold anything but the target's fill value: all of it, or single chunks.
fn regions(work: &Work<'_>, block: &Block) -> Result<Vec<Region>> {
    let grid = &work.to.layout.chunks;
    let same_fill = work.from.metadata().fill_bytes() == work.to.metadata().fill_bytes();
    let chunks =
        if same_fill { touched(&work.from.call(work.monitor, Access::Read), block, grid)? } else { None };
    Ok(match chunks {
        Some(chunks) => chunks.iter().map(|chunk| grid::cell_region(grid, chunk, &block.region)).collect(),
        None => vec![block.region.clone()],
    })
}

fn copy(work: &Work<'_>, regions: &[Region], buffer: &mut Vec<u8>) -> Result<()> {
    let Work { from, to, memory, monitor, .. } = *work;
    if regions.is_empty() {
        return Ok(());
    }
    let heap = from.heap();
    let source = from.call_within(memory / 3, 0, monitor, Access::Read).with_heap(heap.as_ref())?;
    let length = read_regions(&source, regions, buffer)?.len();
    let values = &mut buffer[..length];
    if let Some(rounding) = work.rounding {
        let slices: Vec<_> = values.chunks_mut(ROUNDED_BYTES).map(Mutex::new).collect();
        source.workers.for_each(slices.len(), source.cost(ROUNDED_BYTES), |number| {
            rounding.apply(&mut lock(&slices[number]), from.metadata().data_type());
            Ok(())
        })?;
    }
    let mut values = &*values;
    drop(source);
    (work.check)()?;
    let (size, mut requests) = (to.layout.fill.len(), Vec::new());
    for region in regions {
        let own;
        (own, values) = values.split_at(grid::volume(region) as usize * size);
        requests.push((Selection::from(&region[..]), View::new(own, size, &lengths(region))?));
    }
    write::write(&to.call_within(memory / 3, 0, monitor, Access::Write).with_heap(heap.as_ref())?, &requests)
}
