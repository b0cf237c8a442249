//! One append to several arrays that share a dimension.
//!
//! One array leads: its length is the dimension's, and its [`Turn`] is the turn at all of them. The others get their
//! rows and their shapes first, and the leader's shape last, which is the moment at which the append happens. Until
//! then a marker says that rows past the leader's end are nobody's: readers leave them out, and the next append cuts
//! them off. Without the marker such rows are another program's, and are never touched.
//!
//! Without locks a writer can lose the leader's turn and not know it. So it looks at that turn *after* it has fixed
//! the version of another array's metadata. Its successor replaces that version before it writes there, so whatever
//! the loser stores either lands first or is refused.

use std::ops::Range;
use std::time::Duration;

use ndarray::{ArrayRef, Dimension};
use ndslice::{Selection, View};
use zarr_codecs::Heap;
use zarr_meta::ArrayMetadata;

use super::Array;
use super::shape::{MAX_DOUBLINGS, MAX_TURNS, term_for};
use crate::call::Access;
use crate::folder::Folder;
use crate::layout::Layout;
use crate::node::{self, Work};
use crate::schedule::{WORTH_A_THREAD, Width, Workers};
use crate::write::turn::{Permit, Turn, is_overtaken};
use crate::write::{self, clear};
use crate::{Changed, Element, Error, Result};

/// So many arrays are written before any of them gets its shape. Each holds a file open meanwhile.
const WAVE: usize = 64;
/// So many are written at a time.
const AT_ONCE: usize = 8;
/// What each array adds to the term, for its requests.
const TERM_FOR_EACH: Duration = Duration::from_millis(500);

/// An array that has the dimension.
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) array: Array,
    pub(crate) axis: usize,
}

impl Member {
    fn shape_with(&self, stored: &ArrayMetadata, length: u64) -> Vec<u64> {
        let mut shape = stored.shape().to_vec();
        shape[self.axis] = length;
        shape
    }

    /// The length in `stored`, which must be the same array as the handle's.
    fn length_in(&self, stored: &ArrayMetadata) -> Result<u64> {
        self.array.require_alike(&self.array.metadata(), stored)?;
        stored.shape().get(self.axis).copied().ok_or_else(|| self.array.state.folder.not_found())
    }

    fn stored_length(&self) -> Result<u64> {
        self.length_in(&node::load_array(&self.array.state.folder)?)
    }

    /// The key that marks an unfinished append at `start`. With the length in its name, it is never mistaken for that
    /// of a later append.
    fn marker(&self, start: u64) -> String {
        self.array.state.folder.key(&format!("~zshard-appending-{start}"))
    }

    fn is_marked(&self, start: u64) -> Result<bool> {
        Ok(self.array.state.folder.store.open(&self.marker(start))?.is_some())
    }
}

/// The new rows of one array. All of them must be written, or else cleared first.
#[doc(hidden)]
pub struct Rows<'a> {
    member: &'a Member,
    before: &'a [u64],
    permit: &'a Permit,
    layout: Layout,
}

