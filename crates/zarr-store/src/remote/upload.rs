//! Sending a large value in parts, as it is written.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{IF_MATCH, IF_NONE_MATCH};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use object_store::multipart::{MultipartStore, PartId};
use object_store::{MultipartId, PutMultipartOptions, PutPayload};
use tokio::task::JoinHandle;

use super::bucket::Address;
use super::budget::Share;
use super::client::Client;
use super::failure::Failure;
use super::runtime::{block_on, handle};
use super::seen::{HISTORY, Seen, attributes};
use super::settings::Service;
use super::transport::{observe, observe_conditional};
use crate::protocol::{self, Answer, Goal, History};

/// Some servers want all parts but the last of one size.
pub(super) const PART_BYTES: usize = 16 << 20;
const MAX_PARTS: usize = 10_000;
const MAX_IN_FLIGHT: usize = 8;

type Sent = Result<PartId, Failure>;

/// An upload that is aborted on drop, unless it has finished.
pub(super) struct Upload {
    address: Address,
    id: MultipartId,
    /// What is stored with the value.
    history: History,
    /// The first parts, which go last so that their bytes can still change.
    head: Vec<Vec<u8>>,
    head_parts: usize,
    filling: Vec<u8>,
    /// The parts after the head, in order: those done, then those on their way.
    sent: Vec<PartId>,
    sending: VecDeque<JoinHandle<Sent>>,
    is_finished: bool,
}

fn parts(client: &Client) -> Result<Arc<dyn MultipartStore>, Failure> {
    Ok(client.parts.clone().ok_or(io::Error::from(io::ErrorKind::Unsupported))?)
}

impl Upload {
    /// Starts an upload whose first `head_bytes` stay open to [`write_head`](Self::write_head).
    /// It is to replace the version `seen`, if that is known.
    pub(super) fn begin(address: &Address, seen: Option<&Seen>, head_bytes: usize) -> Result<Self, Failure> {
        let history = seen.map_or_else(|| History::absent().next(), |seen| seen.history.next());
        let mut options = PutMultipartOptions::default();
        // Azure takes them with the list of blocks.
        if address.bucket.settings.service != Service::Azure {
            options.attributes = attributes(&history);
        }
        let create = async |client: &Client| {
            observe(parts(client)?.create_multipart_opts(&address.path, options.clone())).await
        };
        let id = address.bucket.run(create)?;
        Ok(Self {
            address: address.clone(),
            id,
            history,
            head: Vec::new(),
            head_parts: head_bytes.div_ceil(PART_BYTES),
            filling: Vec::new(),
            sent: Vec::new(),
            sending: VecDeque::new(),
            is_finished: false,
        })
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) -> Result<(), Failure> {
        while !bytes.is_empty() {
            let room = PART_BYTES - self.filling.len();
            self.filling.try_reserve_exact(room).map_err(io::Error::from)?;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.filling.extend_from_slice(now);
            bytes = later;
            if self.filling.len() == PART_BYTES {
                self.end_part()?;
            }
        }
        Ok(())
    }

