//! The metadata of arrays and groups in a store: opening, changing, creating, deleting and listing them.
//!
//! Chunks are stored before the metadata that names them, and deleted after it.

// From the bottom up: a module imports only those above it in this list.
mod document;
mod entries;
mod trailer;
mod witness;

mod transaction;

mod copy;
mod edge;

mod tree;

mod consolidated;

mod remove;

mod replace;
mod room;
mod write;

mod parents;

mod draft;

use zarr_meta::{ArrayMetadata, Attributes, Document, NodeKind};

pub(crate) use self::consolidated::members_edited;
pub use self::consolidated::{consolidate, node_edited};
pub use self::copy::{read_consolidated, usable_consolidated};
pub(crate) use self::document::not_an_array;
pub use self::document::{array_key, is_node, is_node_key, load_array, lower, read};
pub use self::draft::{create, create_described, create_filled};
pub(crate) use self::edge::Edge;
pub use self::entries::{MARK, marks_unfinished};
pub use self::remove::{delete, discard};
pub use self::replace::Replacement;
pub use self::room::{Existing, Room, find_room};
pub use self::trailer::Work;
pub(crate) use self::trailer::{Claim, Stragglers};
use self::transaction::transact;
pub use self::transaction::{changes, losses};
pub use self::tree::{MAX_DEPTH, Members, all_documents, describe};
pub(crate) use self::witness::Witness;
pub use self::write::publish;
use crate::Result;
use crate::folder::Folder;

/// Applies `edit` to the stored array under its lock, again if another writer came first.
pub fn update_array(
    folder: &Folder,
    edit: impl FnMut(&mut ArrayMetadata) -> Result<()>,
) -> Result<ArrayMetadata> {
    let metadata = update_array_alone(folder, edit)?;
    node_edited(folder, metadata.format()).map(|()| metadata)
}

/// As [`update_array`], but consolidated metadata waits for a call of [`node_edited`].
pub fn update_array_alone(
    folder: &Folder,
    mut edit: impl FnMut(&mut ArrayMetadata) -> Result<()>,
) -> Result<ArrayMetadata> {
    update(folder, |document| {
        let mut metadata = lower(folder, document.clone())?;
        edit(&mut metadata)?;
        *document = metadata.as_document().clone();
        Ok(metadata)
    })
}

/// Applies `edit` to the attributes of the group at `folder`.
pub fn update_attributes(folder: &Folder, mut edit: impl FnMut(&mut Attributes)) -> Result<()> {
    let format = update(folder, |document| {
        if document.kind() != NodeKind::Group {
            return Err(folder.not_found());
        }
        edit(document.attributes_mut());
        Ok(document.format())
    })?;
    node_edited(folder, format)
}

fn update<T>(folder: &Folder, mut edit: impl FnMut(&mut Document) -> Result<T>) -> Result<T> {
    folder.require_writable()?;
    let found = read(folder)?.ok_or_else(|| folder.not_found())?;
    transact(folder, &found.keys(), |locked| {
        let stored = Document::read_as(found.format(), found.kind(), locked)?;
        let mut document = stored.ok_or_else(|| folder.not_found())?;
        let before = document.contents();
        let result = edit(&mut document)?;
        for ((name, old), new) in document.keys().into_iter().zip(before).zip(document.contents()) {
            // As text, since equal values may differ in the order of keys, or as 1 and 1.0 do.
            if old.to_string() != new.to_string() {
                locked.revise(name, &new)?;
            }
        }
        Ok(result)
    })
}
