//! Writing consolidated metadata, and keeping every copy of a node's metadata up to date.
//!
//! A writer commits the node first. Then, holding no other lock, it locks each copy above and reads the node
//! afresh, so whichever of several writers comes last leaves the newest state in the copy.

use std::io::ErrorKind;

use zarr_meta::{Consolidated, Document, Format, Json, NodeKind, Source};

use super::tree::stored_documents;
use super::{Locked, read, transact};
use crate::folder::Folder;
use crate::{Changed, Error, Result};

/// The consolidated metadata of `group`, which has just been read from `folder`.
pub fn read_consolidated(folder: &Folder, group: &Document) -> Result<Option<Consolidated>> {
    let (format, name) = (group.format(), group.format().consolidated_key());
    if name == group.key() {
        decode(folder, format, group.to_json())
    } else {
        load(folder, format, &mut &*folder)
    }
}

/// As [`read_consolidated`], but a damaged copy is passed over where the members can be listed all the same.
/// `consolidate` repairs it.
pub fn usable_consolidated(folder: &Folder, group: &Document) -> Result<Option<Consolidated>> {
    match read_consolidated(folder, group) {
        Err(Error::Metadata { .. }) if folder.store.list_dir(&folder.prefix).is_ok() => Ok(None),
        copy => copy,
    }
}

fn load(
    folder: &Folder,
    format: Format,
    source: &mut impl Source<Error = Error>,
) -> Result<Option<Consolidated>> {
    let name = format.consolidated_key();
    source.get(name)?.map_or(Ok(None), |bytes| decode(folder, format, folder.parse(name, &bytes)?))
}

fn decode(folder: &Folder, format: Format, json: Json) -> Result<Option<Consolidated>> {
    Consolidated::from_json(format, json).map_err(|error| folder.blame(format.consolidated_key(), error))
}

/// Copies the metadata of all below the group at `folder` into it.
pub fn consolidate(folder: &Folder, format: Format) -> Result<()> {
    folder.require_writable()?;
    let name = format.consolidated_key();
    let pass = |locked: &mut Locked<'_>| {
        let before = locked.get(name)?.and_then(|bytes| Json::parse(bytes).ok());
        let group = Document::read_as(format, NodeKind::Group, locked)?.ok_or_else(|| folder.not_found())?;
        let mut copy = Consolidated::new(&group);
        insert_members(&mut copy, folder, "")?;
        let after = copy.to_json();
        if before.as_ref() == Some(&after) { Ok(()) } else { locked.stage(name, &after) }
    };
    // A writer that saw no copy during the first pass did not update it. The second pass sees its change.
    transact(folder, &[name], pass)?;
    transact(folder, &[name], pass)
}

fn insert_members(copy: &mut Consolidated, group: &Folder, prefix: &str) -> Result<()> {
    let mut foreign: Option<String> = None;
    for (path, document) in stored_documents(group)? {
        if foreign.as_ref().is_some_and(|above| path.starts_with(above)) {
            continue;
        }
        // What is below a node of another format is outside the hierarchy too.
        if document.format() == copy.format() {
            copy.insert(&format!("{prefix}{path}"), &document);
        } else {
            foreign = Some(format!("{path}/"));
        }
    }
    Ok(())
}

/// Call after editing the metadata of the node at `folder`, even if nothing changed: this may be the second try of a
/// call that failed just here.
pub fn node_edited(folder: &Folder, format: Format) -> Result<()> {
    // The change is stored, so it is too late to cancel.
    let folder = &folder.monitored(None);
    if format.consolidated_key() != format.node_key(NodeKind::Group) {
        // A group's own copy, where that is a key apart.
        refresh(folder, format, "", false).map_err(after_the_change)?;
    }
    refresh_above(folder, format, false).map_err(after_the_change)
}

/// Call after creating or deleting the node at `folder`, with all below it.
pub(super) fn node_replaced(folder: &Folder) -> Result<()> {
    Format::ALL.iter().try_for_each(|&format| refresh_above(folder, format, true)).map_err(after_the_change)
}

fn after_the_change(error: Error) -> Error {
    error.after(Changed::AllButConsolidated)
}

fn refresh_above(folder: &Folder, format: Format, with_members: bool) -> Result<()> {
    // A node that is reached through a link may be in a group at either end of it.
    if let Some(physical) = folder.location.physical() {
        refresh_parents(&Folder::new(physical, &folder.options)?, format, with_members)?;
    }
    refresh_parents(folder, format, with_members)
}

fn refresh_parents(folder: &Folder, format: Format, with_members: bool) -> Result<()> {
    let mut above = folder.parent();
    let mut path = String::new();
    while let Some((group, name)) = above {
        if if_visible(group.get(format.node_key(NodeKind::Group)))?.is_none() {
            break;
        }
        path = if path.is_empty() { name } else { format!("{name}/{path}") };
        refresh(&group, format, &path, with_members)?;
        above = group.parent();
    }
    Ok(())
}

/// What lies above a node may be closed to its owner, or be broken. Neither stops changes to the node.
pub(super) fn if_visible<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    match found {
        Err(Error::Io { source, .. })
            if matches!(source.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory) =>
        {
            Ok(None)
        }
        Err(Error::Metadata { .. } | Error::Unsupported { .. }) => Ok(None),
        found => found,
    }
}

/// Brings the entry for `path` up to date in the copy that `group` has, if any.
fn refresh(group: &Folder, format: Format, path: &str, with_members: bool) -> Result<()> {
    // Most groups have none, and may be in folders where no lock can be made.
    if if_visible(load(group, format, &mut &*group))?.is_none() {
        return Ok(());
    }
    let name = format.consolidated_key();
    transact(group, &[name], |locked| {
        let Some(mut copy) = load(group, format, locked)? else { return Ok(()) };
        update_entry(&mut copy, group, path, with_members)?;
        locked.stage(name, &copy.to_json())
    })
}

fn update_entry(copy: &mut Consolidated, group: &Folder, path: &str, with_members: bool) -> Result<()> {
    // Another library may have made a group on the way without telling the copy. Readers need every parent.
    let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
    let unlisted = parents.find(|parent| !matches!(copy.get(parent), Ok(Some(_))));
    let (path, with_members) = unlisted.map_or((path, with_members), |parent| (parent, true));

    let folder = if path.is_empty() { group.clone() } else { group.child(path)? };
    let document = read(&folder)?.filter(|document| document.format() == copy.format());
    if with_members || document.is_none() {
        copy.remove(path);
    }
    let Some(document) = document else { return Ok(()) };
    copy.insert(path, &document);
    if with_members && document.kind() == NodeKind::Group {
        insert_members(copy, &folder, &format!("{path}/"))?;
    }
    Ok(())
}
