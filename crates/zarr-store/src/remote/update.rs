//! Replacing a remote key: which conditions an update carries, and whether it goes in parts.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use object_store::PutOptions;

use super::bucket::Address;
use super::conditional::Value;
use super::fetch::Part;
use super::object::RemoteObject;
use super::probe::{self, Condition};
use super::recent;
use super::seen::Seen;
use super::settings::Service;
use super::upload::{PART_BYTES, Upload};
use crate::buffered::Draft;
use crate::protocol::{self, Removal, Stamp};
use crate::{Base, Error, KeyGuard, Object, Result, Store, Update};

/// A new value of more goes in parts.
const MAX_SINGLE_PUT: usize = 2 * PART_BYTES;
/// The largest index, and so the most that `write_head` can be given.
const MAX_HEAD: usize = 256 << 20;

/// What the writer's new value owes to the old one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reliance {
    /// Nothing. It carries a condition only so that a late copy of its request does no harm.
    Blind,
    /// It must replace this very version.
    Version,
    /// It is built from it.
    Value,
}

pub(super) struct RemoteUpdate<'a> {
    address: Address,
    draft: Draft<'a>,
    reliance: Reliance,
    seen: Option<Seen>,
    /// What a blind put takes for `seen`, to spare a request.
    guess: Option<Seen>,
    must_supersede: bool,
    stamp: Option<Stamp>,
    upload: Option<Upload>,
    /// The length of the first write, which is where room is kept for an index.
    head_bytes: Option<usize>,
    _guard: KeyGuard<'a>,
}

impl<'a> RemoteUpdate<'a> {
    pub(super) fn new(store: &'a dyn Store, address: Address, guard: KeyGuard<'a>) -> Self {
        Self {
            draft: Draft::new(store, &address.key),
            guess: recent::take(&address),
            address,
            reliance: Reliance::Blind,
            seen: None,
            must_supersede: false,
            stamp: None,
            upload: None,
            head_bytes: None,
            _guard: guard,
        }
    }

    fn look(&mut self) -> Result<()> {
        if self.seen.is_none() {
            let response = self.address.request_any(Part::Headers)?;
            let object = response.as_ref().map(|response| RemoteObject::answered(&self.address, response));
            self.draft.base = object.map_or(Base::Absent, |object| Base::Object(Arc::new(object)));
            self.seen = Some(Seen::of(response.as_ref()));
        }
        Ok(())
    }

    /// Readies `seen`, and tells whether the change is to carry `condition` on it.
    fn carries(&mut self, condition: Condition) -> Result<bool> {
        if self.address.bucket.settings.single_writer {
            return Ok(false);
        }
        if self.reliance != Reliance::Blind {
            return probe::require(&self.address, condition).map(|()| true);
        }
        // A blind write makes do without, on a server that has no conditions or for a writer who may not read.
        match self.look().and_then(|()| probe::honours(&self.address, condition)) {
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied => Ok(false),
            outcome => outcome,
        }
    }

    fn is_absent(&self) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.version.is_none())
    }

    /// Only the conditions of a single put are tried out, and Google has none for parts.
    fn may_go_in_parts(&self) -> bool {
        match self.reliance {
            Reliance::Blind => true,
            Reliance::Version => self.address.bucket.settings.service != Service::Google,
            Reliance::Value => false,
        }
    }

    fn put_over(&self, seen: &Seen, value: &Value) -> Result<()> {
        let stored = self.address.put_over(seen, value)?;
        let tag = |seen: &Seen| seen.version.as_ref().and_then(|version| version.e_tag.clone());
        if !self.must_supersede || self.address.bucket.settings.service != Service::S3 {
            return Ok(());
        }
        let stored = match stored {
            Some(stored) => stored,
            // Another writer may have come since. Only this update's own bytes have the old tag.
            None => Seen::of(self.address.request_any(Part::Headers)?.as_ref()),
        };
        if tag(&stored).is_none() || tag(&stored) != tag(seen) {
            return Ok(());
        }
        // Equal bytes with no room for a stamp have kept their ETag. Sent as a part, they get another.
        let failed = |failure| self.address.error(failure);
        let mut upload = Upload::begin(&self.address, Some(&stored), 0).map_err(failed)?;
        value.bytes.iter().try_for_each(|bytes| upload.write(bytes)).map_err(failed)?;
        upload.finish(Some(&stored))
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
        self.look()?;
        self.reliance = Reliance::Value;
        self.draft.current()
    }

    fn supersede(&mut self) -> Result<Option<Arc<dyn Object>>> {
        self.look()?;
        self.must_supersede = true;
        if self.reliance == Reliance::Blind {
            self.reliance = Reliance::Version;
        }
        self.draft.current()
    }

    /// Google numbers its versions, and Azure's ETags are times.
    fn stamp(&mut self) -> Option<Stamp> {
        let settings = &self.address.bucket.settings;
        self.stamp = (settings.service == Service::S3 && !settings.single_writer).then(protocol::stamp);
        self.stamp
    }

    fn removal(&mut self) -> Result<Removal> {
        if self.address.bucket.settings.single_writer {
            return Ok(Removal::Safe);
        }
        self.look()?;
        Ok(if self.is_absent() {
            Removal::Needless
        } else if !probe::honours(&self.address, Condition::Delete)? {
            // Where puts have no conditions either, one is no safer than a delete.
            if probe::honours(&self.address, Condition::Put)? { Removal::Unsafe } else { Removal::Safe }
        } else if self.address.is_pinned()? {
            Removal::Unsafe
        } else {
            Removal::Safe
        })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let head_bytes = *self.head_bytes.get_or_insert(bytes.len().clamp(1, MAX_HEAD));
        if self.upload.is_none() && self.may_go_in_parts() && self.draft.len() + bytes.len() > MAX_SINGLE_PUT
        {
            if !self.carries(Condition::Put)? {
                self.seen = None;
            }
            let failed = |failure| self.address.error(failure);
            let upload = Upload::begin(&self.address, self.seen.as_ref(), head_bytes).map_err(failed)?;
            self.upload.insert(upload).write(&self.draft.take()?).map_err(failed)?;
        }
        match &mut self.upload {
            Some(upload) => upload.write(bytes).map_err(|failure| self.address.error(failure)),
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
        if let Some(upload) = self.upload.take() {
            return upload.finish(self.seen.as_ref());
        }
        let value = Value { bytes: self.draft.take()?.into(), stamp: self.stamp };
        self.seen = self.seen.take().or(self.guess.take());
        match (self.carries(Condition::Put)?, &self.seen) {
            (true, Some(seen)) if self.reliance == Reliance::Blind && self.is_absent() => {
                self.address.put_anew(seen, &value)
            }
            (true, Some(seen)) => self.put_over(seen, &value),
            _ => self
                .address
                .put(&value.bytes, PutOptions::default())
                .map(drop)
                .map_err(|f| self.address.error(f)),
        }
    }

    fn delete(mut self: Box<Self>) -> Result<()> {
        if self.is_absent() {
            return Ok(());
        }
        match (self.carries(Condition::Delete)?, &self.seen) {
            (true, Some(seen)) => self.address.delete_over(seen),
            _ => self.address.delete(None).map_err(|failure| self.address.error(failure)),
        }
    }
}
