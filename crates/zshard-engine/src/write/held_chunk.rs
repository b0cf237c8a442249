//! One chunk of a batch: what a commit stores of it, and what a discard does.
//!
//! A discard must leave the chunk as if only the plain writes had been made. That takes a second copy only where
//! both kinds of writer have touched it.

use super::edit::Cover;
use super::pending::Pending;
use crate::Result;
use crate::call::Call;
use crate::layout::ShardAddress;

/// Whose write it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    /// A thread that has a batch open, and may yet discard it.
    Batch,
    /// Any other thread, which takes its write for done.
    Plain,
}

pub(super) struct HeldChunk {
    /// Every write, in order.
    pub(super) all: Pending,
    plain: Plain,
}

/// Which of a chunk's writes are plain.
enum Plain {
    None,
    All,
    These(Box<Pending>),
}

impl HeldChunk {
    pub(super) fn new(call: &Call<'_>, address: &ShardAddress, slot: usize, author: Author) -> Result<Self> {
        let plain = if author == Author::Plain { Plain::All } else { Plain::None };
        Ok(Self { all: Pending::new(call, address, slot)?, plain })
    }

    /// The memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        self.all.bytes() + if let Plain::These(plain) = &self.plain { plain.bytes() } else { 0 }
    }

    /// Has `write` change each copy that the author's writes belong in: all of them or, on an error before it, none.
    /// The write that completes the chunk encodes it; later ones leave it decoded, since more may follow.
    pub(super) fn write(
        &mut self,
        (call, address, slot): (&Call<'_>, &ShardAddress, usize),
        author: Author,
        write: impl Fn(&mut Pending),
    ) -> Result<()> {
        let parted = match (&self.plain, author) {
            (Plain::All, Author::Batch) => Some(self.all.try_clone()?),
            (Plain::None, Author::Plain) => Some(Pending::new(call, address, slot)?),
            _ => None,
        };
        self.all.decode(call, address)?;
        if let Some(plain) = parted {
            self.plain = Plain::These(Box::new(plain));
        }
        if let (Plain::These(plain), Author::Plain) = (&mut self.plain, author) {
            plain.decode(call, address)?;
            write(plain);
        }
        let was_complete = self.all.cover != Cover::Part;
        write(&mut self.all);
        if was_complete || self.all.cover == Cover::Part { Ok(()) } else { self.all.encode(call, address) }
    }

    /// Forgets all but the plain writes, and says whether there are any.
    pub(super) fn keep_plain(&mut self) -> bool {
        match std::mem::replace(&mut self.plain, Plain::All) {
            Plain::None => return false,
            Plain::All => {}
            Plain::These(plain) => self.all = *plain,
        }
        true
    }
}
