//! Looking ahead: which chunks each round visits, and which of them are kept for a later one.
//!
//! Rounds are planned in order. When one needs a chunk that an earlier round visits, the chunk is kept if there is room
//! at every step between the two. Granting room to the wait that ends first is Belady's rule seen from the other end:
//! no choice decodes less. So nothing is ever evicted. A kept chunk lives as long as a planned visit refers to it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};
use zshard_engine::layout::PerAxis;
use zshard_engine::{Error, Result};

use crate::ahead::{Ahead, Ticket};
use crate::budget::Budget;
use crate::buffer::Buffer;
use crate::dataset::{Dataset, Sample};
use crate::order::{Epoch, Share};
use crate::piece;

/// Checking for room takes a step for each round in between.
const MAX_ROUNDS: usize = 4096;

/// What a kept chunk takes besides its elements, roughly.
const KEPT_BYTES: usize = 200;

/// A chunk that one round decodes for later ones: `None` if it is not stored.
pub(crate) type Kept = Arc<OnceLock<Option<Buffer>>>;

/// Batches that are filled together.
#[derive(Default)]
pub(crate) struct Round {
    pub(crate) samples: Vec<Sample>,
    /// Each batch, as a range of `samples`.
    pub(crate) batches: Vec<Range<usize>>,
    pub(crate) visits: Vec<Visit>,
    uses: usize,
}

/// All that a round does with one chunk.
pub(crate) struct Visit {
    pub(crate) part: usize,
    pub(crate) cell: PerAxis<u64>,
    /// The samples that take a piece, in order.
    pub(crate) samples: SmallVec<[usize; 2]>,
    pub(crate) supply: Supply,
}

pub(crate) enum Supply {
    Decode { keep: Option<Kept>, ticket: Option<Ticket> },
    Kept(Kept),
}

/// The numbers of the batches that a run gives.
pub(crate) type Numbers = std::iter::StepBy<Range<u64>>;

pub(crate) struct Planner {
    dataset: Arc<Dataset>,
    epoch: Epoch,
    share: Share,
    budget: Budget,
    unplanned: Numbers,
    rounds: VecDeque<Round>,
    /// How many rounds have been handed out, and how many of the others have their tickets.
    done: usize,
    ordered: usize,
    uses: usize,
    /// For each of `rounds`, the bytes that could still be kept from it to the next.
    room: VecDeque<usize>,
    /// The round and the number of each chunk's last planned visit.
    last: HashMap<(usize, PerAxis<u64>), (usize, usize)>,
}

impl Planner {
    pub(crate) fn new(
        dataset: Arc<Dataset>,
        epoch: Epoch,
        share: Share,
        budget: Budget,
        batches: Numbers,
    ) -> Self {
        let (rounds, room, last) = Default::default();
        Self {
            dataset,
            epoch,
            share,
            budget,
            unplanned: batches,
            rounds,
            done: 0,
            ordered: 0,
            uses: 0,
            room,
            last,
        }
    }

    /// The next round, which has no batches once all are done.
    pub(crate) fn next(&mut self, ahead: &Arc<Ahead>) -> Result<Round> {
        // The first round is about to leave, so it does not count.
        let is_near = |this: &Self| {
            let later = this.uses - this.rounds.front().map_or(0, |round| round.uses);
            this.rounds.len() < 2 || (later < this.budget.horizon && this.rounds.len() < MAX_ROUNDS)
        };
        while is_near(self) && self.plan()? {}
        // The far half of the plan waits, or each new round would be ordered alone and share no request.
        while self.budget.ahead > 0
            && self.ordered < self.rounds.len().div_ceil(2)
            && (self.ordered == 0 || ahead.runs_low())
        {
            self.order(ahead);
            ahead.advance();
        }
        let Some(round) = self.rounds.pop_front() else { return Ok(Round::default()) };
        for visit in &round.visits {
            if let Entry::Occupied(last) = self.last.entry((visit.part, visit.cell.clone()))
                && last.get().0 == self.done
            {
                last.remove();
            }
        }
        self.room.pop_front();
        (self.done, self.uses, self.ordered) =
            (self.done + 1, self.uses - round.uses, self.ordered.saturating_sub(1));
        Ok(round)
    }

