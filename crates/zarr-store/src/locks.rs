use std::collections::HashSet;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::PerProcess;
use crate::process::lock;

/// A lock for each key, among the threads of one process. A forked child finds them all free.
#[derive(Debug, Default)]
pub struct KeyLocks(PerProcess<Held>);

#[derive(Debug, Default)]
struct Held {
    keys: Mutex<HashSet<String>>,
    released: Condvar,
}

/// Holds one key of a [`KeyLocks`] until it is dropped.
#[derive(Debug)]
pub struct KeyGuard<'a> {
    held: &'a Held,
    key: String,
}

impl KeyLocks {
    /// Waits until `key` is free, and takes it.
    pub fn lock(&self, key: &str) -> KeyGuard<'_> {
        let held = self.0.get();
        let free = held.released.wait_while(lock(&held.keys), |keys| keys.contains(key));
        free.unwrap_or_else(PoisonError::into_inner).insert(key.to_owned());
        KeyGuard { held, key: key.to_owned() }
    }

    /// Whether `key` is taken.
    pub fn is_locked(&self, key: &str) -> bool {
        lock(&self.0.get().keys).contains(key)
    }
}

impl Drop for KeyGuard<'_> {
    fn drop(&mut self) {
        lock(&self.held.keys).remove(&self.key);
        self.held.released.notify_all();
    }
}
