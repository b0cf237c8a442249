//! An array's chunks, as work on whole arrays sees them: what is stored, and reading it in bulk.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndslice::{Cuts, Selection, ViewMut};
use zarr_codecs::Heap;
use zarr_meta::ArrayMetadata;

use super::grid::{self, Block, Coords, Region};
use super::stray::{self, Strays};
use zshard_engine::call::{Access, Call, Extent, Origin, redo};
use zshard_engine::folder::Folder;
use zshard_engine::layout::{Layout, ShardAddress};
use zshard_engine::read;
use zshard_engine::read::{ChunkCache, pages};
use zshard_engine::schedule::{Width, Workers, lock};
use zshard_engine::{Error, Monitor, Result, element};

/// With more chunks than this to visit in a block, taking all of it is faster.
const SPARSE_CHUNKS: usize = 4096;

/// What a thread holds besides its chunks: a job's stored bytes, and the state of a compressor.
const WORKER_BYTES: u64 = 3 << 20;

/// The cells of an array's outer grid that may be stored.
pub enum Cells {
    /// Every cell in a box.
    All(Region),
    /// Sorted.
    Listed(Vec<Coords>),
}

impl Cells {
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::All(cells) => grid::volume(cells),
            Self::Listed(cells) => cells.len() as u64,
        }
    }

    pub fn get(&self, number: u64) -> Coords {
        match self {
            Self::All(cells) => grid::point(cells, number),
            Self::Listed(cells) => cells[number as usize].clone(),
        }
    }

    pub fn listed(&self) -> Option<&[Coords]> {
        match self {
            Self::All(_) => None,
            Self::Listed(cells) => Some(cells),
        }
    }

    /// Runs `work` for each cell, in parallel.
    pub fn for_each(&self, call: &Call<'_>, work: impl Fn(&ShardAddress) -> Result<()> + Sync) -> Result<()> {
        let count = usize::try_from(self.len()).unwrap_or(usize::MAX);
        call.workers.for_each(count, call.cost(0), |number| work(&call.address(self.get(number as u64))))
    }
}

/// An array, with no tie to a stored document.
pub struct Chunks {
    pub folder: Folder,
    pub layout: Layout,
}

impl Chunks {
    pub fn new(folder: Folder, metadata: ArrayMetadata) -> Result<Self> {
        Ok(Self { layout: Layout::compile(&folder, metadata)?, folder })
    }

    pub fn metadata(&self) -> &ArrayMetadata {
        &self.layout.metadata
    }

    pub fn whole(&self) -> Region {
        grid::whole(self.layout.shape())
    }

    pub fn call(&self, monitor: Option<&Monitor>, access: Access) -> Call<'_> {
        Call::new(&self.folder, &self.layout, monitor.cloned(), Origin::Given, access)
    }

    /// A call with only as many threads as can have their buffers in `memory`. `requests` is how
    /// many another store, which they also wait for, would like in flight.
    pub fn call_within(
        &self,
        memory: u64,
        requests: usize,
        monitor: Option<&Monitor>,
        access: Access,
    ) -> Call<'_> {
        let mut call = self.call(monitor, access);
        let fetched =
            if call.is_remote() && self.layout.sharding.is_some() { call.traits.batch_bytes() } else { 0 };
        let each = 2 * self.layout.chunk_bytes as u64 + WORKER_BYTES.max(fetched);
        let most = usize::try_from(memory / each).unwrap_or(usize::MAX).max(1);
        let own = call.workers.width();
        let (computing, running) = (own.computing.min(most), own.running.max(requests).min(most));
        call.workers = Workers::new(Width { computing, running, ..own }, monitor.cloned());
        call
    }

    /// A heap, if the elements need one.
    pub fn heap(&self) -> Option<Heap> {
        element::heap(self.metadata())
    }

    pub fn every_cell(&self) -> Cells {
        Cells::All(grid::cells(&self.layout.shards, &self.whole()))
    }

    /// The stored cells inside the array's shape, or all cells if the store cannot be listed.
    pub fn cells(&self) -> Result<Cells> {
        self.survey().map(|(cells, _)| cells)
    }

    /// As [`cells`](Self::cells), for work that must not leave any data out.
    pub fn all_cells(&self) -> Result<Cells> {
        let (cells, strays) = self.survey()?;
        strays.map_or(Ok(cells), |strays| Err(strays.error(&self.folder)))
    }

    /// The [`cells`](Self::cells), and the keys that look like chunks but belong to none.
    pub fn survey(&self) -> Result<(Cells, Option<Strays>)> {
        let keys = match self.folder.store.list(&self.folder.prefix) {
            Err(zarr_store::Error::Unsupported { .. }) => return Ok((self.every_cell(), None)),
            keys => keys?,
        };
        let own = keys.iter().filter_map(|key| key.strip_prefix(&self.folder.prefix));
        let strays = stray::in_array(self.metadata(), own);
        let grid = grid::cells(&self.layout.shards, &self.whole());
        let parse = |key: String| self.metadata().parse_chunk_key(key.strip_prefix(&self.folder.prefix)?);
        let inside = |cell: &Vec<u64>| cell.iter().zip(&grid).all(|(cell, side)| side.contains(cell));
        let mut cells: Vec<_> =
            keys.into_iter().filter_map(parse).filter(inside).map(|cell| Coords::from_slice(&cell)).collect();
        cells.sort_unstable();
        cells.dedup();
        let is_full = cells.len() as u64 == grid::volume(&grid);
        Ok((if is_full { Cells::All(grid) } else { Cells::Listed(cells) }, strays))
    }

    /// The bytes that an element takes in memory. For a variable-length type, it is an estimate
    /// from the fullest of a few stored chunks.
    pub fn element_bytes(&self, cells: &Cells) -> Result<u64> {
        let size = self.layout.fill.len() as u64;
        let mut longest = 0;
        for sample in (0..cells.len()).step_by(cells.len().div_ceil(8).max(1) as usize) {
            let Some(heap) = self.heap() else { break };
            let call = self.call(None, Access::Read).with_heap(Some(&heap))?;
            let cell = cells.get(sample);
            let region = grid::cell_region(&self.layout.shards, &cell, &self.whole());
            let first = Mutex::new(None);
            for_each_chunk(&call, &Block { region, cells: Some(vec![cell]) }, |chunk| {
                *lock(&first) = Some(grid::cell_region(&self.layout.chunks, chunk, &self.whole()));
                false
            })?;
            let Some(region) = lock(&first).take() else { continue };
            let mut buffer = Vec::new();
            let handles = read_regions(&call, &[region], &mut buffer)?.as_chunks::<8>().0;
            let bytes: usize =
                handles.iter().map(|&handle| heap.with(u64::from_ne_bytes(handle), <[u8]>::len)).sum();
            // A heap keeps a length with each element, and doubles as it grows.
            longest = longest.max(2 * (bytes / handles.len() + 8) as u64);
        }
        Ok(size + longest)
    }
}

