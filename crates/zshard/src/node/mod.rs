//! The metadata of arrays and groups in a store: opening, changing, creating and listing them.

mod consolidated;
mod lifecycle;
mod place;
mod transaction;
mod tree;

pub(crate) use consolidated::{consolidate, node_edited, read_consolidated, usable_consolidated};
pub(crate) use lifecycle::{MARK, clear, create, delete, publish};
pub(crate) use place::Place;
pub(crate) use transaction::changes;
use transaction::{Locked, transact};
pub use tree::describe;
pub(crate) use tree::{MAX_DEPTH, Members, all_documents};
use zarr_meta::{ArrayMetadata, Attributes, Document, NodeKind};

use crate::{Array, Error, Group, Location, Options, Result};

/// An array or a group.
#[derive(Debug, Clone)]
pub enum Node {
    /// An array.
    Array(Array),
    /// A group.
    Group(Group),
}

/// Opens whatever is at `location`, in either version of Zarr.
pub fn open(location: impl Into<Location>, options: &Options) -> Result<Node> {
    Node::at(Place::new(location.into(), options)?)
}

impl Node {
    pub(crate) fn at(place: Place) -> Result<Self> {
        let seen = changes();
        match read(&place)?.ok_or_else(|| place.not_found())? {
            group if group.kind() == NodeKind::Group => {
                Group::from_stored(place, group, seen).map(Self::Group)
            }
            array => Self::array(place, array),
        }
    }

    pub(crate) fn array(place: Place, document: Document) -> Result<Self> {
        let metadata = lower(&place, document)?;
        Array::assemble(place, metadata).map(Self::Array)
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        match self {
            Self::Array(array) => array.location(),
            Self::Group(group) => group.location(),
        }
    }

    /// The array, or an error if this is a group.
    pub fn into_array(self) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Group(group) => Err(not_an_array(group.location())),
        }
    }

    /// The group, or an error if this is an array.
    pub fn into_group(self) -> Result<Group> {
        match self {
            Self::Group(group) => Ok(group),
            Self::Array(array) => {
                Err(Error::InvalidArgument(format!("{} is an array, not a group", array.location())))
            }
        }
    }
}

fn not_an_array(location: &Location) -> Error {
    Error::InvalidArgument(format!("{location} is a group, not an array"))
}

/// The node at `place`, from its own keys.
pub(crate) fn read(place: &Place) -> Result<Option<Document>> {
    Document::read(&mut &*place)
}

pub(crate) fn lower(place: &Place, document: Document) -> Result<ArrayMetadata> {
    if document.kind() == NodeKind::Group {
        return Err(not_an_array(&place.location));
    }
    let key = document.key();
    ArrayMetadata::from_document(document, &place.options.registry).map_err(|error| place.blame(key, error))
}

/// The array at `place`, from its own keys and never from consolidated metadata.
pub(crate) fn load_array(place: &Place) -> Result<ArrayMetadata> {
    lower(place, read(place)?.ok_or_else(|| place.not_found())?)
}

/// The key that [`update_array`] holds locked.
pub(crate) fn array_key(place: &Place, metadata: &ArrayMetadata) -> String {
    place.key(metadata.as_document().key())
}

/// Applies `edit` to the stored array under its lock, again if another writer came first.
pub(crate) fn update_array(
    place: &Place,
    edit: impl FnMut(&mut ArrayMetadata) -> Result<()>,
) -> Result<ArrayMetadata> {
    let metadata = update_array_alone(place, edit)?;
    node_edited(place, metadata.format()).map(|()| metadata)
}

/// As [`update_array`], but consolidated metadata waits for a call of [`node_edited`].
pub(crate) fn update_array_alone(
    place: &Place,
    mut edit: impl FnMut(&mut ArrayMetadata) -> Result<()>,
) -> Result<ArrayMetadata> {
    update(place, |document| {
        let mut metadata = lower(place, document.clone())?;
        edit(&mut metadata)?;
        *document = metadata.as_document().clone();
        Ok(metadata)
    })
}

pub(crate) fn update_attributes(place: &Place, mut edit: impl FnMut(&mut Attributes)) -> Result<()> {
    let format = update(place, |document| {
        edit(document.attributes_mut());
        Ok(document.format())
    })?;
    node_edited(place, format)
}

fn update<T>(place: &Place, mut edit: impl FnMut(&mut Document) -> Result<T>) -> Result<T> {
    place.require_writable()?;
    let found = read(place)?.ok_or_else(|| place.not_found())?;
    transact(place, &found.keys(), |locked| {
        let stored = Document::read_as(found.format(), found.kind(), locked)?;
        let mut document = stored.ok_or_else(|| place.not_found())?;
        let before = document.contents();
        let result = edit(&mut document)?;
        for ((name, old), new) in document.keys().into_iter().zip(before).zip(document.contents()) {
            // As text, since equal values may differ in the order of keys, or as 1 and 1.0 do.
            if old.to_string() != new.to_string() {
                locked.stage(name, &new)?;
            }
        }
        Ok(result)
    })
}
