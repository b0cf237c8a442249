//! Creating, replacing and deleting nodes.

use std::io::ErrorKind;

use zarr_meta::{Attributes, Document, Format, NodeKind, Source};

use super::consolidated::{if_visible, node_replaced};
use super::transaction::note_change;
use super::tree::{is_node, node_keys};
use super::{Locked, read, transact};
use crate::folder::Folder;
use crate::folder::check_name;
use crate::{Error, Result};

/// Locked, never written, by whoever creates a node: one lock for both formats and both kinds.
const CREATING: &str = ".zshard-creating";
/// Marks what is left of a node whose metadata is gone. It sorts last, so an object store deletes it last.
const REMOVING: &str = "~zshard-removing";

/// Begins the name of a file that a conversion puts in its target for a moment. Web servers hide names with a dot.
pub const MARK: &str = "zshard-mark-";

/// Stores a new node, and the groups that are missing above it.
pub fn create(folder: &Folder, document: &Document, overwrite: bool) -> Result<()> {
    folder.require_writable()?;
    make_parents(folder, document.format())?;
    let lock = Locked::new(folder, &[CREATING])?;
    make_room(folder, document.kind(), overwrite)?;
    write(folder, document, true)?;
    drop(lock);
    node_replaced(folder)
}

/// Refuses `folder` as [`create`] would for an array, or else empties it. It makes no parents.
pub fn clear(folder: &Folder, overwrite: bool) -> Result<()> {
    folder.require_writable()?;
    let lock = Locked::new(folder, &[CREATING])?;
    make_room(folder, NodeKind::Array, overwrite)?;
    drop(lock);
    node_replaced(folder)
}

/// Stores a node's metadata over what is in its folder. It makes no parents, so a hierarchy can be written
/// with its root last.
pub fn publish(folder: &Folder, document: &Document) -> Result<()> {
    folder.require_writable()?;
    write(folder, document, false)?;
    node_replaced(folder)
}

/// Deletes the node at `folder` and all below it.
pub fn delete(folder: &Folder) -> Result<()> {
    folder.require_writable()?;
    // Only a copy may still list it, if an earlier try was cut short.
    let existed = is_node(folder)? || folder.get(REMOVING)?.is_some();
    // Of a link to a node, only the link goes.
    let removed = match existed {
        false => Ok(()),
        true if folder.location.on_disk().is_some_and(|path| path.is_symlink()) => delete_folder(folder),
        true => delete_stored(folder),
    };
    note_change();
    removed?;
    sync_name(folder)?;
    node_replaced(folder)?;
    if existed { Ok(()) } else { Err(folder.not_found()) }
}

fn delete_stored(folder: &Folder) -> Result<()> {
    let with_marker = || {
        let _lock = Locked::new(folder, &[CREATING])?;
        remove(folder, &entries(folder)?)?;
        // Only a store with locks has a folder left.
        if folder.store.traits().locks() { delete_folder(folder) } else { Ok(()) }
    };
    match with_marker() {
        // Deleting is how room is made, so it must do without any.
        Err(Error::Io { source, .. })
            if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
        {
            _ = node_keys().into_iter().try_for_each(|name| folder.store.delete(&folder.key(name)));
            delete_folder(folder)
        }
        outcome => outcome,
    }
}

fn delete_folder(folder: &Folder) -> Result<()> {
    Ok(folder.store.delete_prefix(&folder.prefix)?)
}

fn already_exists(folder: &Folder) -> Error {
    Error::already_exists(&folder.location)
}

fn write(folder: &Folder, document: &Document, only_if_absent: bool) -> Result<()> {
    let mut files: Vec<_> = document.keys().into_iter().zip(document.contents()).collect();
    // The key that makes it a node comes last, so that it never opens without its attributes. But without locks,
    // that key decides a race, and the loser must write nothing.
    if folder.store.traits().locks() || !only_if_absent {
        files.reverse();
    }
    transact(folder, &document.keys(), |locked| {
        if only_if_absent && locked.get(document.key())?.is_some() {
            return Err(already_exists(folder));
        }
        files.iter().try_for_each(|(name, content)| locked.stage(name, content))
    })?;
    sync_name(folder)
}

/// Makes the coming or going of the folder itself survive a power loss.
fn sync_name(folder: &Folder) -> Result<()> {
    let Some((parent, name)) = folder.parent().filter(|_| folder.options.sync) else { return Ok(()) };
    if_visible(parent.store.sync_folders(&[parent.key(&name)]).map(Some).map_err(Error::from)).map(drop)
}

