//! The turn to change an array's shape, which one writer has at a time.
//!
//! What lies past the stored shape may be anything, since a writer can be killed at any step. So the holder of the
//! turn writes or clears a region first, and only then [publishes](Turn::publish) the shape that shows it.
//!
//! Where the store locks, the turn is the lock on the metadata. Elsewhere it is a claim that is stored with the
//! metadata. A claim cannot end with its process, so a writer that has waited out its term takes it away. Nothing
//! rests on that term being long enough: the old holder can no longer publish, and [`Right`](super::Right) keeps its
//! requests off what the new one writes.

use std::io;
use std::time::Duration;

use zarr_meta::{ArrayMetadata, Format};
use zarr_store::{Backoff, Update, patience, protocol};

use crate::folder::Folder;
use crate::layout::Layout;
use crate::node::{Claim, Edge, Stragglers, Work, array_key};
use crate::{Changed, Error, Monitor, Result};

/// The shortest and the longest pause between two looks at another writer's claim.
const POLL: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

/// See the [module](self).
pub struct Turn<'a> {
    folder: &'a Folder,
    before: Vec<u64>,
    /// The metadata with the new shape.
    after: Edge,
    /// The lock or the version of the metadata, unless there is a claim.
    update: Option<Box<dyn Update + 'a>>,
    /// Whether the metadata must be stored even if the shape stays.
    has_revoked: bool,
    permit: Permit,
}

/// What the threads that write for a [`Turn`] need of it.
#[derive(Debug, Clone)]
pub struct Permit {
    pub(super) claim: Option<u64>,
    pub(super) stragglers: Option<Stragglers>,
}

impl<'a> Turn<'a> {
    /// Waits for the turn at the array in `folder`, last seen in `format`. `plan` gives the new shape for the stored
    /// metadata, and may be asked more than once. Without locks, others wait for `term` at most.
    pub fn take(
        folder: &'a Folder,
        format: Format,
        work: Work,
        term: Duration,
        plan: impl Fn(&ArrayMetadata) -> Result<Vec<u64>>,
    ) -> Result<Self> {
        let locks = folder.store.traits().vouches_for_locks();
        let mut overdue = None;
        again_after_conflict(folder, || {
            loop {
                let (mut edge, update) = Edge::open(folder, format)?;
                let (before, shape) = (edge.metadata.shape().to_vec(), plan(&edge.metadata)?);
                let mut metadata = edge.metadata.clone();
                metadata.set_shape(&shape).map_err(|error| Error::InvalidArgument(error.to_string()))?;
                Layout::compile(folder, metadata.clone())?;

                let has_revoked = edge.notes.claim.is_some();
                if let Some(claim) = edge.notes.claim.clone().filter(|claim| overdue != Some(claim.id)) {
                    drop(update);
                    overdue = wait_out(folder, format, claim)?;
                    continue;
                }
                edge.notes.revoke(&before);
                // Its holder does not take the lock, so it must be able to learn of this before any shard changes.
                if has_revoked && locks {
                    edge.store(folder, update)?;
                    continue;
                }

                let mut permit = Permit { claim: None, stragglers: edge.notes.stragglers.clone() };
                let after = Edge { metadata, notes: edge.notes.clone() };
                let grows = !shape.contains(&0) && shape.iter().zip(&before).any(|(new, old)| new > old);
                if locks || !grows {
                    return Ok(Self { folder, before, after, update: Some(update), has_revoked, permit });
                }
                let id = *permit.claim.insert(u64::from_le_bytes(protocol::stamp()).max(1));
                edge.notes.claim = Some(Claim { id, term, reach: shape, work });
                edge.store(folder, update).map_err(|error| {
                    match error.changed().is_some() || is_in_doubt(&error) {
                        true => error.after(Changed::Leftovers(before.clone())),
                        false => error,
                    }
                })?;
                return Ok(Self { folder, before, after, update: None, has_revoked, permit });
            }
        })
    }

    /// The shape that is stored.
    pub fn before(&self) -> &[u64] {
        &self.before
    }

    /// The metadata with the new shape, by which to write.
    pub fn after(&self) -> &ArrayMetadata {
        &self.after.metadata
    }

    pub fn permit(&self) -> &Permit {
        &self.permit
    }

    /// Fails with an error that [`is_overtaken`] if another writer has taken the turn away.
    pub fn confirm(&self) -> Result<()> {
        if self.permit.claim.is_none() {
            return Ok(());
        }
        self.permit.require_held(self.folder, &Edge::read(self.folder, self.after().format())?)
    }

