//! Moving stored chunks into other shards without decoding them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use zarr_store::Shard;

use super::work::Work;
use crate::bulk::chunks::{Chunks, for_each_chunk, slot};
use crate::bulk::grid::{self, Block, Coords};
use crate::engine::edit::{Change, Changes, Coverage, edit};
use crate::engine::{Call, Site, lock};
use crate::{Error, Result};

/// Source shards that are kept open. Morton order visits few at a time.
const OPEN_SHARDS: usize = 32;

pub(super) fn pack(work: &Work<'_>, blocks: &[Block]) -> Result<()> {
    let Work { from, to, memory, monitor, .. } = *work;
    let source = from.call(monitor, false);
    let call = to.call_within(memory / 2, source.traits.requests(), monitor, true);
    let shards = Mutex::new(BTreeMap::<Coords, (Site, Vec<u32>)>::new());
    for block in blocks {
        for_each_chunk(&source, block, |chunk| {
            let cell = grid::enclosing(&to.layout.shards, &to.layout.chunks, chunk);
            let mut shards = lock(&shards);
            let (site, slots) =
                shards.entry(cell).or_insert_with_key(|cell| (call.site(cell.clone()), Vec::new()));
            slots.push(slot(site, chunk) as u32);
            true
        })?;
    }
    (work.check)()?;
    let shards: Vec<_> = std::mem::take(&mut *lock(&shards)).into_values().collect();
    let reader = Reader { from, source: &source, open: Mutex::default() };
    call.crew.for_each(shards.len(), call.cost(to.layout.chunk_bytes), |number| {
        let (site, slots) = &shards[number];
        edit(&call, site, &Copies { call: &call, site, slots, reader: &reader })
    })?;
    call.finish()
}

struct Reader<'a> {
    from: &'a Chunks,
    source: &'a Call<'a>,
    open: Mutex<VecDeque<(Coords, Shard)>>,
}

impl Reader<'_> {
    /// Appends the stored bytes of a chunk, or gives `false` if it has none.
    fn read(&self, chunk: &[u64], out: &mut Vec<u8>) -> Result<bool> {
        let layout = &self.from.layout;
        let site = self.source.site(grid::enclosing(&layout.shards, &layout.chunks, chunk));
        let slot = slot(&site, chunk);
        let shard = self.shard(&site)?;
        let Some((range, shard)) =
            shard.as_ref().map(|shard| shard.get(slot)).transpose()?.flatten().zip(shard)
        else {
            // An index listed it a moment ago.
            let gone = Error::MissingChunk { key: site.key };
            return if site.format.is_some() { Err(gone) } else { Ok(false) };
        };
        if range.is_empty() {
            return Err(Error::Corrupt { key: site.key, cause: "the chunk has no bytes".to_owned() });
        }
        self.source.check_length(&site, slot, &range, layout.pipeline.max_encoded_len(&site.chunk_shape))?;
        shard.read_append(range, out)?;
        Ok(true)
    }

    fn shard(&self, site: &Site) -> Result<Option<Shard>> {
        if site.format.is_none() {
            return self.source.open(site, true);
        }
        if let Some((_, shard)) = lock(&self.open).iter().find(|(cell, _)| *cell == site.coords) {
            return Ok(Some(shard.clone()));
        }
        let shard = self.source.open(site, false)?;
        let mut open = lock(&self.open);
        open.truncate(OPEN_SHARDS - 1);
        shard.iter().for_each(|shard| open.push_front((site.coords.clone(), shard.clone())));
        Ok(shard)
    }
}

/// All the chunks of one target shard.
struct Copies<'a> {
    call: &'a Call<'a>,
    site: &'a Site,
    slots: &'a [u32],
    reader: &'a Reader<'a>,
}

impl Changes for Copies<'_> {
    fn len(&self) -> usize {
        self.slots.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.slots[number] as usize
    }

    fn coverage(&self) -> Coverage {
        Coverage::ALL
    }

    fn change(&self, _number: usize, _settled: bool) -> Change<'_> {
        Change::Copied
    }

    fn copy(&self, number: usize, out: &mut Vec<u8>) -> Result<bool> {
        let mut read = || self.reader.read(&self.site.chunk(self.slot(number)), out);
        if self.reader.source.is_remote() { self.call.crew.blocking(read) } else { read() }
    }
}
