//! The consumer that wants one whole chunk, in order to change it.

use zarr_codecs::{Heap, Scratch};
use zarr_store::Shard;

use super::fetch::Fetch;
use crate::Result;
use crate::call::Call;
use crate::call::tasks::Use;
use crate::layout::ShardAddress;
use crate::schedule::{Buffers, sized};

impl Call<'_> {
    /// Reads and decodes the chunk in `slot`, or sets `chunk` to the fill value if there is none.
    /// Variable-length elements go to `heap`.
    pub(crate) fn load(
        &self,
        heap: Option<&Heap>,
        address: &ShardAddress,
        shard: Option<&Shard>,
        slot: usize,
        (fetched, scratch): (&mut Vec<u8>, &mut Scratch),
        chunk: &mut [u8],
    ) -> Result<()> {
        if let Some(fetch) = shard.map(|shard| Fetch::new(self, address, shard))
            && let Some(want) = fetch.want(Use::of(slot))?
        {
            fetched.clear();
            let mut window = fetch.window(fetched);
            return match heap {
                Some(_) => self.decode_in(heap, address, slot, window.bytes(want.range())?, scratch, chunk),
                None => window.decode(&want, scratch, chunk),
            };
        }
        zarr_codecs::fill(chunk, &self.layout.fill);
        Ok(())
    }

    /// As [`load`](Self::load), into the buffers' own chunk. Variable-length elements are not kept: their
    /// handles only tell which are the fill value.
    pub(crate) fn load_into<'b>(
        &self,
        address: &ShardAddress,
        shard: Option<&Shard>,
        slot: usize,
        buffers: &'b mut Buffers,
    ) -> Result<&'b mut [u8]> {
        let chunk = sized(&mut buffers.decoded, address.chunk_bytes)?;
        let heap = self.heap.map(Heap::for_chunk);
        self.load(heap.as_ref(), address, shard, slot, (&mut buffers.fetched, &mut buffers.scratch), chunk)?;
        Ok(chunk)
    }
}