/// What file managers, editors, file systems and killed conversions drop into any folder.
fn is_stray(entry: &str) -> bool {
    const NAMES: [&str; 8] = [
        ".DS_Store",
        "Thumbs.db",
        "desktop.ini",
        ".directory",
        ".gitkeep",
        ".keep",
        ".ipynb_checkpoints/",
        "lost+found/",
    ];
    NAMES.contains(&entry) || ["._", ".nfs", MARK].iter().any(|start| entry.starts_with(start))
}

fn entries(folder: &Folder) -> Result<Vec<String>> {
    let mut entries = folder.store.list_dir(&folder.prefix)?;
    entries.retain(|entry| !is_stray(entry));
    Ok(entries)
}

/// Leaves nothing in the folder that could be taken for a part of the new node.
fn make_room(folder: &Folder, kind: NodeKind, overwrite: bool) -> Result<()> {
    let entries = entries(folder)?;
    let has = |name: &str| entries.iter().any(|entry| entry == name);
    match node_keys().into_iter().any(has) {
        true if !overwrite => return Err(already_exists(folder)),
        true => return remove(folder, &entries),
        false if has(REMOVING) => return remove(folder, &entries),
        false => {}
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
    leftovers.into_iter().try_for_each(|name| Ok(folder.store.delete(&folder.key(name))?))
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

/// Empties a node's folder. If this is cut short, the node is whole or does not open, and the next try goes on.
fn remove(folder: &Folder, entries: &[String]) -> Result<()> {
    let store = &folder.store;
    transact(folder, &[REMOVING], |locked| locked.stage(REMOVING, &"an unfinished removal".into()))?;
    let (metadata, data): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| node_keys().contains(&entry.as_str()));
    let keys: Vec<String> = metadata.into_iter().map(|name| folder.key(name)).collect();
    keys.iter().try_for_each(|key| store.delete(key))?;
    note_change();
    node_replaced(folder)?;
    if !store.traits().locks() {
        return delete_folder(folder);
    }
    // One by one, to keep the lock that is in this folder.
    for key in data.into_iter().filter(|entry| *entry != REMOVING).map(|entry| folder.key(entry)) {
        if key.ends_with('/') { store.delete_prefix(&key)? } else { store.delete(&key)? }
    }
    if folder.options.sync {
        // No old chunk may come back after a power loss that the new metadata survives.
        store.sync_folders(&keys)?;
    }
    Ok(store.delete(&folder.key(REMOVING))?)
}

/// Makes groups of the folders between `folder` and the hierarchy that it is in, if it is in one.
fn make_parents(folder: &Folder, format: Format) -> Result<()> {
    let (missing, names) = missing_parents(folder, format)?;
    names.iter().try_for_each(|name| check_name(name))?;
    for parent in missing.iter().rev() {
        let _lock = Locked::new(parent, &[CREATING])?;
        if !is_node(parent)? {
            match write(parent, &Document::group(format, Attributes::new()), true) {
                Ok(()) | Err(Error::AlreadyExists { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// The folders above `folder` that should be groups, nearest first, and the names that would be new in a group.
///
/// Inside the store, that is all of them. Above its root, a plain path such as `out/a.zarr` makes no groups: only
/// empty folders that lead up to a group do.
fn missing_parents(folder: &Folder, format: Format) -> Result<(Vec<Folder>, Vec<String>)> {
    let inside = folder.prefix.matches('/').count();
    let (mut missing, mut names) = (Vec::new(), Vec::new());
    let mut above = folder.parent();
    while let Some((parent, name)) = above {
        names.push(name);
        let found = if missing.len() < inside { read(&parent)? } else { if_visible(read(&parent))? };
        if let Some(document) = found {
            if missing.len() > inside && !all_empty(&missing[inside..])? {
                break;
            }
            if document.kind() == NodeKind::Array {
                let (new, array) = (&folder.location, &parent.location);
                return Err(Error::InvalidArgument(format!("cannot create {new} inside the array {array}")));
            }
            if document.format() != format {
                break;
            }
            return Ok((missing, names));
        }
        above = parent.parent();
        missing.push(parent);
    }
    missing.truncate(inside);
    names.truncate(inside);
    Ok((missing, names))
}

fn all_empty(folders: &[Folder]) -> Result<bool> {
    for folder in folders {
        // Another writer may be making the same group just now.
        let is_empty = |entries: Vec<String>| entries.iter().all(|entry| zarr_meta::is_metadata_name(entry));
        if !if_visible(entries(folder).map(Some))?.is_some_and(is_empty) && !is_node(folder)? {
            return Ok(false);
        }
    }
    Ok(true)
}
