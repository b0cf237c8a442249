use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::{Error, Result};

const MAX_WAITS: u32 = 200;
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// Random, growing pauses between attempts that ended in [`Error::Changed`].
#[derive(Debug, Default)]
pub struct Backoff {
    waits: u32,
}

impl Backoff {
    /// One that has not waited yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sleeps for at most a second. After 200 waits it returns `false` instead: give up.
    pub fn wait(&mut self) -> bool {
        if self.waits == MAX_WAITS {
            return false;
        }
        // The first retry is at once: most often a cached index was merely out of date.
        if self.waits > 0 {
            let longest = Duration::from_millis(2 << self.waits.min(10)).min(MAX_PAUSE);
            std::thread::sleep(longest.mul_f64(random() as f64 / u64::MAX as f64));
        }
        self.waits += 1;
        true
    }

    /// Runs `attempt` until it ends in neither [`Error::Changed`] nor [`Error::Interrupted`], or the
    /// waits run out.
    pub fn retry<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut backoff = Self::new();
        loop {
            match attempt() {
                Err(Error::Interrupted) => {}
                Err(Error::Changed { .. }) if backoff.wait() => {}
                result => return result,
            }
        }
    }
}

/// A number that also differs between forked processes, which inherit the state of any generator.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), Instant::now()))
}
