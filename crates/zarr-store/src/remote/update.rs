//! Replacing a remote key: on condition after a read, and otherwise in parts if it is large.

use std::ops::Range;
use std::sync::Arc;

use object_store::PutOptions;

use super::bucket::Address;
use super::conditional::Seen;
use super::fetch::Part;
use super::object::RemoteObject;
use super::upload::{PART_BYTES, Upload};
use crate::buffered::Draft;
use crate::{Base, Error, KeyGuard, Object, Result, Store, Update};

/// A blind write of more goes in parts.
const MAX_SINGLE_PUT: usize = 2 * PART_BYTES;
/// The largest index, and so the most that `write_head` can be given.
const MAX_HEAD: usize = 256 << 20;

pub(super) struct RemoteUpdate<'a> {
    address: Address,
    draft: Draft<'a>,
    seen: Option<Seen>,
    upload: Option<Upload>,
    /// The length of the first write, which is where room is kept for an index.
    head_bytes: Option<usize>,
    _guard: KeyGuard<'a>,
}

impl<'a> RemoteUpdate<'a> {
    pub(super) fn new(store: &'a dyn Store, address: Address, guard: KeyGuard<'a>) -> Self {
        let draft = Draft::new(store, &address.key);
        Self { address, draft, seen: None, upload: None, head_bytes: None, _guard: guard }
    }

    fn condition(&self) -> Option<&Seen> {
        self.seen.as_ref().filter(|_| !self.address.bucket.settings.single_writer)
    }
}

impl Update for RemoteUpdate<'_> {
    fn current(&mut self) -> Result<Option<Arc<dyn Object>>> {
        if self.upload.is_some() {
            return Err(Error::unsupported(
                &self.address.key,
                "an upload in parts cannot build on the old value",
            ));
        }
        if self.seen.is_none() {
            let response = self.address.request_any(Part::Headers)?;
            let object = response.as_ref().map(|response| RemoteObject::answered(&self.address, response));
            self.draft.base = object.map_or(Base::Absent, |object| Base::Object(Arc::new(object)));
            self.seen = Some(Seen::of(response.as_ref()));
        }
        self.draft.current()
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let head_bytes = *self.head_bytes.get_or_insert(bytes.len().clamp(1, MAX_HEAD));
        let failed = |failure| self.address.error(failure);
        if self.seen.is_none() && self.upload.is_none() && self.draft.len() + bytes.len() > MAX_SINGLE_PUT {
            let upload = self.upload.insert(Upload::begin(&self.address, head_bytes).map_err(failed)?);
            upload.write(&self.draft.take()?).map_err(failed)?;
        }
        match &mut self.upload {
            Some(upload) => upload.write(bytes).map_err(failed),
            None => self.draft.write(bytes),
        }
    }

    fn copy(&mut self, range: Range<u64>) -> Result<()> {
        self.current()?;
        self.draft.copy(range)
    }

    fn write_head(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.upload {
            Some(upload) => upload.write_head(bytes).map_err(|failure| self.address.error(failure)),
            None => self.draft.write_head(bytes),
        }
    }

    fn commit(mut self: Box<Self>, _sync: bool) -> Result<()> {
        let value = self.draft.take()?;
        let result = match (self.upload.take(), self.condition()) {
            (Some(upload), _) => upload.finish(),
            (None, Some(seen)) => return self.address.put_over(seen, value),
            (None, None) => self.address.put(&value.into(), PutOptions::default()),
        };
        result.map_err(|failure| self.address.error(failure))
    }

    fn delete(self: Box<Self>) -> Result<()> {
        match self.condition() {
            Some(seen) => self.address.delete_over(seen),
            None => self.address.delete(None).map_err(|failure| self.address.error(failure)),
        }
    }
}
