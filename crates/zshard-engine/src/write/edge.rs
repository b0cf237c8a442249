//! By what right a shard is changed, given that others may be at work past the array's edge.
//!
//! Every question here is asked *after* the shard's version is fixed, and answered from the metadata as it is then.
//! A writer that gets the turn later replaces that version before it publishes anything in the shard, so a change
//! that was allowed either lands first or is refused. That is all the fencing there is.

use std::sync::Arc;

use zarr_store::protocol::Removal;
use zarr_store::{Object, Update};

use super::turn::Permit;
use crate::call::{Call, Origin};
use crate::layout::{ShardAddress, bounds};
use crate::node::{Edge, Stragglers};
use crate::{Result, node};

/// What lets a writer change a shard, as the top of this file explains.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// It changes only elements inside the shape.
    Inside,
    /// Its writer has the turn.
    Turn(&'a Permit),
    /// It clears what lies past this shape, unless the array has come to reach there.
    Leftovers(&'a [u64]),
}

/// What becomes of a shard that is left with no chunks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Emptied {
    StaysAbsent,
    Deleted,
    /// It is stored with nothing in it, since a late request could create it again if it were absent.
    Blank,
}

impl Right<'_> {
    /// Whether the shard's version must be fixed even by a change that replaces all of it.
    pub(super) fn is_claim(self) -> bool {
        matches!(self, Self::Turn(permit) if permit.claim.is_some())
    }

    /// Fixes the version of a shard that will not be copied from.
    pub(super) fn fix(self, call: &Call<'_>, update: &mut dyn Update) -> Result<Option<Arc<dyn Object>>> {
        Ok(call.io(|| if self.is_claim() { update.supersede() } else { update.current() })?)
    }

    /// Whether the change may go ahead. It fails if the turn was lost.
    pub(super) fn allows(self, call: &Call<'_>, address: &ShardAddress) -> Result<bool> {
        match self {
            Self::Turn(permit) if self.is_claim() => {
                permit.require_held(call.folder, &call.edge()?).map(|()| true)
            }
            // With locks, whoever clears leftovers holds the metadata's.
            Self::Leftovers(limits) if !call.traits.vouches_for_locks() => {
                let edge = call.edge()?;
                let reach = edge.reach();
                let has_grown = reach.iter().zip(limits).any(|(now, then)| now > then);
                Ok(edge.metadata.stores_like(&call.layout.metadata)
                    && !(has_grown && call.starts_inside(address, &reach)))
            }
            _ => Ok(true),
        }
    }

    /// Whether the shard must be stored anew even if nothing in it changes, to void late requests for it.
    pub(super) fn must_fence(self, call: &Call<'_>, address: &ShardAddress) -> bool {
        matches!(self, Self::Turn(permit) if call.may_be_hit(address, permit.stragglers.as_ref()))
    }

    pub(super) fn emptied(
        self,
        call: &Call<'_>,
        address: &ShardAddress,
        update: &mut dyn Update,
    ) -> Result<Emptied> {
        if self.must_fence(call, address) {
            return Ok(Emptied::Blank);
        }
        let is_exposed = match self {
            Self::Inside => call.origin == Origin::Stored,
            Self::Turn(_) => false,
            // What arrives past the edge is cleared before any shape shows it.
            Self::Leftovers(limits) => call.starts_inside(address, limits),
        };
        Ok(match call.io(|| update.removal())? {
            Removal::Needless => Emptied::StaysAbsent,
            Removal::Unsafe => Emptied::Blank,
            Removal::Safe if !is_exposed || call.traits.vouches_for_locks() => Emptied::Deleted,
            Removal::Safe if call.may_be_hit(address, call.edge()?.notes.stragglers.as_ref()) => {
                Emptied::Blank
            }
            Removal::Safe => Emptied::Deleted,
        })
    }
}

impl Call<'_> {
    fn edge(&self) -> Result<Edge> {
        self.io(|| Edge::read(self.folder, self.layout.metadata.format()))
    }

    /// Whether any of the shard lies inside `shape`.
    pub(super) fn starts_inside(&self, address: &ShardAddress, shape: &[u64]) -> bool {
        bounds(&self.layout.shards, &address.coords).zip(shape).all(|(side, &length)| side.start < length)
    }

    /// Whether all of the shard lies inside `shape`.
    pub(super) fn ends_inside(&self, address: &ShardAddress, shape: &[u64]) -> bool {
        bounds(&self.layout.shards, &address.coords).zip(shape).all(|(side, &length)| side.end <= length)
    }

    fn may_be_hit(&self, address: &ShardAddress, stragglers: Option<&Stragglers>) -> bool {
        stragglers.is_some_and(|them| {
            self.starts_inside(address, &them.reach) && !self.ends_inside(address, &them.start)
        })
    }

    /// Whether what lies past the array's edge may be discarded.
    ///
    /// An append that wrote there before the shard's version was fixed either still has the turn, or has stored its
    /// shape. One that writes later merges with what this update stores.
    pub(crate) fn edge_is_settled(&self) -> Result<bool> {
        if self.origin != Origin::Stored {
            return Ok(true);
        }
        let key = node::array_key(self.folder, &self.layout.metadata);
        if self.traits.vouches_for_locks() && self.folder.store.is_locked(&key)? {
            return Ok(false);
        }
        let edge = self.edge()?;
        Ok(edge.notes.claim.is_none() && edge.metadata.shape() == self.layout.shape())
    }
}