/// Stores the rows of one array.
pub(crate) type Fill<'a> = &'a (dyn Fn(&Rows<'_>) -> Result<()> + Sync);

impl<'a> Rows<'a> {
    fn new(member: &'a Member, turn: &'a Turn<'_>) -> Result<Self> {
        let layout = Layout::compile(&member.array.state.folder, turn.after().clone())?;
        Ok(Self { member, before: turn.before(), permit: turn.permit(), layout })
    }

    /// The array's name in its group.
    pub fn name(&self) -> &str {
        &self.member.name
    }

    /// The array, with its old shape.
    pub fn array(&self) -> &Array {
        &self.member.array
    }

    /// Where the rows begin.
    pub fn start(&self) -> u64 {
        self.before[self.member.axis]
    }

    /// Stores `values` with their first element at `corner`, which counts from the array's own first element.
    pub fn write<T: Element, D: Dimension>(&self, corner: &[u64], values: &ArrayRef<T, D>) -> Result<()> {
        let heap = crate::element::heap_for::<T>(&self.layout.metadata)?;
        T::with_view(values, heap.as_ref(), |view| self.write_view(corner, view, heap.as_ref()))
    }

    /// As [`write`](Self::write), from elements of a fixed size in native byte order.
    pub fn write_from(&self, corner: &[u64], values: View<'_>) -> Result<()> {
        self.write_view(corner, values, None)
    }

    /// Makes all the rows read as the fill value.
    pub fn clear(&self) -> Result<()> {
        let heap = crate::element::heap(&self.layout.metadata);
        clear::clear_past(
            &self.array().call(&self.layout, Access::Write)?.with_heap(heap.as_ref())?,
            self.before,
            self.permit,
        )
    }

    fn write_view(&self, corner: &[u64], values: View<'_>, heap: Option<&Heap>) -> Result<()> {
        let sides =
            corner.iter().zip(values.shape()).map(|(&start, &len)| start..start.saturating_add(len as u64));
        let selection = sides.fold(Selection::all(), Selection::range);
        let call = self.array().call(&self.layout, Access::Write)?.with_heap(heap)?;
        write::write_ahead(&call, self.permit, &[(selection, values)])
    }
}

/// The arrays of one group that have one dimension.
pub(crate) struct Joint {
    pub(crate) leader: Member,
    /// In the order of their names, which is the order of their locks.
    pub(crate) followers: Vec<Member>,
}

impl Joint {
    /// Adds `count` rows to each array, once `fill` has stored them, and gives their positions. `fill` may be asked
    /// for an array again, at another position.
    pub(crate) fn append(&self, count: u64, fill: Fill<'_>) -> Result<Range<u64>> {
        let (leader, folder) = (&self.leader, self.leader.array.folder());
        let plan = |stored: &ArrayMetadata| {
            Ok(leader.shape_with(stored, leader.length_in(stored)?.saturating_add(count)))
        };
        let (format, term) = (leader.array.metadata().format(), self.term(count));
        for lost in 0..MAX_TURNS {
            let turn =
                Turn::take(&folder, format, Work::Writing, term * (1 << lost.min(MAX_DOUBLINGS)), plan)?;
            let rows = turn.before()[leader.axis]..turn.after().shape()[leader.axis];
            let outcome = match self.prepare(&turn, &rows, fill) {
                Ok(()) => turn.publish(),
                Err(error) if is_overtaken(&error) => Err(error),
                Err(error) => return Err(self.undo(turn, &rows, error)),
            };
            match outcome {
                Ok(_) => {
                    // The leader has left that length behind, so a marker that stays means nothing.
                    _ = self.unmark(rows.start);
                    return Ok(rows);
                }
                Err(error) if is_overtaken(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::conflict(node::array_key(&folder, &leader.array.metadata()))
            .after(Changed::Leftovers(leader.array.shape())))
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        [&self.leader].into_iter().chain(&self.followers)
    }

    fn term(&self, count: u64) -> Duration {
        let bytes = |member: &Member| {
            let metadata = member.array.metadata();
            let element = metadata.fill_bytes().len() as f64;
            member.shape_with(&metadata, count).iter().fold(element, |bytes, &length| bytes * length as f64)
        };
        term_for(self.members().map(bytes).sum()) + TERM_FOR_EACH * self.followers.len() as u32
    }

    /// Does all but give the leader its shape.
    fn prepare(&self, lead: &Turn<'_>, rows: &Range<u64>, fill: Fill<'_>) -> Result<()> {
        let mut waves = self.followers.chunks(WAVE);
        let first = waves.next().unwrap_or_default();
        for (number, wave) in [first].into_iter().chain(waves).enumerate() {
            let folders: Vec<_> = wave.iter().map(|member| member.array.folder()).collect();
            let turns =
                wave.iter().zip(&folders).map(|(member, folder)| self.follow(lead, member, folder, rows));
            let turns: Vec<_> = turns.collect::<Result<_>>()?;
            let members =
                (number == 0).then_some((&self.leader, lead)).into_iter().chain(wave.iter().zip(&turns));
            self.fill_all(
                &members.map(|(member, turn)| Rows::new(member, turn)).collect::<Result<Vec<_>>>()?,
                fill,
            )?;
            if number == 0 && !wave.is_empty() {
                self.mark(rows.start)?;
            }
            turns.into_iter().try_for_each(|turn| turn.publish().map(drop))?;
        }
        Ok(())
    }

    /// Several arrays at once: a day of each is often one chunk, which is work for one thread.
    fn fill_all(&self, rows: &[Rows<'_>], fill: Fill<'_>) -> Result<()> {
        let folder = self.leader.array.folder();
        let running = match folder.options.threads {
            // The threads of each array would add up to more than were asked for.
            Some(_) => 1,
            None => Width::new(None, folder.store.traits().requests(), 0).running.min(AT_ONCE),
        };
        let workers = Workers::new(Width { computing: 1, running, bytes: 0 }, folder.monitor.clone());
        workers.for_each(rows.len(), WORTH_A_THREAD, |number| workers.blocking(|| fill(&rows[number])))
    }

    /// The turn to give `member` these `rows`, after cutting off those of an append that never finished.
    fn follow<'a>(
        &self,
        lead: &Turn<'_>,
        member: &Member,
        folder: &'a Folder,
        rows: &Range<u64>,
    ) -> Result<Turn<'a>> {
        let plan = |stored: &ArrayMetadata| {
            let length = member.length_in(stored)?;
            let is_unfinished = length > rows.start && self.leader.is_marked(rows.start)?;
            lead.confirm()?;
            match length == rows.start {
                true => Ok(member.shape_with(stored, rows.end)),
                false if is_unfinished => Ok(member.shape_with(stored, rows.start)),
                false => Err(Error::InvalidArgument(format!(
                    "cannot append: {} has length {length} on axis {}, but {:?} has {}",
                    folder.location, member.axis, self.leader.name, rows.start
                ))),
            }
        };
        loop {
            // The leader's turn has done the waiting, so nobody need wait for this one.
            let turn =
                Turn::take(folder, member.array.metadata().format(), Work::Writing, Duration::ZERO, plan)?;
            if turn.before()[member.axis] == rows.start {
                return Ok(turn);
            }
            turn.publish()?;
        }
    }

    /// Takes back what a failed append did. Whatever this cannot do is left as a kill would leave it.
    fn undo(&self, lead: Turn<'_>, rows: &Range<u64>, error: Error) -> Error {
        let cut_back = |member: &Member| {
            let (folder, none) = (member.array.folder(), rows.start..rows.start);
            self.follow(&lead, member, &folder, &none)?.publish().map(drop)
        };
        if self.leader.is_marked(rows.start).unwrap_or(false) {
            _ = self.followers.iter().try_for_each(cut_back).and_then(|()| self.unmark(rows.start));
        }
        _ = lead.abandon();
        let tidy = |member: &Member| {
            let mut reach = ArrayMetadata::clone(&member.array.metadata());
            let shape = member.shape_with(&reach, rows.end);
            reach.set_shape(&shape).is_ok() && member.array.clear_behind(reach).is_ok()
        };
        match self.members().all(tidy) {
            true => error,
            false => error.after(Changed::Leftovers(self.leader.array.shape())),
        }
    }

    fn mark(&self, start: u64) -> Result<()> {
        let Folder { store, options, .. } = &self.leader.array.state.folder;
        let key = self.leader.marker(start);
        zarr_store::Backoff::retry(|| store.update(&key)?.commit(options.sync))?;
        Ok(if options.sync { store.sync_folders(&[key]) } else { Ok(()) }?)
    }

    fn unmark(&self, start: u64) -> Result<()> {
        if self.followers.is_empty() {
            return Ok(());
        }
        Ok(self.leader.array.state.folder.store.delete(&self.leader.marker(start))?)
    }

    /// How many rows whole appends have stored, or `None` if the lengths differ for a reason other than an append.
    pub(crate) fn settled_length(&self) -> Result<Option<u64>> {
        // In this order no follower is behind the leader, however many appends run.
        let length = self.leader.stored_length()?;
        let others: Vec<u64> = self.followers.iter().map(Member::stored_length).collect::<Result<_>>()?;
        let is_explained = others.iter().all(|&other| other >= length)
            && (others.iter().all(|&other| other == length)
                || self.leader.is_marked(length)?
                || self.leader.stored_length()? > length);
        Ok(is_explained.then_some(length))
    }

    /// The stored metadata of each array, without the rows of an append that is not finished.
    pub(crate) fn settled_documents(&self) -> Result<Vec<(String, zarr_meta::Document)>> {
        let mut leading = None;
        let settled = |member: &Member| {
            let mut stored = node::load_array(&member.array.state.folder)?;
            let own = member.length_in(&stored)?;
            let shape = member.shape_with(&stored, own.min(*leading.get_or_insert(own)));
            stored.set_shape(&shape).map_err(|error| Error::InvalidArgument(error.to_string()))?;
            Ok((member.name.clone(), stored.as_document().clone()))
        };
        self.members().map(settled).collect()
    }
}
