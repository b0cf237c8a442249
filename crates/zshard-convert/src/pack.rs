//! Moving stored chunks into other shards without decoding them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use zarr_store::Shard;
use zshard_engine::call::tasks::Use;
use zshard_engine::read::fetch::Fetch;

use super::work::Work;
use zshard_engine::call::{Access, Call, Extent};
use zshard_engine::layout::ShardAddress;
use zshard_engine::schedule::lock;
use zshard_engine::write::edit::{Beyond, Change, Changes, Coverage, edit};
use zshard_engine::{Error, Result};
use zshard_source::chunks::{Chunks, for_each_chunk, slot};
use zshard_source::grid::{self, Block, Coords};

/// Source shards that are kept open. Morton order visits few at a time.
const OPEN_SHARDS: usize = 32;

pub(super) fn pack(work: &Work<'_>, blocks: &[Block]) -> Result<()> {
    let Work { from, to, memory, monitor, .. } = *work;
    let source = from.call(monitor, Access::Read);
    let call = to.call_within(memory / 2, source.traits.requests(), monitor, Access::Write);
    let shards = Mutex::new(BTreeMap::<Coords, (ShardAddress, Vec<u32>)>::new());
    for block in blocks {
        for_each_chunk(&source, block, |chunk| {
            let cell = grid::enclosing(&to.layout.shards, &to.layout.chunks, chunk);
            let mut shards = lock(&shards);
            let (address, slots) =
                shards.entry(cell).or_insert_with_key(|cell| (call.address(cell.clone()), Vec::new()));
            slots.push(slot(address, chunk) as u32);
            true
        })?;
    }
    (work.check)()?;
    let shards: Vec<_> = std::mem::take(&mut *lock(&shards)).into_values().collect();
    let reader = Reader { from, source: &source, open: Mutex::default() };
    call.workers.for_each(shards.len(), call.cost(to.layout.chunk_bytes), |number| {
        let (address, slots) = &shards[number];
        edit(&call, address, &Copies { call: &call, address, slots, reader: &reader })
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
        let address = self.source.address(grid::enclosing(&layout.shards, &layout.chunks, chunk));
        let shard = self.shard(&address)?;
        let fetch = shard.as_ref().map(|shard| Fetch::new(self.source, &address, shard));
        let want = fetch.as_ref().map(|fetch| fetch.want(Use::of(slot(&address, chunk)))).transpose()?;
        let Some((want, fetch)) = want.flatten().zip(fetch) else {
            // An index listed it a moment ago.
            let gone = Error::missing_chunk(&address.key);
            return if address.format.is_some() { Err(gone) } else { Ok(false) };
        };
        if want.range().is_empty() {
            return Err(Error::corrupt(address.key, "the chunk has no bytes".to_owned()));
        }
        fetch.window(out).bytes(want.range())?;
        Ok(true)
    }

    fn shard(&self, address: &ShardAddress) -> Result<Option<Shard>> {
        if address.format.is_none() {
            return self.source.open(address, Extent::Whole);
        }
        if let Some((_, shard)) = lock(&self.open).iter().find(|(cell, _)| *cell == address.coords) {
            return Ok(Some(shard.clone()));
        }
        let shard = self.source.open(address, Extent::Part)?;
        let mut open = lock(&self.open);
        open.truncate(OPEN_SHARDS - 1);
        shard.iter().for_each(|shard| open.push_front((address.coords.clone(), shard.clone())));
        Ok(shard)
    }
}

/// All the chunks of one target shard.
struct Copies<'a> {
    call: &'a Call<'a>,
    address: &'a ShardAddress,
    slots: &'a [u32],
    reader: &'a Reader<'a>,
}

impl Changes for Copies<'_> {
    fn count(&self) -> usize {
        self.slots.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.slots[number] as usize
    }

    fn coverage(&self) -> Coverage {
        Coverage::ALL
    }

    fn change(&self, _number: usize, _: Beyond) -> Change<'_> {
        Change::Copied
    }

    fn copy(&self, number: usize, out: &mut Vec<u8>) -> Result<bool> {
        let mut read = || self.reader.read(&self.address.chunk(self.slot(number)), out);
        if self.reader.source.is_remote() { self.call.workers.blocking(read) } else { read() }
    }
}
