//! Deciding whether a folder may take a new node. Files that are no part of a node are never deleted.

use zarr_meta::NodeKind;

use super::document::{is_node, is_node_key};
use super::entries::{CREATING, FILLING, REMOVING, entries};
use super::remove::empty;
use super::transaction::Locked;
use crate::folder::Folder;
use crate::{Error, Result};

/// What to do about a node that is where a new one is to be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Existing {
    #[default]
    Refuse,
    Replace,
}

/// From the `overwrite` of a public builder.
impl From<bool> for Existing {
    fn from(overwrite: bool) -> Self {
        if overwrite { Self::Replace } else { Self::Refuse }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Room {
    /// Nothing there could be taken for a part of the new node.
    Vacant,
    /// A node is there, untouched, that may be replaced.
    Taken,
}

/// Refuses `folder` as creating an array there would, or says what it holds. It makes no parents.
pub fn find_room(folder: &Folder, existing: Existing) -> Result<Room> {
    folder.require_writable()?;
    let _lock = Locked::new(folder, &[CREATING])?;
    make_room(folder, NodeKind::Array, existing)
}

pub(super) fn being_filled(folder: &Folder) -> Error {
    Error::occupied(
        &folder.location,
        "a node that another call is filling, or that a killed one left to be overwritten",
    )
}

/// Clears away what unfinished calls left. The caller holds the folder's lock.
pub(super) fn make_room(folder: &Folder, kind: NodeKind, existing: Existing) -> Result<Room> {
    let entries = entries(folder)?;
    let has = |name: &str| entries.iter().any(|entry| entry == name);
    if entries.iter().any(|entry| is_node_key(entry)) {
        return match existing {
            Existing::Refuse => Err(Error::already_exists(&folder.location)),
            Existing::Replace => Ok(Room::Taken),
        };
    }
    if has(FILLING) && existing == Existing::Refuse && !folder.store.traits().vouches_for_locks() {
        return Err(being_filled(folder));
    }
    if has(FILLING) || has(REMOVING) {
        return empty(folder).map(|()| Room::Vacant);
    }
    let (leftovers, others): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| zarr_meta::is_metadata_name(entry));
    for entry in others {
        // Nodes without a group around them may be given one.
        let is_member = kind == NodeKind::Group && entry.ends_with('/') && is_node(&folder.child(entry)?)?;
        if !is_member && !is_only_markers(folder, entry)? {
            let what = format!("a folder that holds {entry:?} and is not a Zarr node");
            return Err(Error::occupied(&folder.location, what));
        }
    }
    leftovers.into_iter().try_for_each(|name| folder.store.delete(&folder.key(name)))?;
    Ok(Room::Vacant)
}

/// Whether `entry` is a folder of an object store with nothing in it but the empty objects that consoles make for
/// folders. Those are listed, but cannot be opened or deleted.
fn is_only_markers(folder: &Folder, entry: &str) -> Result<bool> {
    if folder.store.traits().locks() || !entry.ends_with('/') {
        return Ok(false);
    }
    for key in folder.store.list(&folder.key(entry))? {
        if folder.store.open(&key)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