    /// Stores the new shape, ends the turn, and gives the metadata. Consolidated metadata is left to the caller.
    ///
    /// After an error that [`is_overtaken`], start again from [`take`](Self::take). Any other says whether the shape
    /// is or may be stored. If it says nothing, the shape is not and never will be.
    pub fn publish(mut self) -> Result<ArrayMetadata> {
        let (folder, shape) = (self.folder, self.after.metadata.shape().to_vec());
        let stored = match self.update.take() {
            Some(_) if shape == self.before && !self.has_revoked => Ok(self.after.metadata.clone()),
            Some(update) => match self.after.store(folder, update) {
                Err(Error::Conflict { .. }) => Err(overtaken(folder, self.after())),
                outcome => outcome.map(|()| self.after.metadata.clone()),
            },
            None => self.end_claim(|edge| {
                edge.notes.claim = None;
                edge.metadata.set_shape(&shape).map_err(|error| Error::InvalidArgument(error.to_string()))
            }),
        };
        stored.map_err(|error| {
            if is_overtaken(&error) || error.changed().is_some() {
                return error;
            }
            // Once the claim is ended in another way, the request whose answer was lost can take no effect.
            let is_void = self.permit.claim.is_some() && self.abandon().is_ok();
            match is_in_doubt(&error) && !is_void {
                true => error.after(Changed::Perhaps(Box::new(Changed::Shape(shape)))),
                false => error,
            }
        })
    }

    /// Ends the turn with the shape as it was. Dropping it does too, but then others wait out its claim.
    pub fn abandon(self) -> Result<()> {
        if self.permit.claim.is_none() {
            return Ok(());
        }
        let revoke = |edge: &mut Edge| {
            edge.notes.revoke(&self.before);
            Ok(())
        };
        self.end_claim(revoke).map(drop)
    }

    /// Applies `end` to the metadata as it is now, since attributes change without the turn.
    fn end_claim(&self, end: impl Fn(&mut Edge) -> Result<()>) -> Result<ArrayMetadata> {
        let folder = self.folder;
        again_after_conflict(folder, || {
            let (mut edge, update) = Edge::open(folder, self.after().format())?;
            self.permit.require_held(folder, &edge)?;
            end(&mut edge)?;
            edge.store(folder, update).map(|()| edge.metadata)
        })
    }
}

impl Permit {
    /// Fails unless `edge` still has this turn's claim.
    pub(super) fn require_held(&self, folder: &Folder, edge: &Edge) -> Result<()> {
        let is_held = edge.notes.claim.as_ref().map(|claim| claim.id) == self.claim;
        if is_held { Ok(()) } else { Err(overtaken(folder, &edge.metadata)) }
    }
}

/// Waits for the writer that has a claim, if any, and takes the claim away if that does not finish.
pub(super) fn end_dead_claim(folder: &Folder, format: Format) -> Result<()> {
    match Edge::read(folder, format) {
        Ok(edge) if edge.notes.claim.is_some() => {}
        Ok(_) | Err(Error::NotFound { .. }) => return Ok(()),
        Err(error) => return Err(error),
    }
    let turn =
        Turn::take(folder, format, Work::Clearing, Duration::ZERO, |stored| Ok(stored.shape().to_vec()))?;
    match turn.publish() {
        Err(error) if !is_overtaken(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Waits until there is no claim, or one has lasted for its whole term. Gives the id of such a one.
///
/// Time is counted in this writer's own pauses, so no two clocks are compared.
fn wait_out(folder: &Folder, format: Format, mut claim: Claim) -> Result<Option<u64>> {
    let mut waited = Duration::ZERO;
    while waited < claim.term {
        let pause = (waited / 2).clamp(POLL.0, POLL.1);
        patience::sleep(pause)?;
        waited += pause;
        match Edge::read(folder, format)?.notes.claim {
            None => return Ok(None),
            Some(next) if next.id != claim.id => (claim, waited) = (next, Duration::ZERO),
            Some(_) => {}
        }
    }
    Ok(Some(claim.id))
}

fn again_after_conflict<T>(folder: &Folder, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let _watch = folder.monitor.as_ref().map(Monitor::watch);
    Backoff::retry_if(|error| matches!(error, Error::Conflict { .. }), patience::sleep, attempt)
}

/// Not an [`Error::Conflict`], which each shard's edit would try again by itself.
#[derive(Debug, thiserror::Error)]
#[error("another writer took the turn to change the shape")]
struct Overtaken;

fn overtaken(folder: &Folder, metadata: &ArrayMetadata) -> Error {
    Error::io(array_key(folder, metadata), io::Error::other(Overtaken))
}

/// Whether `error` ended a turn because another writer took it. The shape was not changed.
pub fn is_overtaken(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.get_ref().is_some_and(|cause| cause.is::<Overtaken>()))
}

/// Whether `error` ended a request that may have taken effect, or may still do so.
pub(crate) fn is_in_doubt(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if protocol::is_in_doubt(source))
}
