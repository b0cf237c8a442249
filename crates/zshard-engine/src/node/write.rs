//! Storing the metadata of a new node.

use zarr_meta::{Document, Json, Source};

use super::consolidated::node_replaced;
use super::remove::sync_name;
use super::transaction::{Locked, transact};
use crate::folder::Folder;
use crate::{Error, Result};

/// Stores a node's metadata over what is in its folder. It makes no parents, so a hierarchy can be written
/// with its root last.
pub fn publish(folder: &Folder, document: &Document) -> Result<()> {
    folder.require_writable()?;
    write(folder, document)?;
    node_replaced(folder)
}

/// Stores `document` in a folder that is the caller's.
pub(super) fn write(folder: &Folder, document: &Document) -> Result<()> {
    let files = node_key_last(document);
    transact(folder, &document.keys(), |locked| stage(locked, &files))?;
    sync_name(folder)
}

/// Stores `document`, unless a rival has stored one first.
pub(super) fn write_new(folder: &Folder, document: &Document) -> Result<()> {
    let mut files = node_key_last(document);
    // Without locks, the node's key decides a race, and the loser must write nothing.
    if !folder.store.traits().locks() {
        files.reverse();
    }
    transact(folder, &document.keys(), |locked| match locked.get(document.key())? {
        Some(_) => Err(Error::already_exists(&folder.location)),
        None => stage(locked, &files),
    })?;
    sync_name(folder)
}

/// In this order a node never opens without its attributes.
fn node_key_last(document: &Document) -> Vec<(&'static str, Json)> {
    document.keys().into_iter().zip(document.contents()).rev().collect()
}

fn stage(locked: &mut Locked<'_>, files: &[(&'static str, Json)]) -> Result<()> {
    files.iter().try_for_each(|(name, content)| locked.stage(name, content))
}
