//! Any store of zarr-python's as one of the engine's.
//!
//! Such a store has neither locks nor versions, so both are kept here, for the writers of this process. They
//! go by key alone: two store objects, such as a wrapper and what it wraps, may hold the same data.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use zshard::store::{Blob, BufferedUpdate, Error, Hint, KeyLocks, Object, Result, Store, Traits, Update};

use crate::error::with_room;

static LOCKS: LazyLock<KeyLocks> = LazyLock::new(KeyLocks::default);

/// How many writes have begun. Keys that share a counter only make a reader start again.
static WRITES: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

fn writes(key: &str) -> &'static AtomicU64 {
    &WRITES[BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as usize % WRITES.len()]
}

#[derive(Clone, Debug)]
pub(super) struct Adapter {
    bridge: Arc<Py<PyAny>>,
    name: Arc<str>,
    traits: Traits,
}

impl Adapter {
    pub(super) fn new(bridge: Py<PyAny>, name: String, requests: usize, max_gap: u64, batch: u64) -> Self {
        // The caller holds the GIL, so no fork can catch this half done.
        LazyLock::force(&LOCKS);
        let traits = Traits::local().with_requests(requests).with_max_gap(max_gap).with_batch_bytes(batch);
        Self { bridge: Arc::new(bridge), name: name.into(), traits }
    }

    /// The bytes `start..stop` of `key`, counted as in a Python slice.
    fn fetch(&self, key: &str, start: Option<i64>, stop: Option<i64>) -> Result<Option<Vec<u8>>> {
        self.call(key, |bridge| {
            let value = bridge.call_method1("get", (key, start, stop))?;
            let Some(buffer) = value.extract::<Option<PyBuffer<u8>>>()? else { return Ok(None) };
            let mut bytes = with_room(buffer.len_bytes())?;
            bytes.resize(buffer.len_bytes(), 0);
            buffer.copy_to_slice(bridge.py(), &mut bytes)?;
            Ok(Some(bytes))
        })
    }

    /// The error carries what the store raised, which the caller raises again.
    fn call<T>(&self, key: &str, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| work(self.bridge.bind(py)))
            .map_err(|error| Error::io(key, io::Error::other(error)))
    }
}

impl Store for Adapter {
    fn open(&self, key: &str) -> Result<Option<Arc<dyn Object>>> {
        Ok(self.fetch(key, None, None)?.map(|bytes| Arc::new(Blob::new(bytes)) as _))
    }

    fn open_with(&self, key: &str, hint: Hint<'_>) -> Result<Option<Arc<dyn Object>>> {
        // In this order: a write that the lock does not show yet will change the count.
        let seen = writes(key).load(SeqCst);
        let (length, at_end) = match hint {
            Hint::Head(length) if !LOCKS.is_locked(key) => (length, false),
            Hint::Tail(length) if !LOCKS.is_locked(key) => (length, true),
            _ => return self.open(key),
        };
        let index = match at_end {
            true => self.fetch(key, Some(-(length as i64)), None)?,
            false => self.fetch(key, Some(0), Some(length as i64))?,
        };
        Ok(index.map(|bytes| match bytes.len() as u64 == length {
            true => Arc::new(Ranged::new(self.clone(), key, seen, bytes, at_end)) as _,
            // The value is too short, or the store ignores ranges: either way this is all of it.
            false => Arc::new(Blob::new(bytes)) as _,
        }))
    }

    fn update(&self, key: &str) -> Result<Box<dyn Update + '_>> {
        let name = key.to_owned();
        let update = BufferedUpdate::new(self, key, move |value, _| {
            writes(&name).fetch_add(1, SeqCst);
            self.call(&name, |bridge| match value {
                Some(bytes) => {
                    bridge.call_method1("set", (&name, PyBytes::new(bridge.py(), &bytes))).map(drop)
                }
                None => bridge.call_method1("delete", (&name,)).map(drop),
            })
        });
        Ok(Box::new(update.holding(LOCKS.lock_unless_cancelled(key)?)))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        Err(Error::unsupported(prefix, "a codec pipeline does not list its store"))
    }

    fn location(&self) -> String {
        self.name.to_string()
    }

    fn traits(&self) -> Traits {
        self.traits
    }
}

/// Stands for the shard's length. Asking for it costs a request, and many stores answer by fetching the whole
/// value. An entry that lies past the real end is found out when its read comes back short.
const UNKNOWN_SIZE: u64 = 1 << 62;

/// A shard, read by range.
#[derive(Debug)]
struct Ranged {
    store: Adapter,
    key: String,
    /// The count of writes before the index was fetched.
    seen: u64,
    index: Vec<u8>,
    index_start: u64,
}

impl Ranged {
    fn new(store: Adapter, key: &str, seen: u64, index: Vec<u8>, at_end: bool) -> Self {
        let index_start = if at_end { UNKNOWN_SIZE - index.len() as u64 } else { 0 };
        Self { store, key: key.to_owned(), seen, index, index_start }
    }

    fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end - range.start;
        if range.start == self.index_start && length == self.index.len() as u64 {
            return Ok(self.index.clone());
        }
        let bytes = self.store.fetch(&self.key, Some(range.start as i64), Some(range.end as i64));
        if writes(&self.key).load(SeqCst) != self.seen {
            return Err(Error::changed(&self.key));
        }
        match bytes? {
            Some(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Some(_) => {
                Err(Error::corrupt(&self.key, format!("its index names bytes {range:?}, past its end")))
            }
            None => Err(Error::changed(&self.key)),
        }
    }
}

impl Object for Ranged {
    fn size(&self) -> u64 {
        UNKNOWN_SIZE
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.bytes(offset..offset + buffer.len() as u64)?);
        Ok(())
    }

    fn read_append(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
        match self.bytes(range)? {
            bytes if buffer.is_empty() => *buffer = bytes,
            bytes => buffer.extend(bytes),
        }
        Ok(())
    }
}
