//! Rows of whole chunks that are encoded now and stored later, together with the rest of their shards.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use ndslice::{Plan, Selection, View, ViewMut};
use zarr_codecs::Scratch;

use super::edge::Right;
use super::edit::{Beyond, Change, Changes, Cover, Coverage, edit};
use super::turn::Permit;
use crate::call::Call;
use crate::call::tasks::{Task, Tasks, Use};
use crate::layout::PerAxis;
use crate::schedule::{Buffers, Workspace, lock, sized};
use crate::{Result, memory};

/// What a chunk takes besides its bytes, roughly.
const ENTRY_BYTES: usize = 48;

/// The stored form of a chunk. One that is all fill value has none.
type Stored = OnceLock<Vec<u8>>;

/// The encoded chunks of one selection, which must cover all that they have inside the array.
pub(crate) struct Packed {
    /// For each shard, in the order of the selection's pieces.
    shards: BTreeMap<PerAxis<u64>, Vec<Stored>>,
    bytes: usize,
}

impl Packed {
    pub(crate) fn encode(call: &Call<'_>, selection: &Selection, view: &View<'_>) -> Result<Self> {
        let (plans, shards) = ([plan(call, selection)?], Mutex::new(BTreeMap::new()));
        Tasks::new(call, &plans)?.for_each(|task| {
            let (address, uses) = (&task.address, task.uses()?);
            let chunks = memory::collect(uses.iter().map(|_| Stored::new()))?;
            call.workers.for_each(uses.len(), 4 * address.chunk_bytes, |number| {
                let Buffers { scratch, decoded, encoded, .. } = &mut *Workspace::take();
                let (used, chunk) = (uses[number], sized(decoded, address.chunk_bytes)?);
                let piece = task.piece(used);
                if !piece.covers(None) {
                    zarr_codecs::fill(chunk, &call.layout.fill);
                }
                piece.gather(view, call.layout.order(), chunk);
                encoded.clear();
                if call.encode(None, address, used.slot as usize, chunk, scratch, encoded)? {
                    _ = chunks[used.piece as usize].set(memory::copy_of(encoded)?);
                }
                Ok(())
            })?;
            lock(&shards).insert(address.coords.clone(), chunks);
            Ok(())
        })?;
        let shards = std::mem::take(&mut *lock(&shards));
        let bytes =
            shards.values().flatten().map(|chunk| ENTRY_BYTES + chunk.get().map_or(0, Vec::len)).sum();
        Ok(Self { shards, bytes })
    }

    /// The reverse of [`encode`](Self::encode), with the same layout and selection.
    pub(crate) fn decode(
        &self,
        call: &Call<'_>,
        selection: &Selection,
        view: &mut ViewMut<'_>,
    ) -> Result<()> {
        let plans = [plan(call, selection)?];
        let (tasks, buffers) = (Tasks::new(call, &plans)?, &mut *Workspace::take());
        (0..tasks.len()).try_for_each(|number| {
            let task = tasks.task(number)?;
            task.try_for_each_use(|used| {
                let Some(stored) = self.chunk(&task, used) else {
                    task.piece(used).fill(&call.layout.fill, view);
                    return Ok(());
                };
                let chunk = sized(&mut buffers.decoded, task.address.chunk_bytes)?;
                call.decode(&task.address, used.slot as usize, stored, &mut buffers.scratch, chunk)?;
                task.piece(used).scatter(chunk, call.layout.order(), view);
                Ok(())
            })
        })
    }

    /// The memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    fn chunk(&self, task: &Task<'_>, used: Use) -> Option<&[u8]> {
        self.shards[&task.address.coords][used.piece as usize].get().map(Vec::as_slice)
    }
}

/// The values for one selection.
pub(crate) enum Rows<'a> {
    Plain(View<'a>),
    /// Encoded for just this selection.
    Packed(&'a Packed),
}

/// As [`write_ahead`](super::write_ahead), for selections that do not overlap and of which some are encoded.
pub(crate) fn write_rows(call: &Call<'_>, permit: &Permit, requests: &[(Selection, Rows<'_>)]) -> Result<()> {
    let plans = requests.iter().map(|(selection, _)| plan(call, selection)).collect::<Result<Vec<_>>>()?;
    Tasks::new(call, &plans)?.for_each(|task| {
        let uses = task.uses()?;
        let chunks = memory::collect(uses.chunk_by(|a, b| a.slot == b.slot))?;
        edit(call, &task.address, &Mixed { call, task, requests, chunks, permit })
    })?;
    call.finish()
}

fn plan(call: &Call<'_>, selection: &Selection) -> Result<Plan> {
    Ok(selection.plan(call.layout.shape(), &[&call.layout.shards, &call.layout.chunks])?)
}

struct Mixed<'a, 't> {
    call: &'a Call<'a>,
    task: &'a Task<'t>,
    requests: &'a [(Selection, Rows<'a>)],
    chunks: Vec<&'a [Use]>,
    permit: &'a Permit,
}

impl Mixed<'_, '_> {
    fn cover(&self, uses: &[Use]) -> Cover {
        match self.task.piece(uses[0]) {
            piece if piece.covers(None) => Cover::All,
            piece if piece.covers(Some(self.call.layout.shape())) => Cover::Inside,
            _ => Cover::Part,
        }
    }
}

impl Changes for Mixed<'_, '_> {
    fn count(&self) -> usize {
        self.chunks.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.chunks[number][0].slot as usize
    }

    fn coverage(&self) -> Coverage {
        Coverage::of(self.call, &self.task.address, self.chunks.iter().map(|uses| self.cover(uses)))
    }

    fn change(&self, number: usize, _: Beyond) -> Change<'_> {
        let uses = self.chunks[number];
        match &self.requests[self.task.request(uses[0])].1 {
            Rows::Packed(packed) => packed.chunk(self.task, uses[0]).map_or(Change::Remove, Change::Encoded),
            Rows::Plain(_) => Change::Values(self.cover(uses)),
        }
    }

    fn apply(&self, number: usize, chunk: &mut [u8], _: &mut Scratch) -> Result<()> {
        for &used in self.chunks[number] {
            if let Rows::Plain(view) = &self.requests[self.task.request(used)].1 {
                self.task.piece(used).gather(view, self.call.layout.order(), chunk);
            }
        }
        Ok(())
    }

    fn right(&self) -> Right<'_> {
        Right::Turn(self.permit)
    }
}
