//! Making a node, filling it, and only then letting it be opened.
//!
//! In a vacant folder the chunks go straight to their keys, and the metadata follows them. Over an old node, all
//! goes to a work folder first. Either way a claim marks the folder meanwhile. Where the store has locks, its
//! maker holds the folder's lock, so a claim that the next holder finds is a dead call's. Elsewhere a dead call
//! cannot be told from a slow one, so only overwriting takes a claim away, and its maker looks before it publishes.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use zarr_meta::{Document, Format, Json, NodeKind, Source};

use super::consolidated::node_replaced;
use super::document::is_node;
use super::entries::{CREATING, DRAFT, FILLING, delete_entries, entries};
use super::parents::make_parents;
use super::remove::{discard, empty, mark_removal};
use super::replace::Replacement;
use super::room::{Existing, Room, being_filled, make_room};
use super::transaction::{Locked, transact};
use super::write::{write, write_new};
use crate::folder::Folder;
use crate::{Error, Result};

/// Stores a new node with nothing in it, and the groups that are missing above it.
pub fn create(folder: &Folder, document: &Document, existing: Existing) -> Result<()> {
    let (lock, room) = enter(folder, document.format(), document.kind(), existing)?;
    if room == Room::Taken {
        return replace(folder, |_| Ok(document.clone()));
    }
    write_new(folder, document)?;
    // A rival that fills looks for a node after it has claimed, so at least one of the two sees the other.
    if !folder.store.traits().vouches_for_locks() && folder.get(FILLING)?.is_some() {
        document.keys().iter().try_for_each(|name| folder.store.delete(&folder.key(name)))?;
        return Err(being_filled(folder));
    }
    drop(lock);
    node_replaced(folder)
}

/// As [`create`], but first `fill` stores the node's chunks, or [publishes](super::publish) its members, in the
/// folder that it is given. If that fails, `folder` is as it was.
pub fn create_filled(
    folder: &Folder,
    document: &Document,
    existing: Existing,
    fill: impl FnOnce(&Folder) -> Result<()>,
) -> Result<()> {
    create_described(folder, document.format(), existing, |draft| fill(draft).map(|()| document.clone()))
}

/// As [`create_filled`], for a node whose document `fill` gives, having seen the values.
pub fn create_described(
    folder: &Folder,
    format: Format,
    existing: Existing,
    fill: impl FnOnce(&Folder) -> Result<Document>,
) -> Result<()> {
    // Not even a group may adopt what is there, since a failure empties the folder.
    let (lock, room) = enter(folder, format, NodeKind::Array, existing)?;
    if room == Room::Taken {
        return replace(folder, fill);
    }
    let claim = Claim::take(folder, Existing::Refuse)?;
    if !folder.store.traits().vouches_for_locks() && is_node(folder)? {
        claim.release();
        return Err(Error::already_exists(&folder.location));
    }
    match fill(folder).and_then(|document| claim.confirm().and_then(|()| write(folder, &document))) {
        Ok(()) => claim.release(),
        Err(error) => {
            _ = claim.abandon();
            return Err(error);
        }
    }
    drop(lock);
    node_replaced(folder)
}

fn enter<'a>(
    folder: &'a Folder,
    format: Format,
    adopts_as: NodeKind,
    existing: Existing,
) -> Result<(Locked<'a>, Room)> {
    folder.require_writable()?;
    make_parents(folder, format)?;
    let lock = Locked::new(folder, &[CREATING])?;
    Ok((lock, make_room(folder, adopts_as, existing)?))
}

fn replace(folder: &Folder, fill: impl FnOnce(&Folder) -> Result<Document>) -> Result<()> {
    // The drafts of killed calls may hold the very space that this one needs.
    let mut dead = entries(folder)?;
    dead.retain(|name| name.starts_with(DRAFT));
    let claim = Claim::take(folder, Existing::Replace)?;
    let work = format!("{DRAFT}{}", claim.token);
    let replacement = Replacement { folder, work: &work, claim: FILLING };
    let draft = replacement.draft()?;
    let outcome = delete_entries(folder, &dead)
        .and_then(|()| fill(&draft))
        .and_then(|document| write(&draft, &document))
        .and_then(|()| claim.confirm())
        .and_then(|()| replacement.vacate())
        .and_then(|()| replacement.occupy());
    // With no node in the folder, the draft may be all that there is of the data. The markers let the next try in.
    if outcome.is_ok() || is_node(folder).unwrap_or(false) {
        // What this leaves harms no reader, and goes with the node.
        _ = folder.store.delete_prefix(&folder.key(&format!("{work}/")));
        _ = replacement.unmark();
    }
    if outcome.is_ok() || claim.confirm().is_ok() {
        claim.release();
    }
    outcome
}

/// One call's mark on a folder.
struct Claim {
    /// Without syncing: a claim that a power loss takes leaves a folder that is refused, and nothing worse.
    folder: Folder,
    token: String,
}

impl Claim {
    fn take(folder: &Folder, earlier: Existing) -> Result<Self> {
        let mut folder = folder.clone();
        Arc::make_mut(&mut folder.options).sync = false;
        // A forked child has its parent's random keys.
        let token = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        transact(&folder, &[FILLING], |locked| {
            if earlier == Existing::Refuse && locked.get(FILLING)?.is_some_and(|held| !names(held, &token)) {
                return Err(being_filled(&folder));
            }
            locked.stage(FILLING, &token.as_str().into())
        })?;
        Ok(Self { folder, token })
    }

    fn confirm(&self) -> Result<()> {
        match self.folder.get(FILLING)?.is_some_and(|held| names(held, &self.token)) {
            true => Ok(()),
            false => Err(Error::conflict(self.folder.key(FILLING))),
        }
    }

    /// Beside a node a claim means nothing, so failing to remove it is no failure.
    fn release(self) {
        _ = self.folder.store.delete(&self.folder.key(FILLING));
    }

    /// Removes what was stored under the claim, unless the folder has become another's.
    fn abandon(self) -> Result<()> {
        let folder = &self.folder;
        self.confirm()?;
        if folder.store.traits().vouches_for_locks() {
            // The claim is marker enough, and a full disk would take no other.
            discard(folder, &[FILLING])?;
            return Ok(folder.store.delete(&folder.key(FILLING))?);
        }
        // Unlike a claim, this marker lets anyone finish the job.
        mark_removal(folder)?;
        folder.store.delete(&folder.key(FILLING))?;
        empty(folder)
    }
}

fn names(claim: Vec<u8>, token: &str) -> bool {
    Json::parse(claim).is_ok_and(|claim| claim.as_str() == Some(token))
}
