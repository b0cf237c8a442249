//! Opening and closing batches.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};

use super::Array;
use crate::Result;
use crate::call::Access;
use crate::schedule::lock;
use crate::write::Held;

/// A forked child starts with none: the parent stores what it holds.
#[derive(Default)]
pub(super) struct Batches {
    /// Falls only with `held` locked.
    open: AtomicUsize,
    pub(super) held: Mutex<Held>,
}

/// While it lives, its array holds writes instead of storing them. See [`Array::batch`].
#[derive(Debug)]
#[must_use = "dropping a batch discards what it holds"]
pub struct Batch {
    array: Option<Array>,
}

impl Array {
    /// Holds the writes made through this handle and its clones, from any thread, so that each
    /// chunk is encoded once and each shard written once. Reads through the handle see them.
    ///
    /// [`Batch::commit`] stores them; only the elements written replace what others have stored
    /// meanwhile. Dropping the last open batch discards what is not yet stored. Some is stored
    /// early: to stay within [`Options::batch_bytes`](crate::Options::batch_bytes), before the
    /// shape changes, and always for variable-length types.
    ///
    /// # Errors
    /// If the array is read-only.
    pub fn batch(&self) -> Result<Batch> {
        self.state.folder.require_writable()?;
        self.await_submitted(Access::Write)?;
        self.batches().open.fetch_add(1, SeqCst);
        Ok(Batch { array: Some(self.clone()) })
    }

    #[inline]
    pub(super) fn batches(&self) -> &Batches {
        self.state.batches.get()
    }

    /// The held writes, if a batch is open.
    #[inline]
    pub(super) fn open_batch(&self) -> Result<Option<MutexGuard<'_, Held>>> {
        let batches = self.batches();
        let is_open = || batches.open.load(SeqCst) > 0;
        Ok(is_open().then(|| self.lock_patiently(&batches.held)).transpose()?.filter(|_| is_open()))
    }

    pub(super) fn store_held(&self, held: &mut Held) -> Result<()> {
        if held.is_empty() { Ok(()) } else { self.run(Access::Write, |call| held.store(call)) }
    }

    fn close_batch(&self, held: &mut Held) {
        if self.batches().open.fetch_update(SeqCst, SeqCst, |open| open.checked_sub(1)) == Ok(1) {
            *held = Held::default();
        }
    }
}

impl Batch {
    /// Stores everything that the array holds, and ends the batch.
    ///
    /// # Errors
    /// If a shard cannot be stored. Others may have been.
    pub fn commit(mut self) -> Result<()> {
        self.array.iter().try_for_each(|array| array.await_submitted(Access::Write))?;
        let array = self.array.take().expect("only an end takes the array");
        // One hold of the lock, so that no other thread's write slips in after the store.
        let mut held = lock(&array.batches().held);
        let stored = array.store_held(&mut held);
        array.close_batch(&mut held);
        stored
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Some(array) = &self.array {
            array.close_batch(&mut lock(&array.batches().held));
        }
    }
}
