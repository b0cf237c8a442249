//! Writing selections straight to the store.

use ndslice::{Selection, View};
use zarr_codecs::Scratch;

use super::edge::Right;
use super::edit::{Beyond, Change, Changes, Cover, Coverage, Tally, edit};
use super::turn::Permit;
use crate::call::Call;
use crate::call::tasks::{Task, Tasks, Use};
use crate::layout::ShardAddress;
use crate::{Result, memory};

/// Stores each view at its selection; where they overlap, the later one stays. A failure says how many shards are
/// stored.
pub fn write(call: &Call<'_>, requests: &[(Selection, View<'_>)]) -> Result<()> {
    let plans = call.layout.plans(requests)?;
    let (tasks, tally) = (Tasks::new(call, &plans)?, Tally::default());
    let stored = for_each_shard(call, &tasks, requests, Right::Inside, |address, values| {
        tally.edit(call, address, values)
    });
    stored.and_then(|()| call.finish()).map_err(|error| tally.explain(call, error, tasks.len()))
}

/// As [`write`], past the stored shape, for the holder of a turn. The call has the turn's new shape.
pub fn write_ahead(call: &Call<'_>, permit: &Permit, requests: &[(Selection, View<'_>)]) -> Result<()> {
    let plans = call.layout.plans(requests)?;
    let tasks = Tasks::new(call, &plans)?;
    for_each_shard(call, &tasks, requests, Right::Turn(permit), |address, values| {
        edit(call, address, values)
    })?;
    call.finish()
}

fn for_each_shard(
    call: &Call<'_>,
    tasks: &Tasks<'_>,
    requests: &[(Selection, View<'_>)],
    right: Right<'_>,
    store: impl Fn(&ShardAddress, &dyn Changes) -> Result<()> + Sync,
) -> Result<()> {
    tasks.for_each(|task| {
        let uses = task.uses()?;
        let mut chunks = Vec::new();
        memory::reserve(&mut chunks, uses.len())?;
        chunks.extend(uses.chunk_by(|a, b| a.slot == b.slot).map(|uses| (uses, cover(call, task, uses))));
        store(&task.address, &Values { call, task, requests, chunks, right })
    })
}

/// The most that one of `uses` covers of their chunk.
fn cover(call: &Call<'_>, task: &Task<'_>, uses: &[Use]) -> Cover {
    let covers = uses.iter().map(|&used| match task.piece(used) {
        piece if piece.covers(None) => Cover::All,
        piece if piece.covers(Some(call.layout.shape())) => Cover::Inside,
        _ => Cover::Part,
    });
    covers.max().unwrap_or(Cover::Part)
}

struct Values<'a, 't> {
    call: &'a Call<'a>,
    task: &'a Task<'t>,
    requests: &'a [(Selection, View<'a>)],
    chunks: Vec<(&'a [Use], Cover)>,
    right: Right<'a>,
}

impl Changes for Values<'_, '_> {
    fn count(&self) -> usize {
        self.chunks.len()
    }

    fn slot(&self, number: usize) -> usize {
        self.chunks[number].0[0].slot as usize
    }

    fn coverage(&self) -> Coverage {
        Coverage::of(self.call, &self.task.address, self.chunks.iter().map(|&(_, cover)| cover))
    }

    fn change(&self, number: usize, _: Beyond) -> Change<'_> {
        Change::Values(self.chunks[number].1)
    }

    fn right(&self) -> Right<'_> {
        self.right
    }

    fn apply(&self, number: usize, chunk: &mut [u8], _: &mut Scratch) -> Result<()> {
        for &used in self.chunks[number].0 {
            self.task.piece(used).gather(
                &self.requests[self.task.request(used)].1,
                self.call.layout.order(),
                chunk,
            );
        }
        Ok(())
    }
}
