//! Writing consolidated metadata, and keeping every copy of a node's metadata up to date.
//!
//! A writer commits the node first. Then, holding no other lock, it locks each copy above and reads the node
//! afresh, so whichever of several writers comes last leaves the newest state in the copy.

use std::io::ErrorKind;

use zarr_meta::{Consolidated, Document, Format, Json, NodeKind, Source};

use super::copy::load;
use super::document::read;
use super::transaction::{Locked, transact};
use super::tree::stored_documents;
use crate::folder::Folder;
use crate::{Changed, Error, Result};

/// What a copy is to have of one node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    /// Its own metadata, as stored.
    Own,
    /// That of all below it too.
    WithMembers,
    Nothing,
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
        refresh(folder, format, "", Entry::Own).map_err(after_the_change)?;
    }
    refresh_above(folder, format, Entry::Own).map_err(after_the_change)
}

/// As [`node_edited`] for several members of `group`, which change in each copy at once. `read` gives their names
/// and metadata afresh.
pub(crate) fn members_edited(
    group: &Folder,
    format: Format,
    read: impl Fn() -> Result<Vec<(String, Document)>>,
) -> Result<()> {
    let update = |holder: &Folder, path: &str| {
        rewrite(holder, format, |copy| {
            for (name, document) in read()? {
                let path = if path.is_empty() { name } else { format!("{path}/{name}") };
                if !matches!(copy.get(&path), Ok(Some(_))) {
                    update_entry(copy, holder, &path, Entry::Own)?;
                }
                copy.insert(&path, &document);
            }
            Ok(())
        })
    };
    update(group, "").and_then(|()| for_each_above(group, format, &update)).map_err(after_the_change)
}

/// Call after creating or deleting the node at `folder`, with all below it.
pub(super) fn node_replaced(folder: &Folder) -> Result<()> {
    Format::ALL
        .iter()
        .try_for_each(|&format| refresh_above(folder, format, Entry::WithMembers))
        .map_err(after_the_change)
}

/// Call before replacing the node at `folder`, so that no reader of a copy takes new chunks for old ones.
pub(super) fn node_leaving(folder: &Folder) -> Result<()> {
    Format::ALL.iter().try_for_each(|&format| refresh_above(folder, format, Entry::Nothing))
}

fn after_the_change(error: Error) -> Error {
    error.after(Changed::AllButConsolidated)
}

fn refresh_above(folder: &Folder, format: Format, entry: Entry) -> Result<()> {
    for_each_above(folder, format, &|group, path| refresh(group, format, path, entry))
}

/// Takes a group, and a node's path in it.
type Visit<'a> = &'a dyn Fn(&Folder, &str) -> Result<()>;

fn for_each_above(folder: &Folder, format: Format, visit: Visit<'_>) -> Result<()> {
    // A node that is reached through a link may be in a group at either end of it.
    if let Some(physical) = folder.location.physical() {
        for_each_parent(&Folder::new(physical, &folder.options)?, format, visit)?;
    }
    for_each_parent(folder, format, visit)
}

fn for_each_parent(folder: &Folder, format: Format, visit: Visit<'_>) -> Result<()> {
    let mut above = folder.parent();
    let mut path = String::new();
    while let Some((group, name)) = above {
        if if_visible(group.get(format.node_key(NodeKind::Group)))?.is_none() {
            break;
        }
        path = if path.is_empty() { name } else { format!("{name}/{path}") };
        visit(&group, &path)?;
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
fn refresh(group: &Folder, format: Format, path: &str, entry: Entry) -> Result<()> {
    rewrite(group, format, |copy| update_entry(copy, group, path, entry))
}

fn rewrite(group: &Folder, format: Format, edit: impl Fn(&mut Consolidated) -> Result<()>) -> Result<()> {
    // Most groups have none, and may be in folders where no lock can be made.
    if if_visible(load(group, format, &mut &*group))?.is_none() {
        return Ok(());
    }
    let name = format.consolidated_key();
    transact(group, &[name], |locked| {
        let Some(mut copy) = load(group, format, locked)? else { return Ok(()) };
        edit(&mut copy)?;
        locked.stage(name, &copy.to_json())
    })
}

fn update_entry(copy: &mut Consolidated, group: &Folder, path: &str, entry: Entry) -> Result<()> {
    if entry == Entry::Nothing {
        copy.remove(path);
        return Ok(());
    }
    // Another library may have made a group on the way without telling the copy. Readers need every parent.
    let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
    let unlisted = parents.find(|parent| !matches!(copy.get(parent), Ok(Some(_))));
    let (path, entry) = unlisted.map_or((path, entry), |parent| (parent, Entry::WithMembers));

    let folder = if path.is_empty() { group.clone() } else { group.child(path)? };
    let document = read(&folder)?.filter(|document| document.format() == copy.format());
    if entry == Entry::WithMembers || document.is_none() {
        copy.remove(path);
    }
    let Some(document) = document else { return Ok(()) };
    copy.insert(path, &document);
    if entry == Entry::WithMembers && document.kind() == NodeKind::Group {
        insert_members(copy, &folder, &format!("{path}/"))?;
    }
    Ok(())
}
