//! Deleting a node.
//!
//! A chunk that is missing reads as the fill value. So all metadata goes first, that of members and the copies in
//! groups above too, and only then any chunk. Wherever this is cut short, each node is whole or does not open, and
//! a marker lets the next try go on.

use std::io::ErrorKind;

use zarr_meta::NodeKind;

use super::consolidated::{if_visible, node_replaced};
use super::document::{is_node, is_node_key, read};
use super::entries::{CREATING, FILLING, REMOVING, delete_entries, entries, is_link};
use super::transaction::{Locked, note_loss, transact};
use crate::folder::Folder;
use crate::{Changed, Error, Result};

/// Deletes the node at `folder` and all below it.
pub fn delete(folder: &Folder) -> Result<()> {
    folder.require_writable()?;
    if !is_node(folder)? && folder.get(REMOVING)?.is_none() && folder.get(FILLING)?.is_none() {
        // Only a copy may still list it, if an earlier try was cut short.
        node_replaced(folder)?;
        return Err(folder.not_found());
    }
    let removed = if is_link(folder) { delete_folder(folder) } else { delete_stored(folder) };
    note_loss();
    removed.map_err(|error| if_removed(folder, error))?;
    sync_name(folder)?;
    node_replaced(folder)
}

/// Has `error` say so if the node at `folder` is gone.
pub(super) fn if_removed(folder: &Folder, error: Error) -> Error {
    match is_node(folder) {
        Ok(true) => error,
        Ok(false) => error.after(Changed::Removed),
        Err(_) => error.after(Changed::Perhaps(Box::new(Changed::Removed))),
    }
}

fn delete_stored(folder: &Folder) -> Result<()> {
    let with_marker = || {
        let _lock = Locked::new(folder, &[CREATING])?;
        empty(folder)?;
        // Only a store with locks has a folder left.
        if folder.store.traits().locks() { delete_folder(folder) } else { Ok(()) }
    };
    match with_marker() {
        // Deleting is how room is made, so it must do without any.
        Err(Error::Io { source, .. })
            if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
        {
            _ = delete_metadata(folder, &[]);
            delete_folder(folder)
        }
        // On NFS, and on Windows without NTFS, the open lock keeps its name, and so the folder, which is empty now.
        Err(Error::Io { source, .. })
            if source.kind() == ErrorKind::DirectoryNotEmpty && entries(folder)?.is_empty() =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

fn delete_folder(folder: &Folder) -> Result<()> {
    Ok(folder.store.delete_prefix(&folder.prefix)?)
}

/// Empties the folder of a node, or of what is left of one.
pub(super) fn empty(folder: &Folder) -> Result<()> {
    mark_removal(folder)?;
    if !folder.store.traits().locks() {
        delete_metadata(folder, &[])?;
        node_replaced(folder)?;
        return delete_folder(folder);
    }
    // Entry by entry, to keep the lock that is in this folder.
    discard(folder, &[REMOVING])?;
    Ok(folder.store.delete(&folder.key(REMOVING))?)
}

pub(super) fn mark_removal(folder: &Folder) -> Result<()> {
    transact(folder, &[REMOVING], |locked| locked.stage(REMOVING, &"an unfinished removal".into()))
}

/// Deletes all in `folder` but the entries in `keep`, one of which must mark the folder as unfinished.
pub fn discard(folder: &Folder, keep: &[&str]) -> Result<()> {
    delete_metadata(folder, keep)?;
    node_replaced(folder)?;
    delete_rest(folder, keep)
}

pub(super) fn others(folder: &Folder, keep: &[&str]) -> Result<Vec<String>> {
    let mut names = entries(folder)?;
    names.retain(|name| !keep.contains(&name.as_str()));
    Ok(names)
}

pub(super) fn delete_rest(folder: &Folder, keep: &[&str]) -> Result<()> {
    delete_entries(folder, &others(folder, keep)?)?;
    // No old chunk may come back after a power loss that new metadata survives.
    sync_entries(folder)
}

/// Makes the node at `folder` stop opening, then each one below it.
pub(super) fn delete_metadata(folder: &Folder, keep: &[&str]) -> Result<()> {
    // What is damaged or half deleted may have been a group.
    let is_array = matches!(read(folder), Ok(Some(node)) if node.kind() == NodeKind::Array);
    let names = others(folder, keep)?;
    delete_node_keys(folder, &names)?;
    for name in names.iter().filter(|name| name.ends_with('/') && !is_array) {
        let Ok(below) = folder.child(name) else { continue };
        if is_link(&below) {
            continue;
        }
        if folder.store.traits().requests() == 0 {
            delete_metadata(&below, &[])?;
        } else {
            // One listing, where going folder by folder would take a request for each.
            let keys = below.store.list(&below.prefix)?;
            let names = keys.iter().filter_map(|key| key.strip_prefix(&below.prefix));
            delete_node_keys(&below, &names.map(str::to_owned).collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

/// Deletes those of `names` that make a node, or list its members.
pub(super) fn delete_node_keys(folder: &Folder, names: &[String]) -> Result<()> {
    let is_copy = |name: &str| name.rsplit('/').next() == Some(zarr_meta::Format::V2.consolidated_key());
    let names: Vec<_> = names.iter().filter(|name| is_node_key(name) || is_copy(name)).cloned().collect();
    if names.is_empty() {
        return Ok(());
    }
    let deleted = delete_entries(folder, &names);
    note_loss();
    deleted.and_then(|()| sync_entries(folder))
}

/// Makes the coming and going of entries in `folder` survive a power loss.
pub(super) fn sync_entries(folder: &Folder) -> Result<()> {
    if folder.options.sync {
        folder.store.sync_folders(&[folder.key(REMOVING)])?;
    }
    Ok(())
}

/// Makes the coming or going of the folder itself survive a power loss.
pub(super) fn sync_name(folder: &Folder) -> Result<()> {
    let Some((parent, name)) = folder.parent().filter(|_| folder.options.sync) else { return Ok(()) };
    if_visible(parent.store.sync_folders(&[parent.key(&name)]).map(Some).map_err(Error::from)).map(drop)
}
