//! Keeps a handle from using an array that has been deleted, replaced or cut short behind it.
//!
//! A write looks at the stored metadata before it begins, and a read after it ends: a node's metadata leaves before its
//! chunks do, so if it is still the same, what was read belonged to it. A read that met only shards which were known
//! at the last look needs no new one. On an object store a look is a request, so there it is taken less often.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use ndslice::{Cuts, Selection};
use zarr_meta::{ArrayMetadata, Document};

use super::{Array, State};
use crate::call::Origin;
use crate::layout::Layout;
use crate::node::Witness;
use crate::{Error, Result, node};

/// How long an object store's metadata is trusted while this process deletes, replaces and shrinks nothing.
const TRUST: Duration = Duration::from_secs(5);

/// Where a handle's metadata was read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Basis {
    OwnDocument,
    /// Perhaps in consolidated metadata, which some stores have in place of the members' documents.
    Listing,
}

/// A handle's last look at the stored metadata.
pub(super) struct Look {
    seen: ArcSwapOption<(Witness, ArrayMetadata)>,
    has_document: AtomicBool,
    /// The index cache's count of news, and the process's of losses, from just before it.
    news: AtomicU64,
    losses: AtomicU64,
    opened: Instant,
    /// Milliseconds after `opened`.
    taken: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    BeforeWrite,
    AfterRead,
    /// Another array's chunks look like damage.
    AfterDamage,
}

impl Look {
    pub(super) fn new(basis: Basis) -> Self {
        Self {
            seen: ArcSwapOption::empty(),
            has_document: AtomicBool::new(basis == Basis::OwnDocument),
            news: AtomicU64::new(u64::MAX),
            losses: AtomicU64::new(node::losses()),
            opened: Instant::now(),
            taken: AtomicU64::new(0),
        }
    }

    fn age(&self) -> Duration {
        self.opened.elapsed().saturating_sub(Duration::from_millis(self.taken.load(Relaxed)))
    }

    fn note(&self, news: u64, losses: u64) {
        self.news.store(news, Relaxed);
        self.losses.store(losses, Relaxed);
        self.taken.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    /// Makes the next look due, wherever the array is.
    fn distrust(&self) {
        self.note(u64::MAX, u64::MAX);
    }
}

impl Array {
    /// Checks that the stored array takes chunks as `known` describes them.
    pub(super) fn require_current(&self, known: &ArrayMetadata) -> Result<()> {
        self.look(known, Occasion::BeforeWrite).map(drop)
    }

    /// `outcome`, if reading `selections` with `layout` has read the array that it describes. The caller must not
    /// hold the batches' lock.
    #[inline]
    pub(super) fn vouch<'a, T>(
        &self,
        layout: &Arc<Layout>,
        mut selections: impl Iterator<Item = &'a Selection>,
        outcome: Result<T>,
    ) -> Result<T> {
        let occasion = match &outcome {
            Ok(_) => Occasion::AfterRead,
            Err(Error::Corrupt { .. } | Error::MissingChunk { .. }) => Occasion::AfterDamage,
            Err(_) => return outcome,
        };
        let Some(shorter) = self.look(&layout.metadata, occasion)? else { return outcome };
        if !selections.any(|selection| reaches_past(selection, layout.shape(), &shorter).unwrap_or(true)) {
            return outcome;
        }
        // If it is this handle that is shrinking the array, the read merely met a write.
        drop(self.exclusive()?);
        if !Arc::ptr_eq(layout, &self.state.layout.load()) {
            return outcome;
        }
        Err(Error::InvalidArgument(format!(
            "{} has shrunk from {:?} to {shorter:?}: open it again, or refresh this handle",
            self.location(),
            layout.shape()
        )))
    }

    /// Fails unless the stored array is like `known`. Gives its shape if that is shorter along some axis.
    #[inline]
    fn look(&self, known: &ArrayMetadata, occasion: Occasion) -> Result<Option<Vec<u64>>> {
        let State { folder, origin, look, .. } = &*self.state;
        let (news, losses) = (folder.indexes.news(), node::losses());
        let is_called_for = occasion != Occasion::AfterRead || news != look.news.load(Relaxed);
        let is_due = match folder.store.traits().locks() {
            _ if *origin != Origin::Stored => false,
            true => is_called_for,
            false if occasion == Occasion::AfterDamage || losses != look.losses.load(Relaxed) => true,
            false => is_called_for && look.age() > TRUST,
        };
        if !is_due {
            return Ok(None);
        }
        let outcome = self.compare(known);
        match outcome {
            Ok(None) => look.note(news, losses),
            _ => look.distrust(),
        }
        outcome
    }

    fn compare(&self, known: &ArrayMetadata) -> Result<Option<Vec<u64>>> {
        let State { folder, look, .. } = &*self.state;
        let seen = match look.seen.load_full() {
            Some(seen) if seen.0.holds(folder)? => seen,
            _ => {
                let mut witness = Witness::default();
                let (format, kind) = (known.format(), known.as_document().kind());
                let document = Document::read_as(format, kind, &mut witness.reading(folder))?;
                let Some(document) = document else {
                    return match node::read(folder)? {
                        Some(_) => Err(self.replaced()),
                        None if look.has_document.load(Relaxed) => Err(folder.not_found()),
                        None => Ok(None),
                    };
                };
                let seen = Arc::new((witness, node::lower(folder, document)?));
                look.seen.store(Some(Arc::clone(&seen)));
                look.has_document.store(true, Relaxed);
                seen
            }
        };
        let stored = &seen.1;
        self.require_alike(known, stored)?;
        let is_shorter = stored.shape().iter().zip(known.shape()).any(|(now, then)| now < then);
        Ok(is_shorter.then(|| stored.shape().to_vec()))
    }

    /// Refuses a `stored` array that differs from the `known` one in more than its shape and attributes.
    pub(super) fn require_alike(&self, known: &ArrayMetadata, stored: &ArrayMetadata) -> Result<()> {
        if known.stores_like(stored) { Ok(()) } else { Err(self.replaced()) }
    }

    fn replaced(&self) -> Error {
        Error::InvalidArgument(format!(
            "{} has been replaced by an array with another type, fill value, chunks or codecs: \
             open it again, or refresh this handle outside a batch",
            self.location()
        ))
    }
}

/// Whether `selection`, of an array of `shape`, has an element that one of shape `other` lacks.
fn reaches_past(selection: &Selection, shape: &[u64], other: &[u64]) -> Result<bool> {
    let halves = |(&length, &kept): (&u64, &u64)| Cuts::from_runs(&[(kept.max(1), 1), (length.max(1), 1)]);
    let grid = shape.iter().zip(other).map(halves).collect::<Result<Vec<_>, _>>()?;
    let plan = selection.plan(shape, &[&grid])?;
    let pieces = plan.whole().split(&grid)?;
    Ok((0..pieces.len()).any(|number| other.contains(&0) || pieces.piece(number).cell().any(|cell| cell > 0)))
}
