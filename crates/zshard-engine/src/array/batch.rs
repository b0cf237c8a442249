//! Opening and closing batches.
//!
//! A thread with no batch of its own takes its write for done when the call returns. So however the last batch ends,
//! such *plain* writes are stored, or an error says that they are lost.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, ThreadId};

use super::{Array, Caller};
use crate::call::Access;
use crate::schedule::lock;
use crate::write::Held;
use crate::{Changed, Error, Result};

/// A forked child starts with none: the parent stores what it holds.
#[derive(Default)]
pub(super) struct Batches {
    /// The number of openers in `held`, which can be read without its lock.
    open: AtomicUsize,
    pub(super) held: Mutex<Held>,
}

/// While it lives, its array holds writes instead of storing them. See [`Array::batch`].
#[derive(Debug)]
#[must_use = "dropping a batch discards its thread's writes"]
pub struct Batch {
    array: Array,
    /// The thread that opened it, until it ends.
    opener: Option<ThreadId>,
}

impl Array {
    /// Holds the writes made through this handle and its clones, from any thread, so that each
    /// chunk is encoded once and each shard written once. Reads through the handle see them.
    ///
    /// [`Batch::commit`] stores them; only the elements written replace what others have stored
    /// meanwhile. Dropping the batch is a [`Batch::discard`]. Some is stored early: to stay within
    /// [`Options::batch_bytes`](crate::Options::batch_bytes), before the shape changes, and always
    /// for variable-length types. A write that fails once the batch has taken any of it says so, with
    /// [`Changed::Held`] or [`Changed::HeldInPart`]; one that is cancelled may be held in part too.
    ///
    /// # Errors
    /// If the array is read-only. Also, once, if an earlier batch lost other threads' writes and could not say so.
    pub fn batch(&self) -> Result<Batch> {
        self.state.folder.require_writable()?;
        let (mut held, opener) = (self.exclusive()?, self.thread());
        if let Some(error) = held.unreported.take() {
            return Err(error);
        }
        held.openers.push(opener);
        self.batches().open.store(held.openers.len(), SeqCst);
        Ok(Batch { array: self.clone(), opener: Some(opener) })
    }

    #[inline]
    pub(super) fn batches(&self) -> &Batches {
        self.state.batches.get()
    }

    /// The thread that a call is made for.
    pub(super) fn thread(&self) -> ThreadId {
        match self.caller {
            Caller::User => thread::current().id(),
            Caller::Job(submitter) => submitter,
        }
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

    /// Ends a batch. The last one stores the plain writes that are left, and forgets the others.
    fn close_batch(&self, held: &mut Held, opener: Option<ThreadId>) -> Result<()> {
        // A forked child does not know its parent's batch.
        let Some(number) = held.openers.iter().position(|&id| Some(id) == opener) else { return Ok(()) };
        held.openers.swap_remove(number);
        let stored = if held.openers.is_empty() { self.store_plain(held) } else { Ok(()) };
        // Only now, or a call that sees no batch could overtake what was held.
        self.batches().open.store(held.openers.len(), SeqCst);
        stored
    }

    fn store_plain(&self, held: &mut Held) -> Result<()> {
        held.keep_plain();
        // Whatever stopped the batch has no say over the writes of others. A panic may well be what did, and a
        // second one would abort.
        let array = Self { monitor: None, ..self.clone() };
        let stored = catch_unwind(AssertUnwindSafe(|| array.store_held(held)))
            .unwrap_or_else(|_| Err(Error::InvalidArgument("a codec or the store panicked".into())));
        let is_lost = !held.is_empty();
        held.clear();
        if is_lost && matches!(stored, Err(Error::Cancelled)) {
            // `Cancelled` has no room to say so.
            let cause = Error::io(&self.state.folder.prefix, std::io::Error::other("cancelled"));
            held.unreported = Some(cause.after(Changed::PlainWritesLost));
        }
        stored.map_err(|error| if is_lost { error.after(Changed::PlainWritesLost) } else { error })
    }
}

impl Batch {
    /// Stores everything that the array holds, and ends the batch.
    ///
    /// # Errors
    /// If a shard cannot be stored. Others may have been, and the rest is [discarded](Self::discard).
    pub fn commit(mut self) -> Result<()> {
        let waited = self.array.await_submitted(Access::Write);
        // One hold of the lock, so that no other thread's write slips in after the store.
        let mut held = lock(&self.array.batches().held);
        let stored = waited.and_then(|()| self.array.store_held(&mut held));
        self.array.close_batch(&mut held, self.opener.take()).and(stored)
    }

    /// Ends the batch without a commit. If it is the last one open, the writes that are not yet stored are dropped,
    /// but only those made by a thread while it had a batch open. Those of any other thread are stored.
    ///
    /// # Errors
    /// If they cannot be, with [`Changed::PlainWritesLost`]. When a batch is merely dropped, or this call is cancelled, the next
    /// [`Array::batch`] gives that error instead.
    pub fn discard(mut self) -> Result<()> {
        let waited = self.array.await_submitted(Access::Write);
        self.array.close_batch(&mut lock(&self.array.batches().held), self.opener.take()).and(waited)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if self.opener.is_some() {
            // The batch must end, whether or not the wait is cancelled.
            _ = self.array.await_submitted(Access::Write);
            let mut held = lock(&self.array.batches().held);
            if let Err(error) = self.array.close_batch(&mut held, self.opener) {
                held.unreported.get_or_insert(error);
            }
        }
    }
}
