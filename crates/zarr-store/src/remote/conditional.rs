//! Writes that take effect only on top of the version that was read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;

use object_store::{Attribute, GetResult, PutMode, PutOptions, PutPayload, UpdateVersion};

use super::bucket::Address;
use super::failure::Failure;
use super::fetch::Part;
use super::probe::{self, Condition};
use super::transport::observe;
use crate::backoff::random;
use crate::{Error, Result};

/// The metadata entry that lists an object's latest conditional puts, newest first.
const HISTORY: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("zshardwrites"));
const HISTORY_LENGTH: usize = 32;

/// The state of a key that an update was built on.
#[derive(Debug)]
pub(super) struct Seen {
    /// `None` if the key was absent.
    version: Option<UpdateVersion>,
    /// Never empty: a version with no history is named by its ETag.
    history: Vec<u64>,
}

impl Seen {
    pub(super) fn of(response: Option<&GetResult>) -> Self {
        let version =
            response.map(|r| UpdateVersion { e_tag: r.meta.e_tag.clone(), version: r.meta.version.clone() });
        let text =
            response.and_then(|response| response.attributes.get(&HISTORY)).map_or("", |text| text.as_ref());
        let mut history: Vec<u64> =
            text.split('-').filter_map(|id| u64::from_str_radix(id, 16).ok()).collect();
        if history.is_empty() {
            let mut hasher = DefaultHasher::new();
            version.as_ref().map(|version| &version.e_tag).hash(&mut hasher);
            history.push(hasher.finish());
        }
        Self { version, history }
    }
}

impl Address {
    pub(super) fn put(&self, value: &PutPayload, options: PutOptions) -> Result<(), Failure> {
        let put = async |client: &super::client::Client| {
            observe(client.objects.put_opts(&self.path, value.clone(), options.clone())).await
        };
        self.bucket.run(put).map(drop)
    }

    pub(super) fn delete(&self, version: Option<&UpdateVersion>) -> Result<(), Failure> {
        self.bucket.run(async |client| client.delete(&self.path, version).await)
    }

    pub(super) fn put_over(&self, seen: &Seen, value: Vec<u8>) -> Result<()> {
        probe::require(self, Condition::Put)?;
        let id = random();
        let history = [id].into_iter().chain(seen.history.iter().copied()).take(HISTORY_LENGTH);
        let history: Vec<String> = history.map(|id| format!("{id:x}")).collect();
        let mut options = PutOptions::from(seen.version.clone().map_or(PutMode::Create, PutMode::Update));
        options.attributes.insert(HISTORY, history.join("-").into());
        match self.put(&value.into(), options) {
            Err(failure) if failure.is_conflict() && failure.report.uncertain => self.find_outcome(id, seen),
            result => result.map_err(|failure| self.error_or_changed(failure)),
        }
    }

    /// Settles a put that was refused when sent again. It may have lost to its own first attempt, and then
    /// redoing the update would apply it twice.
    fn find_outcome(&self, id: u64, seen: &Seen) -> Result<()> {
        let now = Seen::of(self.request_any(Part::Headers)?.as_ref());
        if now.history.contains(&id) {
            return Ok(());
        }
        if now.history.contains(&seen.history[0]) {
            return Err(Error::changed(&self.key));
        }
        let cause = "the answer to a write was lost and the key has changed since: it may or may not have been stored";
        Err(self.error(Failure::new(ErrorKind::ConnectionAborted, cause)))
    }

    pub(super) fn delete_over(&self, seen: &Seen) -> Result<()> {
        let Some(version) = &seen.version else { return Ok(()) };
        probe::require(self, Condition::Delete)?;
        self.delete(Some(version)).map_err(|failure| self.error_or_changed(failure))
    }
}
