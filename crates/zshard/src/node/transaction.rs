//! Read-modify-write of a node's metadata keys. Every change to metadata goes through here.

use std::sync::atomic::{AtomicU64, Ordering};

use zarr_meta::{Json, MAX_DOCUMENT_BYTES, Source};
use zarr_store::{Backoff, Update};

use super::Place;
use crate::{Error, Result};

static CHANGES: AtomicU64 = AtomicU64::new(0);

/// A number that moves whenever this process changes any metadata. While it stands still, a copy is as good as it
/// was, whichever handle might have made the change.
pub(crate) fn changes() -> u64 {
    CHANGES.load(Ordering::Acquire)
}

pub(super) fn note_change() {
    CHANGES.fetch_add(1, Ordering::AcqRel);
}

/// Keys of one folder that are locked, or whose versions are noted where the store has no locks.
pub(super) struct Locked<'a> {
    place: &'a Place,
    updates: Vec<(&'a str, Box<dyn Update + 'a>)>,
    /// In the order in which they are committed.
    staged: Vec<(&'a str, Vec<u8>)>,
}

impl<'a> Locked<'a> {
    pub(super) fn new(place: &'a Place, names: &[&'a str]) -> Result<Self> {
        let entry = |&name: &&'a str| Ok((name, lock(place, name)?));
        Ok(Self { place, updates: names.iter().map(entry).collect::<Result<_>>()?, staged: Vec::new() })
    }

    /// Sets what the locked key `name` will hold.
    pub(super) fn stage(&mut self, name: &'a str, content: &Json) -> Result<()> {
        self.staged.push((name, content.to_bytes().map_err(|error| self.place.blame(name, error))?));
        Ok(())
    }

    fn commit(mut self) -> Result<()> {
        let Place { store, options, .. } = self.place;
        let mut keys = Vec::new();
        for (name, bytes) in &self.staged {
            let position = self.updates.iter().position(|(locked, _)| locked == name);
            let (_, mut update) = self.updates.remove(position.expect("only locked keys are staged"));
            update.write(bytes)?;
            update.commit(options.sync)?;
            note_change();
            keys.push(self.place.key(name));
        }
        if options.sync && !keys.is_empty() {
            store.sync_folders(&keys)?;
        }
        Ok(())
    }
}

fn lock<'a>(place: &'a Place, name: &str) -> Result<Box<dyn Update + 'a>> {
    loop {
        match place.store.update(&place.key(name)) {
            Err(zarr_store::Error::Interrupted) => {
                place.monitor.iter().try_for_each(|monitor| monitor.report(0))?
            }
            update => return Ok(update?),
        }
    }
}

impl Source for Locked<'_> {
    type Error = Error;

    /// The commit of a locked key is conditional on what this returns.
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some((_, update)) = self.updates.iter_mut().find(|(locked, _)| *locked == name) else {
            return self.place.get(name);
        };
        let key = self.place.key(name);
        Ok(update.current()?.map(|object| object.to_vec(&key, MAX_DOCUMENT_BYTES as u64)).transpose()?)
    }

    fn blame(&self, name: &str, error: zarr_meta::Error) -> Error {
        self.place.blame(name, error)
    }
}

/// Locks `names`, runs `attempt` and commits what it staged; all over again if another writer came first.
pub(super) fn transact<'a, T>(
    place: &'a Place,
    names: &[&'a str],
    mut attempt: impl FnMut(&mut Locked<'a>) -> Result<T>,
) -> Result<T> {
    let mut backoff = Backoff::new();
    loop {
        let mut locked = Locked::new(place, names)?;
        match attempt(&mut locked).and_then(|result| locked.commit().map(|()| result)) {
            // A conflict on a chunk that `attempt` wrote has had its own tries.
            Err(Error::Conflict { key })
                if names.iter().any(|name| key.ends_with(name)) && backoff.wait() => {}
            result => return result,
        }
    }
}
