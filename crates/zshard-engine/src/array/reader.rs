//! An array lent to a consumer in another crate, which makes many calls over a long time.

use std::sync::Arc;

use super::Array;
use crate::call::{self, Access, Call};
use crate::layout::Layout;
use crate::schedule::{Width, Workers};
use crate::{Error, Result};

/// An array with the layout that it had when this was made, so that every call agrees on shapes and chunks.
pub struct Reader {
    array: Array,
    layout: Arc<Layout>,
}

impl Array {
    #[doc(hidden)]
    pub fn reader(&self) -> Reader {
        Reader { array: self.clone(), layout: self.state.layout.load_full() }
    }
}

impl Reader {
    /// `outcome`, if the reads so far were of the array that the layout describes, and it has not shrunk.
    pub fn vouch<T>(&self, outcome: Result<T>) -> Result<T> {
        self.array.vouch(&self.layout, [&ndslice::Selection::all()].into_iter(), outcome)
    }

    /// The layout that every call has.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether chunks that are not stored read as the fill value.
    pub fn reads_missing_chunks(&self) -> bool {
        self.array.state.folder.options.read_missing_chunks
    }

    /// Whether each read waits for a server.
    pub fn is_remote(&self) -> bool {
        self.array.state.folder.store.traits().requests() > 0
    }

    /// The threads that a plain read would use.
    pub fn width(&self) -> Width {
        call::width(&self.array.state.folder, &self.layout, Access::Read)
    }

    /// Waits for the handle's submitted writes. Calls see only what is stored, so writes held in a batch are refused.
    pub fn settle(&self) -> Result<()> {
        self.array.await_submitted(Access::Read)?;
        if self.array.open_batch()?.is_some_and(|held| !held.is_empty()) {
            let location = self.array.location();
            return Err(Error::InvalidArgument(format!(
                "{location} has writes in an open batch: end it first"
            )));
        }
        Ok(())
    }

    /// A call that reads with the threads of `width`.
    pub fn call(&self, width: Width) -> Call<'_> {
        let Array { state, monitor, .. } = &self.array;
        let mut call = Call::new(&state.folder, &self.layout, None, state.origin, Access::Read);
        call.workers = Workers::new(width, monitor.clone());
        call
    }
}
