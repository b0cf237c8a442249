//! The versions of the objects that this process has just read whole, so that replacing one needs no `HEAD`.
//!
//! An entry is only a guess at a put's condition. If it is out of date the server refuses, and the writer asks.

use std::time::{Duration, Instant};

use object_store::GetResult;

use super::bucket::Address;
use super::seen::Seen;
use crate::{PerProcess, SharedLru};

/// An older version is too likely to cost a second upload.
const LIFETIME: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;
/// About what an entry takes beside its name, with a full history.
const ENTRY_BYTES: usize = 512;

static READ: PerProcess<SharedLru<String, (Seen, Instant)>> = PerProcess::new();

pub(super) fn note(address: &Address, response: &GetResult) {
    let name = name(address);
    let bytes = name.len() + ENTRY_BYTES;
    READ.get().put(name, (Seen::of(Some(response)), Instant::now()), bytes, MAX_BYTES);
}

/// What was noted of `address`, which is forgotten.
pub(super) fn take(address: &Address) -> Option<Seen> {
    let name = name(address);
    let (seen, noted) = READ.get().get(&name)?;
    READ.get().remove(&name);
    (noted.elapsed() < LIFETIME).then_some(seen)
}

fn name(address: &Address) -> String {
    format!("{} {}", address.bucket.name(), address.path)
}
