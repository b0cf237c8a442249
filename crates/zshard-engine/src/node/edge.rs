//! Reading and replacing an array's shape together with the [`Notes`] on what goes on past it.

use zarr_meta::{ArrayMetadata, Document, Format, MAX_DOCUMENT_BYTES, NodeKind, Source};
use zarr_store::{Backoff, Update};

use super::document::{array_key, load_array, lower};
use super::trailer::{Notes, trailer};
use super::transaction::note_change;
use crate::folder::Folder;
use crate::{Changed, Error, Result};

/// An array's metadata as it is stored.
pub(crate) struct Edge {
    pub(crate) metadata: ArrayMetadata,
    pub(crate) notes: Notes,
}

/// Whether an array's attributes are read too, which in v2 takes another request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attributes {
    Wanted,
    Unwanted,
}

impl Edge {
    /// With one request, if the array still has `format`. The attributes may be left out.
    pub(crate) fn read(folder: &Folder, format: Format) -> Result<Self> {
        in_format(folder, format, |format| {
            let bytes = folder.get(format.node_key(NodeKind::Array))?;
            Self::parse(folder, format, bytes, Attributes::Unwanted)
        })
    }

    /// With an update that holds its lock, or takes effect only on top of this version.
    pub(crate) fn open(folder: &Folder, format: Format) -> Result<(Self, Box<dyn Update + '_>)> {
        in_format(folder, format, |format| {
            let key = folder.key(format.node_key(NodeKind::Array));
            let (bytes, update) = Backoff::retry(|| {
                let mut update = folder.store.update(&key)?;
                let bytes = update.current()?.map(|object| object.to_vec(&key, MAX_DOCUMENT_BYTES as u64));
                Ok((bytes.transpose()?, update))
            })?;
            Ok(Self::parse(folder, format, bytes, Attributes::Wanted)?.map(|edge| (edge, update)))
        })
    }

    fn parse(
        folder: &Folder,
        format: Format,
        bytes: Option<Vec<u8>>,
        attributes: Attributes,
    ) -> Result<Option<Self>> {
        let Some(bytes) = bytes else { return Ok(None) };
        let mut source =
            Fetched { folder, name: format.node_key(NodeKind::Array), bytes: &bytes, attributes };
        let Some(document) = Document::read_as(format, NodeKind::Array, &mut source)? else {
            return Ok(None);
        };
        let metadata = lower(folder, document)?;
        Ok(Some(Self { notes: Notes::parse(&bytes, metadata.shape().len()), metadata }))
    }

    /// The shape, widened to what a claim is about to add.
    pub(crate) fn reach(&self) -> Vec<u64> {
        let shape = self.metadata.shape();
        let claimed = self.notes.claim.as_ref().map_or(shape, |claim| &claim.reach);
        shape.iter().zip(claimed).map(|(&stored, &claimed)| stored.max(claimed)).collect()
    }

    /// Stores this through the update that [`open`](Self::open) gave. An error says so if the shape is stored.
    pub(crate) fn store(&self, folder: &Folder, mut update: Box<dyn Update + '_>) -> Result<()> {
        let (document, shape) = (self.metadata.as_document(), self.metadata.shape());
        let mut bytes = document.to_json().to_bytes().map_err(|error| folder.blame(document.key(), error))?;
        bytes.extend(trailer(&self.notes.to_line(shape.len()), update.stamp()));
        update.write(&bytes)?;
        let committed = update.commit(folder.options.sync);
        note_change();
        committed?;
        if folder.options.sync {
            let synced = folder.store.sync_folders(&[array_key(folder, &self.metadata)]);
            synced.map_err(|error| Error::from(error).after(Changed::Shape(shape.to_vec())))?;
        }
        Ok(())
    }
}

/// What `find` gives for `format`, or else for the format of the array that is there now.
fn in_format<T>(folder: &Folder, format: Format, find: impl Fn(Format) -> Result<Option<T>>) -> Result<T> {
    match find(format)? {
        Some(found) => Ok(found),
        None => find(load_array(folder)?.format())?.ok_or_else(|| folder.not_found()),
    }
}

/// A folder whose key `name` is in hand.
struct Fetched<'a> {
    folder: &'a Folder,
    name: &'a str,
    bytes: &'a [u8],
    attributes: Attributes,
}

impl Source for Fetched<'_> {
    type Error = Error;

    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.attributes {
            _ if name == self.name => Ok(Some(self.bytes.to_vec())),
            Attributes::Wanted => self.folder.get(name),
            Attributes::Unwanted => Ok(None),
        }
    }

    fn blame(&self, name: &str, error: zarr_meta::Error) -> Error {
        self.folder.blame(name, error)
    }
}
