//! Requests that read, and telling which version answered them.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::StreamExt;
use object_store::{GetOptions, GetRange, GetResult, ObjectMeta};

use super::bucket::Address;
use super::failure::{Failure, root_cause};
use super::recent;
use super::runtime::block_on;
use super::service::Service;
use super::transport::{Streamed, observe};
use crate::object::Identity;
use crate::{Error, Result, patience};

/// How old, in seconds, a time of modification must be to name a version. It allows for clocks that differ.
const SETTLED: i64 = 60;

impl Identity {
    pub(super) fn of(meta: &ObjectMeta) -> Self {
        let mut identity = Self { size: meta.size, tag: meta.e_tag.clone(), modified: 0 };
        if identity.strong_tag().is_none() {
            identity.modified = meta.last_modified.timestamp();
        }
        identity
    }

    /// The ETag, unless it is a weak one, which `If-Match` never accepts.
    fn strong_tag(&self) -> Option<&String> {
        self.tag.as_ref().filter(|tag| !tag.starts_with("W/"))
    }

    /// Whether no other version can have the same identity.
    pub(super) fn is_trusted(&self) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs() as i64);
        self.strong_tag().is_some() || (1..now - SETTLED).contains(&self.modified)
    }
}

/// What to ask for.
#[derive(Clone, Debug)]
pub(super) enum Part {
    Headers,
    All,
    Range(GetRange),
}

impl Address {
    /// Sends a request, and returns when its headers have come. A range may be answered with everything.
    pub(super) fn request(&self, part: Part, version: Option<&Identity>) -> Result<GetResult, Failure> {
        let mut options =
            GetOptions { if_match: version.and_then(Identity::strong_tag).cloned(), ..Default::default() };
        let streamed = Streamed::default();
        options.extensions.insert(streamed.clone());
        match part {
            Part::Headers => options.head = true,
            Part::All => {}
            Part::Range(range) => options.range = Some(range),
        }
        let response = self.bucket.run(async |client| {
            let get = |options| observe(client.objects.get_opts(&self.path, options));
            match get(options.clone()).await {
                Err(_) if streamed.holds_whole() => get(GetOptions { range: None, ..options.clone() }).await,
                result => result,
            }
        })?;
        let is_whole = !options.head && response.range == (0..response.meta.size);
        let is_writable = self.bucket.settings.service != Service::Http;
        if is_whole && is_writable && Identity::of(&response.meta).strong_tag().is_some() {
            recent::note(self, &response);
        }
        Ok(response)
    }

    /// As [`request`](Self::request), for whichever version is there.
    pub(super) fn request_any(&self, part: Part) -> Result<Option<GetResult>> {
        match self.request(part, None) {
            Err(failure) if failure.is_absent() => Ok(None),
            result => result.map(Some).map_err(|failure| self.error(failure)),
        }
    }

    /// Asks for `range` of `version`. The response covers it, or everything if the server ignores ranges.
    pub(super) fn request_range(&self, range: Range<u64>, version: &Identity) -> Result<GetResult> {
        let part = if range == (0..version.size) { Part::All } else { Part::Range(range.into()) };
        match self.request(part, Some(version)) {
            // The range was inside the version that is wanted, so this is another.
            Err(failure) if failure.status() == 416 => Err(Error::changed(&self.key)),
            result => self.expect(result, version),
        }
    }

    /// Compares the version too, since a server may ignore `If-Match` or have no ETags.
    pub(super) fn expect(&self, result: Result<GetResult, Failure>, version: &Identity) -> Result<GetResult> {
        let response = result.map_err(|failure| self.error_or_changed(failure))?;
        if Identity::of(&response.meta) == *version { Ok(response) } else { Err(Error::changed(&self.key)) }
    }

    /// Gives `sink` exactly the bytes of `range`, in order, asking for the rest if the body breaks off.
    pub(super) fn receive(
        &self,
        mut response: GetResult,
        mut range: Range<u64>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let (version, mut spent) = (Identity::of(&response.meta), 0);
        loop {
            let outcome = block_on(self.drain(response, &mut range, sink)).flatten();
            let Some(error) = outcome.err().filter(|_| !range.is_empty()) else { return Ok(()) };
            if error.kind() == ErrorKind::Interrupted {
                return Err(Error::Cancelled);
            }
            let Some(pause) = self.bucket.settings.patience.pause(&mut spent, error.kind()) else {
                return Err(
                    self.error(Failure::new(error.kind(), format!("the response broke off: {error}")))
                );
            };
            patience::sleep(pause)?;
            response = self.request_range(range.clone(), &version)?;
        }
    }

    /// Moves the start of `range` past what was received.
    async fn drain(
        &self,
        response: GetResult,
        range: &mut Range<u64>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        let (mut position, mut pieces) = (response.range.start, response.into_stream());
        while !range.is_empty() {
            let piece = tokio::time::timeout(self.bucket.settings.patience.timeout, pieces.next()).await?;
            let piece = piece.ok_or(ErrorKind::UnexpectedEof)?;
            let piece =
                piece.map_err(|error| io::Error::new(ErrorKind::ConnectionAborted, root_cause(&error)))?;
            let end = range.end.min(position + piece.len() as u64);
            if end > range.start {
                sink(&piece[(range.start - position) as usize..(end - position) as usize]);
                range.start = end;
            }
            position += piece.len() as u64;
        }
        Ok(())
    }
}
