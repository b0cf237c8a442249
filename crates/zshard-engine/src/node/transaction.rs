//! Read-modify-write of a node's metadata keys. Every change to metadata goes through here.

use std::sync::atomic::{AtomicU64, Ordering};

use zarr_meta::{Json, MAX_DOCUMENT_BYTES, Source};
use zarr_store::{Backoff, Update, patience};

use super::trailer::{notes_line, trailer};
use crate::folder::Folder;
use crate::{Error, Monitor, Result};

static CHANGES: AtomicU64 = AtomicU64::new(0);
static LOSSES: AtomicU64 = AtomicU64::new(0);

/// A number that moves whenever this process changes any metadata. While it stands still, a copy is as good as it
/// was, whichever handle might have made the change.
pub fn changes() -> u64 {
    CHANGES.load(Ordering::Acquire)
}

pub(super) fn note_change() {
    CHANGES.fetch_add(1, Ordering::AcqRel);
}

/// As [`changes`], but only for what an open array could misread after: deleting, replacing and shrinking.
pub fn losses() -> u64 {
    LOSSES.load(Ordering::Acquire)
}

pub(super) fn note_loss() {
    LOSSES.fetch_add(1, Ordering::AcqRel);
    note_change();
}

/// Keys of one folder that are locked, or whose versions are noted where the store has no locks.
pub(super) struct Locked<'a> {
    folder: &'a Folder,
    updates: Vec<(&'a str, Box<dyn Update + 'a>)>,
    /// In the order in which they are committed: the name, the document and its notes.
    staged: Vec<(&'a str, Vec<u8>, Vec<u8>)>,
    /// The notes that were found after each document.
    notes: Vec<(String, Vec<u8>)>,
}

impl<'a> Locked<'a> {
    pub(super) fn new(folder: &'a Folder, names: &[&'a str]) -> Result<Self> {
        let _watch = folder.monitor.as_ref().map(Monitor::watch);
        let entry = |&name: &&'a str| Ok((name, Backoff::retry(|| folder.store.update(&folder.key(name)))?));
        Ok(Self {
            folder,
            updates: names.iter().map(entry).collect::<Result<_>>()?,
            staged: Vec::new(),
            notes: Vec::new(),
        })
    }

    /// Sets what the locked key `name` will hold.
    pub(super) fn stage(&mut self, name: &'a str, content: &Json) -> Result<()> {
        self.staged.push((
            name,
            content.to_bytes().map_err(|error| self.folder.blame(name, error))?,
            Vec::new(),
        ));
        Ok(())
    }

    /// As [`stage`](Self::stage), for the same node as was read: an append that is under way keeps its claim.
    pub(super) fn revise(&mut self, name: &'a str, content: &Json) -> Result<()> {
        let notes = self.notes.iter().find(|(read, _)| read == name).map(|(_, notes)| notes.clone());
        let bytes = content.to_bytes().map_err(|error| self.folder.blame(name, error))?;
        self.staged.push((name, bytes, notes.unwrap_or_default()));
        Ok(())
    }

    fn commit(mut self) -> Result<()> {
        let Folder { store, options, .. } = self.folder;
        let mut keys = Vec::new();
        for (name, bytes, notes) in &self.staged {
            let position = self.updates.iter().position(|(locked, _)| locked == name);
            let (_, mut update) = self.updates.remove(position.expect("only locked keys are staged"));
            let trailer = trailer(notes, update.stamp());
            update.write(&[&bytes[..], &trailer].concat())?;
            update.commit(options.sync)?;
            note_change();
            keys.push(self.folder.key(name));
        }
        if options.sync && !keys.is_empty() {
            store.sync_folders(&keys)?;
        }
        Ok(())
    }
}

impl Source for Locked<'_> {
    type Error = Error;

    /// The commit of a locked key is conditional on what this returns.
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some((_, update)) = self.updates.iter_mut().find(|(locked, _)| *locked == name) else {
            return self.folder.get(name);
        };
        let key = self.folder.key(name);
        let bytes =
            update.current()?.map(|object| object.to_vec(&key, MAX_DOCUMENT_BYTES as u64)).transpose()?;
        self.notes.extend(bytes.as_ref().map(|bytes| (name.to_owned(), notes_line(bytes).to_vec())));
        Ok(bytes)
    }

    fn blame(&self, name: &str, error: zarr_meta::Error) -> Error {
        self.folder.blame(name, error)
    }
}

/// Locks `names`, runs `attempt` and commits what it staged; all over again if another writer came first.
pub(super) fn transact<'a, T>(
    folder: &'a Folder,
    names: &[&'a str],
    mut attempt: impl FnMut(&mut Locked<'a>) -> Result<T>,
) -> Result<T> {
    // A conflict on a chunk that `attempt` wrote has had its own tries.
    let is_own = |error: &Error| matches!(error, Error::Conflict { key, .. } if names.iter().any(|name| key.ends_with(name)));
    let _watch = folder.monitor.as_ref().map(Monitor::watch);
    Backoff::retry_if(is_own, patience::sleep, || {
        let mut locked = Locked::new(folder, names)?;
        attempt(&mut locked).and_then(|result| locked.commit().map(|()| result))
    })
}