/// Calls `visit` with each chunk of `block` that may be stored, until it gives `false`. Says
/// whether all were visited. It reads indexes only.
pub fn for_each_chunk(call: &Call<'_>, block: &Block, visit: impl Fn(&[u64]) -> bool + Sync) -> Result<bool> {
    let Layout { shards, chunks, .. } = call.layout;
    let cells =
        block.cells.clone().map_or_else(|| Cells::All(grid::cells(shards, &block.region)), Cells::Listed);
    if call.layout.sharding.is_none() {
        return Ok((0..cells.len()).all(|number| visit(&cells.get(number))));
    }
    let wanted = AtomicBool::new(true);
    cells.for_each(call, |address| {
        if !wanted.load(Relaxed) {
            return Ok(());
        }
        let open = || {
            call.open(address, Extent::Part)?
                .map(|shard| Ok(call.io(|| shard.confirm()).map(|()| shard)?))
                .transpose()
        };
        let Some(shard) = redo(&call.workers, open)? else { return Ok(()) };
        for chunk in
            grid::points(grid::cells(chunks, &grid::cell_region(shards, &address.coords, &block.region)))
        {
            if shard.get(slot(address, &chunk))?.is_some() && !visit(&chunk) {
                wanted.store(false, Relaxed);
                break;
            }
        }
        Ok(())
    })?;
    Ok(wanted.into_inner())
}

/// The slot, in the shard at `address`, of the chunk at these coordinates of the array's grid.
pub fn slot(address: &ShardAddress, chunk: &[u64]) -> usize {
    chunk.iter().enumerate().map(|(axis, &chunk)| address.weigh(axis, chunk)).sum()
}

/// The cells of `grid` in `block` that a stored chunk touches; `None` if that is much of it.
pub fn touched(call: &Call<'_>, block: &Block, grid: &[Cuts]) -> Result<Option<BTreeSet<Coords>>> {
    let most = grid::volume(&grid::cells(grid, &block.region)).div_ceil(2).min(SPARSE_CHUNKS as u64);
    let found = Mutex::new(BTreeSet::new());
    let is_sparse = for_each_chunk(call, block, |chunk| {
        let mut found = lock(&found);
        grid::points(grid::cells(grid, &grid::cell_region(&call.layout.chunks, chunk, &block.region))).all(
            |cell| {
                found.insert(cell);
                (found.len() as u64) < most
            },
        )
    })?;
    Ok(is_sparse.then(|| std::mem::take(&mut *lock(&found))))
}

pub fn lengths(region: &[Range<u64>]) -> Vec<usize> {
    region.iter().map(|side| (side.end - side.start) as usize).collect()
}

/// Reads `regions`, each in C order, one after another into `buffer`, which grows if it must.
pub fn read_regions<'b>(call: &Call<'_>, regions: &[Region], buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
    let size = call.layout.fill.len();
    let bytes = regions
        .iter()
        .map(|region| grid::volume(region).saturating_mul(size as u64))
        .fold(0, u64::saturating_add);
    let bytes = usize::try_from(bytes).map_err(|_| Error::from(ndslice::Error::TooLarge))?;
    if buffer.len() < bytes {
        *buffer = Vec::new();
        *buffer = pages::allocate(bytes)?;
    }
    let (mut rest, mut requests) = (&mut buffer[..], Vec::new());
    for region in regions {
        let own;
        (own, rest) = rest.split_at_mut(grid::volume(region) as usize * size);
        requests.push((Selection::from(&region[..]), ViewMut::new(own, size, &lengths(region))?));
    }
    read::read(call, &ChunkCache::new(0), &mut requests)?;
    drop(requests);
    Ok(&buffer[..bytes])
}
