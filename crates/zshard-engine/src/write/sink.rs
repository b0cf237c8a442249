//! Where the encoded chunks of an edit go: into a new shard, or onto the end of the old one.

use std::ops::Range;

use shard_index::{Rewrite, ShardIndex};
use zarr_store::Update;

use crate::call::Call;
use crate::layout::ShardAddress;
use crate::{Error, Result};

/// A changed slot, and the length of its new chunk if it has one.
pub(super) type Entry = (usize, Option<usize>);

/// Streams a new shard in Morton order, with the unchanged chunks copied from the old one.
pub(super) struct Replacement<'a> {
    address: &'a ShardAddress,
    update: Box<dyn Update + 'a>,
    /// `None` for a lone chunk.
    layout: Option<Rewrite<'a>>,
    /// Old bytes to copy before the next new chunk.
    keep: Vec<Range<u64>>,
    begun: bool,
}

impl<'a> Replacement<'a> {
    pub(super) fn new(
        address: &'a ShardAddress,
        update: Box<dyn Update + 'a>,
        old: Option<&'a ShardIndex>,
    ) -> Result<Self> {
        let layout = address.format.map(|format| Rewrite::new(format, &address.grid, old)).transpose();
        let layout = layout.map_err(|error| Error::index(&address.key, error))?;
        Ok(Self { address, update, layout, keep: Vec::new(), begun: false })
    }

    /// Adds `entries`, whose chunks follow each other in `bytes`.
    pub(super) fn add(&mut self, entries: &[Entry], bytes: &[u8]) -> Result<()> {
        let (mut written, mut end) = (0, 0);
        for &(slot, length) in entries {
            if let Some(layout) = &mut self.layout {
                let placed = layout.replace(slot, length.map(|length| length as u64), &mut self.keep);
                placed.map_err(|error| Error::index(&self.address.key, error))?;
            }
            if !self.keep.is_empty() {
                self.write(&bytes[written..end])?;
                self.copy_kept()?;
                written = end;
            }
            end += length.unwrap_or(0);
        }
        self.write(&bytes[written..end])
    }

    /// Stores the shard, or deletes it if no chunk is left.
    pub(super) fn commit(mut self, call: &Call<'_>) -> Result<()> {
        if let Some(layout) = self.layout.take() {
            let index =
                layout.finish(&mut self.keep).map_err(|error| Error::index(&self.address.key, error))?;
            self.copy_kept()?;
            match index {
                Some(index) if self.index_at_start() => self.update.write_head(&index)?,
                Some(index) => self.write(&index)?,
                None => {}
            }
        }
        let Self { update, begun, address, .. } = self;
        call.workers
            .blocking(|| if begun { update.commit(call.folder.options.sync) } else { update.delete() })?;
        call.renamed(&address.key);
        Ok(())
    }

    fn index_at_start(&self) -> bool {
        self.address.format.is_some_and(|format| format.index_at_start())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.begin()?;
            self.update.write(bytes)?;
        }
        Ok(())
    }

    fn copy_kept(&mut self) -> Result<()> {
        if !self.keep.is_empty() {
            self.begin()?;
        }
        Ok(self.keep.drain(..).try_for_each(|run| self.update.copy(run))?)
    }

    /// Leaves room for an index at the start.
    fn begin(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.begun, true)
            && let Some(format) = self.address.format.filter(|format| format.index_at_start())
        {
            let length = format
                .index_len(&self.address.grid)
                .map_err(|error| Error::index(&self.address.key, error))?;
            self.update.write(&vec![0; length])?;
        }
        Ok(())
    }
}

/// Changed chunks in memory, to be appended in one write.
#[derive(Default)]
pub(super) struct Patch {
    pub(super) entries: Vec<Entry>,
    pub(super) bytes: Vec<u8>,
}

impl Patch {
    pub(super) fn add(&mut self, entries: &[Entry], bytes: &[u8]) -> Result<()> {
        self.entries.extend_from_slice(entries);
        self.bytes.try_reserve(bytes.len()).map_err(|_| Error::OutOfMemory("the chunks to append".into()))?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// The index of `old` with this patch appended at `offset`. `None` if the shard should be
    /// replaced instead, because it would be empty or more than half dead.
    pub(super) fn index(&self, old: &ShardIndex, offset: u64) -> Result<Option<Vec<u8>>, shard_index::Error> {
        let mut live = old.stored_bytes()? + self.bytes.len() as u64;
        let (mut changes, mut end) = (Vec::with_capacity(self.entries.len()), offset);
        for &(slot, length) in &self.entries {
            live -= old.get(slot)?.map_or(0, |range| range.end - range.start);
            let start = end;
            end += length.unwrap_or(0) as u64;
            changes.push((slot, length.map(|_| start..end)));
        }
        let (index, dead) = (old.as_bytes().len() as u64, end.saturating_sub(live));
        Ok((live > 0 && dead <= live + index).then(|| old.appended(&changes)))
    }
}
