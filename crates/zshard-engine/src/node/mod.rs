//! The metadata of arrays and groups in a store: opening, changing, creating and listing them.

mod consolidated;
mod edge;
mod lifecycle;
mod trailer;
mod transaction;
mod tree;

use crate::folder::Folder;
pub use consolidated::{consolidate, node_edited, read_consolidated, usable_consolidated};
pub(crate) use edge::Edge;
pub use lifecycle::{MARK, clear, create, delete, publish};
pub use trailer::Work;
pub(crate) use trailer::{Claim, Stragglers};
pub use transaction::changes;
use transaction::{Locked, transact};
pub use tree::describe;
pub use tree::{MAX_DEPTH, Members, all_documents};
use zarr_meta::{ArrayMetadata, Attributes, Document, NodeKind};

use crate::{Error, Location, Result};

pub(crate) fn not_an_array(location: &Location) -> Error {
    Error::InvalidArgument(format!("{location} is a group, not an array"))
}

/// The node at `folder`, from its own keys.
pub fn read(folder: &Folder) -> Result<Option<Document>> {
    Document::read(&mut &*folder)
}

pub fn lower(folder: &Folder, document: Document) -> Result<ArrayMetadata> {
    if document.kind() == NodeKind::Group {
        return Err(not_an_array(&folder.location));
    }
    let key = document.key();
    ArrayMetadata::from_document(document, &folder.options.registry).map_err(|error| folder.blame(key, error))
}

/// The array at `folder`, from its own keys and never from consolidated metadata.
pub fn load_array(folder: &Folder) -> Result<ArrayMetadata> {
    lower(folder, read(folder)?.ok_or_else(|| folder.not_found())?)
}

/// The key that [`update_array`] holds locked.
pub fn array_key(folder: &Folder, metadata: &ArrayMetadata) -> String {
    folder.key(metadata.as_document().key())
}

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

pub fn update_attributes(folder: &Folder, mut edit: impl FnMut(&mut Attributes)) -> Result<()> {
    let format = update(folder, |document| {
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
