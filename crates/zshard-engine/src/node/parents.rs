//! Making the groups that are missing above a new node.

use zarr_meta::{Attributes, Document, Format, NodeKind};

use super::consolidated::if_visible;
use super::document::{is_node, read};
use super::entries::{CREATING, REMOVING, entries};
use super::remove::empty;
use super::transaction::Locked;
use super::write::write_new;
use crate::folder::{Folder, check_name};
use crate::{Error, Result};

/// Makes groups of the folders between `folder` and the hierarchy that it is in, if it is in one.
pub(super) fn make_parents(folder: &Folder, format: Format) -> Result<()> {
    let (missing, names) = missing_parents(folder, format)?;
    names.iter().try_for_each(|name| check_name(name))?;
    for parent in missing.iter().rev() {
        let _lock = Locked::new(parent, &[CREATING])?;
        if !is_node(parent)? {
            // The members of a half-deleted group must not come back in the new one.
            if parent.get(REMOVING)?.is_some() {
                empty(parent)?;
            }
            match write_new(parent, &Document::group(format, Attributes::new())) {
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