    pub(super) fn write_head(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let filling = (self.head.len() < self.head_parts).then_some(&mut self.filling);
        let held: Vec<&mut Vec<u8>> = self.head.iter_mut().chain(filling).collect();
        if bytes.len() > held.iter().map(|part| part.len()).sum() {
            return Err(Failure::new(io::ErrorKind::InvalidInput, "those bytes have already been sent"));
        }
        for (part, bytes) in held.into_iter().zip(bytes.chunks(PART_BYTES)) {
            part[..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    /// Stores the value, on condition that `seen` is current where there is one and the service allows it.
    pub(super) fn finish(mut self, seen: Option<&Seen>) -> crate::Result<()> {
        self.send_rest().map_err(|failure| self.address.error(failure))?;
        let (address, absent) = (&self.address, History::absent());
        // An upload is completed at most once, so its version cannot come back.
        let send = |_| match address.bucket.run(async |client| self.complete(client, seen).await) {
            // The parts are gone. A copy of this request used them, or on Azure, where the writers of a blob share
            // its uncommitted blocks, another writer's commit discarded them.
            Err(failure) if matches!(&*failure.report.code, "NoSuchUpload" | "InvalidBlockList") => {
                Answer::Refused
            }
            outcome => address.answer(outcome),
        };
        let base = seen.map_or(&absent, |seen| &seen.history);
        protocol::change(address, base, Goal::Value(&self.history), send)?;
        self.is_finished = true;
        Ok(())
    }

    async fn complete(&self, client: &Client, seen: Option<&Seen>) -> Result<(), Failure> {
        let (path, mut headers) = (&self.address.path, HeaderMap::new());
        let value = |text: &str| HeaderValue::from_str(text).map_err(io::Error::other);
        // Google refuses conditions on an upload in parts.
        if let Some(seen) = seen.filter(|_| self.address.bucket.settings.service != Service::Google) {
            match &seen.version {
                Some(version) => {
                    headers.insert(IF_MATCH, value(version.e_tag.as_deref().unwrap_or_default())?)
                }
                None => headers.insert(IF_NONE_MATCH, value("*")?),
            };
        }
        let Some(azure) = &client.azure else {
            let store = parts(client)?;
            let complete = store.complete_multipart(path, &self.id, self.sent.clone());
            return observe_conditional(headers, complete).await.map(drop);
        };
        let name = HeaderName::try_from(format!("x-ms-meta-{HISTORY}")).map_err(io::Error::other)?;
        headers.insert(name, value(&self.history.to_string())?);
        // The library gives each block a random name, so no writer can commit another's.
        let block = |part: &PartId| {
            format!("<Uncommitted>{}</Uncommitted>", BASE64_STANDARD.encode(&part.content_id))
        };
        let blocks: String = self.sent.iter().map(block).collect();
        let body = format!("<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>{blocks}</BlockList>");
        observe(azure.send(Method::PUT, path, Some("comp=blocklist"), headers, body)).await
    }

    fn send_rest(&mut self) -> Result<(), Failure> {
        if !self.filling.is_empty() {
            self.end_part()?;
        }
        let head = std::mem::take(&mut self.head);
        let head_parts = head.len();
        head.into_iter().enumerate().try_for_each(|(number, part)| self.send(number, part))?;
        self.wait_until(0)?;
        self.sent.rotate_right(head_parts);
        Ok(())
    }

    fn end_part(&mut self) -> Result<(), Failure> {
        let part = std::mem::take(&mut self.filling);
        if self.head.len() < self.head_parts {
            self.head.push(part);
            return Ok(());
        }
        match self.head.len() + self.sent.len() + self.sending.len() {
            MAX_PARTS => {
                Err(Failure::new(io::ErrorKind::FileTooLarge, "over the limit of 10,000 parts of 16 MiB"))
            }
            number => self.send(number, part),
        }
    }

    fn send(&mut self, number: usize, part: Vec<u8>) -> Result<(), Failure> {
        let share = Share::take(part.len() as u64);
        // Over the cap on bytes, the writer waits for this part before it makes another.
        let may_stay = if share.is_some() { MAX_IN_FLIGHT } else { 0 };
        let (store, path, id) =
            (parts(&*self.address.bucket.client()?)?, self.address.path.clone(), self.id.clone());
        self.sending.push_back(handle()?.spawn(async move {
            let _share = share;
            observe(store.put_part(&path, &id, number, PutPayload::from(part))).await
        }));
        self.wait_until(may_stay)
    }

    fn wait_until(&mut self, in_flight: usize) -> Result<(), Failure> {
        while self.sending.len() > in_flight
            && let Some(oldest) = self.sending.pop_front()
        {
            self.sent.push(block_on(oldest)?.map_err(io::Error::other)??);
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.is_finished {
            self.sending.iter().for_each(JoinHandle::abort);
            let (path, id) = (&self.address.path, &self.id);
            let _ = self
                .address
                .bucket
                .run(async |client| observe(parts(client)?.abort_multipart(path, id)).await);
        }
    }
}