    /// Plans one more round, if there is one.
    fn plan(&mut self) -> Result<bool> {
        let mut round = Round::default();
        for number in self.unplanned.by_ref().take(self.budget.round) {
            let first = round.samples.len();
            round.samples.try_reserve(self.share.batch_len(number)).map_err(|_| too_large())?;
            round.samples.extend(self.share.batch(number).map(|time| self.epoch.sample(time)));
            round.batches.push(first..round.samples.len());
        }
        if round.batches.is_empty() {
            return Ok(false);
        }
        let (dataset, samples) = (Arc::clone(&self.dataset), std::mem::take(&mut round.samples));
        for (number, sample) in samples.iter().enumerate() {
            for part in dataset.parts_of(sample.volume) {
                let sides = dataset.parts[part].sides(&dataset.crop, &sample.origin);
                let cells = piece::cells(dataset.parts[part].layout(), &sides);
                let mut cell: PerAxis<u64> = cells.iter().map(|cells| cells.start).collect();
                loop {
                    self.visit(&mut round, number, part, &cell)?;
                    let Some(axis) = (0..cell.len()).rfind(|&axis| cell[axis] + 1 < cells[axis].end) else {
                        break;
                    };
                    cell[axis] += 1;
                    (axis + 1..cell.len()).for_each(|inner| cell[inner] = cells[inner].start);
                }
            }
        }
        self.uses += round.uses;
        self.rounds.push_back(Round { samples, ..round });
        self.room.push_back(self.budget.kept);
        Ok(true)
    }

    fn visit(&mut self, round: &mut Round, sample: usize, part: usize, cell: &PerAxis<u64>) -> Result<()> {
        round.uses += 1;
        round.visits.try_reserve(1).and_then(|()| self.last.try_reserve(1)).map_err(|_| too_large())?;
        let now = (self.done + self.rounds.len(), round.visits.len());
        let earlier = match self.last.entry((part, cell.clone())) {
            Entry::Occupied(last) if last.get().0 == now.0 => {
                round.visits[last.get().1].samples.push(sample);
                return Ok(());
            }
            Entry::Occupied(mut last) => Some(last.insert(now)),
            Entry::Vacant(last) => {
                last.insert(now);
                None
            }
        };
        let kept = earlier.and_then(|(round, visit)| self.keep(round - self.done, visit));
        let supply = kept.map_or(Supply::Decode { keep: None, ticket: None }, Supply::Kept);
        round.visits.push(Visit { part, cell: cell.clone(), samples: smallvec![sample], supply });
        Ok(())
    }

    /// Keeps the chunk of an earlier visit until now, if there is room.
    fn keep(&mut self, round: usize, visit: usize) -> Option<Kept> {
        let visit = &mut self.rounds[round].visits[visit];
        let bytes = self.dataset.parts[visit.part].layout().chunk_bytes.saturating_add(KEPT_BYTES);
        if self.room.range(round..).any(|&room| room < bytes) {
            return None;
        }
        self.room.range_mut(round..).for_each(|room| *room -= bytes);
        Some(Arc::clone(match &mut visit.supply {
            Supply::Decode { keep, .. } => keep.get_or_insert_default(),
            Supply::Kept(kept) => kept,
        }))
    }

    /// Orders what the next few rounds decode from servers.
    fn order(&mut self, ahead: &Ahead) {
        let (mut chunks, mut tickets, mut bytes) = (Vec::new(), Vec::new(), 0);
        for round in self.rounds.range_mut(self.ordered..) {
            for Visit { part, cell, supply, .. } in &mut round.visits {
                let source = &self.dataset.parts[*part];
                if let Supply::Decode { ticket, .. } = supply
                    && source.reader.is_remote()
                {
                    bytes += source.layout().chunk_bytes;
                    chunks.push((*part, cell.clone()));
                    tickets.push(ticket);
                }
            }
            self.ordered += 1;
            if bytes >= ahead.stretch() {
                break;
            }
        }
        tickets.into_iter().zip(ahead.order(&chunks)).for_each(|(place, ticket)| *place = Some(ticket));
    }
}

fn too_large() -> Error {
    Error::OutOfMemory("the list of chunks that a batch needs".into())
}
