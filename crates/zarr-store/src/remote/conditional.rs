//! The requests with which the [protocol](crate::protocol) changes a remote key.

use std::io::{self, ErrorKind};

use object_store::{ObjectMeta, ObjectStoreExt, PutMode, PutOptions, PutPayload, PutResult, UpdateVersion};

use super::bucket::{Address, parse_path};
use super::client::Client;
use super::failure::Failure;
use super::fetch::Part;
use super::policy::SentOnce;
use super::seen::{Seen, attributes, version_of};
use super::settings::Service;
use super::transport::observe;
use crate::key::LOCK_SUFFIX;
use crate::protocol::{self, Answer, Goal, History, Key, Sending, Stamp};
use crate::{Error, Result, patience};

/// A new value, and the stamp that it holds.
pub(super) struct Value {
    pub(super) bytes: PutPayload,
    pub(super) stamp: Option<Stamp>,
}

impl Value {
    fn payload(&self, sending: Sending) -> io::Result<PutPayload> {
        let (Sending::Restamped, Some(stamp)) = (sending, self.stamp) else { return Ok(self.bytes.clone()) };
        let mut copy = Vec::new();
        copy.try_reserve_exact(self.bytes.content_length())?;
        self.bytes.iter().for_each(|bytes| copy.extend_from_slice(bytes));
        protocol::restamp(&mut copy, stamp);
        Ok(copy.into())
    }
}

impl Address {
    pub(super) fn put(&self, value: &PutPayload, options: PutOptions) -> Result<PutResult, Failure> {
        self.bucket.run(async |client| {
            observe(client.objects.put_opts(&self.path, value.clone(), options.clone())).await
        })
    }

    pub(super) fn delete(&self, version: Option<&UpdateVersion>) -> Result<(), Failure> {
        self.bucket.run(async |client| client.delete(&self.path, version).await)
    }

    /// Replaces the version `seen`. Gives the new state, unless the answer that names it was lost.
    pub(super) fn put_over(&self, seen: &Seen, value: &Value) -> Result<Option<Seen>> {
        self.put_noting(seen, value, |_| {})
    }

    fn put_noting(&self, seen: &Seen, value: &Value, mut note: impl FnMut(&Failure)) -> Result<Option<Seen>> {
        let (history, mut stored) = (seen.history.next(), None);
        let mut options = PutOptions::from(seen.version.clone().map_or(PutMode::Create, PutMode::Update));
        options.attributes = attributes(&history);
        options.extensions.insert(SentOnce);
        let send = |sending| {
            let put = value
                .payload(sending)
                .map_err(Failure::from)
                .and_then(|bytes| self.put(&bytes, options.clone()));
            self.answer(put.inspect_err(&mut note).map(|result| stored = Some(result.into())))
        };
        protocol::change(self, &seen.history, Goal::Value(&history), send)?;
        Ok(stored.map(|version| Seen { version: Some(version), history }))
    }

    /// Creates the key with a value that owes nothing to an old one.
    ///
    /// SeaweedFS keeps an emptied folder for a while, and takes it for an object of that name in a condition but not
    /// in a `HEAD`. Only a put without a condition gets past it.
    pub(super) fn put_anew(&self, absent: &Seen, value: &Value) -> Result<()> {
        let mut unmet = 0;
        match self.put_noting(absent, value, |failure| unmet += u32::from(failure.status() == 412)) {
            Err(Error::Io { .. }) if unmet > protocol::MAX_REFUSALS => {
                self.put(&value.bytes, PutOptions::default()).map(drop).map_err(|failure| self.error(failure))
            }
            outcome => outcome.map(drop),
        }
    }

    pub(super) fn delete_over(&self, seen: &Seen) -> Result<()> {
        let Some(version) = &seen.version else { return Ok(()) };
        protocol::change(self, &seen.history, Goal::Absence, |_| self.answer(self.delete(Some(version))))
    }

    /// What the outcome of one request says of the change that it carried.
    pub(super) fn answer(&self, outcome: Result<(), Failure>) -> Answer {
        let Err(failure) = outcome else { return Answer::Done };
        match (failure.report.passing, failure.status()) {
            _ if failure.is_conflict() => Answer::Refused,
            (Some(ErrorKind::NotConnected), _) | (Some(_), 400 | 408 | 429 | 503) => {
                Answer::TurnedAway(self.error(failure))
            }
            // A success that the library could not read is no proof of either outcome.
            (Some(_), _) | (None, 200..300) => Answer::Lost(self.error(failure)),
            (None, _) => Answer::Failed(self.error(failure)),
        }
    }

    /// The key whose presence pins this one. Listings hide it, and a sweep removes it once it is an hour old.
    fn pin_address(&self) -> Result<Self> {
        Ok(Self { path: parse_path(&format!("{}{LOCK_SUFFIX}", self.path))?, ..self.clone() })
    }

    pub(super) fn is_pinned(&self) -> Result<bool> {
        Ok(self.pin_address()?.request_any(Part::Headers)?.is_some())
    }
}

impl Key for Address {
    fn name(&self) -> &str {
        &self.key
    }

    fn look(&self) -> Result<History> {
        Ok(Seen::of(self.request_any(Part::Headers)?.as_ref()).history)
    }

    fn pin(&self) -> Result<()> {
        let pinned = self.pin_address()?.put(&PutPayload::from_static(b"0"), PutOptions::default());
        pinned.map(drop).map_err(|failure| self.error(failure))
    }

    fn pause(&self, spent: &mut u32, error: &Error) -> Result<bool> {
        let kind = if let Error::Io { source, .. } = error { source.kind() } else { ErrorKind::Other };
        let Some(pause) = self.bucket.settings.patience.pause(spent, kind) else { return Ok(false) };
        patience::sleep(pause).map(|()| true)
    }
}

impl Client {
    /// Deletes an object that a listing named. The request names its version, so that a late copy spares whatever
    /// takes its place.
    pub(super) async fn delete_listed(&self, service: Service, object: &ObjectMeta) -> Result<(), Failure> {
        let path = &object.location;
        let on_condition = async {
            // Google's conditions are on generations, which its listings do not give.
            let asked = match service {
                Service::Google => Some(observe(self.objects.head(path)).await?),
                _ => None,
            };
            self.delete(path, Some(&version_of(asked.as_ref().unwrap_or(object)))).await
        };
        match on_condition.await {
            Ok(()) => Ok(()),
            // It must go all the same if it has changed, or if the server has no such conditions.
            Err(_) => self.delete(path, None).await,
        }
    }
}
