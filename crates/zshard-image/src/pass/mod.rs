//! The one pass that makes every level.
//!
//! ```text
//! tile of the finest level ─┬→ encode ─→ held until its shard is complete ─→ one edit
//!                           └→ halve into its parent ─→ once that is complete, the same again
//! ```
//!
//! It goes in rounds. At the end of each, all that it has made is stored, unfinished tiles too, and a later round
//! reads those back. So a round needs nothing of the one before but the store, and may be run again.

mod shards;
mod tiling;

mod round;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use ndslice::View;
use zshard_engine::call::{Access, Call};
use zshard_engine::schedule::{Width, Workers, lock};
use zshard_engine::{Monitor, Result};
use zshard_source::chunks::{Cells, Chunks, for_each_chunk};
use zshard_source::grid::{self, Coords};

use self::round::Job;
use self::shards::Before;
use self::tiling::Tiling;
use crate::ranges::Ranges;
use crate::shrink::Shrink;
use crate::steps::Steps;

/// What a thread holds besides its tiles: stored bytes, and the state of a compressor.
const WORKER_BYTES: u64 = 2 << 20;

/// What is read from a remote store at once, so that neighbouring chunks share a request.
const REMOTE_BATCH_BYTES: u64 = 2 << 20;

/// Where the finest level's values come from.
pub(crate) enum Finest<'a> {
    /// They are to be stored too.
    Given(View<'a>),
    /// They are stored, in these cells of the array.
    Stored(&'a Cells),
}

/// A unit, with the stored cells that touch it unless all are stored.
type Unit = (Coords, Option<Vec<Coords>>);

pub(crate) struct Pass<'a> {
    finest: Finest<'a>,
    steps: &'a Steps,
    tiling: Tiling,
    /// Those with anything in them, in order.
    units: Vec<Unit>,
}

impl<'a> Pass<'a> {
    /// Plans the pass over `array`, the finest level. It does no I/O.
    pub(crate) fn new(
        array: &Chunks,
        finest: Finest<'a>,
        steps: &'a Steps,
        memory: Option<u64>,
    ) -> Result<Self> {
        let (tiling, whole) = (Tiling::new(&array.layout, steps, memory)?, array.whole());
        let mut units: Vec<Unit> = if let Finest::Stored(Cells::Listed(cells)) = finest {
            let mut units = BTreeMap::<Coords, Vec<Coords>>::new();
            for cell in cells {
                let touched =
                    grid::cells(&tiling.units, &grid::cell_region(&array.layout.shards, cell, &whole));
                grid::points(touched).for_each(|unit| units.entry(unit).or_default().push(cell.clone()));
            }
            units.into_iter().map(|(unit, cells)| (unit, Some(cells))).collect()
        } else {
            grid::points(grid::cells(&tiling.units, &whole)).map(|unit| (unit, None)).collect()
        };
        units.sort_unstable_by(|a, b| tiling.order(&a.0, &b.0));
        Ok(Self { finest, steps, tiling, units })
    }

    /// The same arguments give the same rounds.
    pub(crate) fn rounds(&self) -> usize {
        self.units.len().div_ceil(self.tiling.units_in_a_round)
    }

    /// Runs one round, after all earlier ones. `levels` has every array, the finest first.
    pub(crate) fn run(
        &self,
        round: usize,
        levels: &[Chunks],
        (shrink, ranges): (Shrink, Option<&Ranges>),
        monitor: Option<&Monitor>,
    ) -> Result<()> {
        let tiling = &self.tiling;
        let given = if let Finest::Given(view) = &self.finest { Some(view) } else { None };
        let mut calls: Vec<_> = levels.iter().map(|level| level.call(None, Access::Write)).collect();
        let (width, is_remote) = (calls[0].workers.width(), calls[0].is_remote());
        let batch =
            if is_remote && given.is_none() { (REMOTE_BATCH_BYTES / tiling.tile_bytes).max(1) } else { 1 };

        // A quarter of the memory is for threads, and one for tiles that wait. A remote shard is copied to be sent.
        let each = tiling.tile_bytes.saturating_mul(batch + 4).saturating_add(WORKER_BYTES);
        let most = usize::try_from(tiling.memory / 4 / each).unwrap_or(usize::MAX).max(1);
        let room = usize::try_from(tiling.memory / if is_remote { 16 } else { 8 } * 3).unwrap_or(usize::MAX);
        let shared =
            Width { computing: width.computing.min(most), running: width.running.min(most), ..width };
        let workers = Workers::new(shared, monitor.cloned());
        for call in &mut calls {
            call.workers = Workers::new(Width { computing: 1, running: 1, ..width }, None);
        }

        let units = self.units.chunks(tiling.units_in_a_round).nth(round).unwrap_or_default();
        let found = Mutex::new(vec![Vec::new(); units.len()]);
        workers.for_each(units.len(), calls[0].cost(0), |number| {
            let tiles = workers.blocking(|| self.tiles(&calls[0], &units[number]))?;
            lock(&found)[number] = tiles;
            Ok(())
        })?;
        let tiles = std::mem::take(&mut *lock(&found)).concat();
        let (steps, batch) = (self.steps, batch as usize);
        let job = Job { tiling, steps, shrink, ranges, given, calls: &calls, workers: &workers, batch, room };
        job.run(&tiles, if round == 0 { Before::Absent } else { Before::Stored })
    }

    /// The tiles of a unit that have anything in them, in order. It reads indexes only.
    fn tiles(&self, call: &Call<'_>, (unit, cells): &Unit) -> Result<Vec<Coords>> {
        let Tiling { tiles: cuts, units, shapes, .. } = &self.tiling;
        let region = grid::cell_region(units, unit, &grid::whole(&shapes[0]));
        let mut tiles: Vec<_> = if matches!(self.finest, Finest::Given(_)) {
            grid::points(grid::cells(cuts, &region)).collect()
        } else {
            let found = Mutex::new(BTreeSet::new());
            for_each_chunk(call, &grid::Block { region, cells: cells.clone() }, |chunk| {
                lock(&found).insert(grid::enclosing(cuts, &call.layout.chunks, chunk));
                true
            })?;
            std::mem::take(&mut *lock(&found)).into_iter().collect()
        };
        tiles.sort_unstable_by(|a, b| self.tiling.order(a, b));
        Ok(tiles)
    }
}
