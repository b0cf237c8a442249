//! Any store of zarr-python's as one of the engine's.
//!
//! Such a store has neither locks nor versions, so both are kept here, for the writers of this process. They
//! go by key alone: two store objects, such as a wrapper and what it wraps, may hold the same data.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use zshard::store::{Blob, BufferedUpdate, Error, Hint, KeyLocks, Object, Result, Store, Traits, Update};

use super::ranged::Ranged;
use crate::error::with_room;

static LOCKS: LazyLock<KeyLocks> = LazyLock::new(KeyLocks::default);

/// How many writes have begun. Keys that share a counter only make a reader start again.
static WRITES: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

pub(super) fn writes(key: &str) -> &'static AtomicU64 {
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
    pub(super) fn fetch(&self, key: &str, start: Option<i64>, stop: Option<i64>) -> Result<Option<Vec<u8>>> {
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
        Ok(Box::new(update.holding(LOCKS.lock(key))))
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
