//! The one memory budget of a process, for what it holds only to be faster: remote objects that came whole, and the
//! buffers of threads that wait for I/O.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::{PerProcess, patience};

const CAP: u64 = 512 << 20;
/// The largest object that is fetched whole, where ranges would also do.
const MAX_SHARE: u64 = CAP / 2;
/// A wait ends when no bytes have come back for this long: the waiter itself may be holding them.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
struct Budget {
    held: AtomicU64,
    releases: AtomicU64,
}

/// Bytes counted against the cap until it is dropped.
#[derive(Debug)]
pub struct Share {
    budget: &'static Budget,
    bytes: u64,
}

fn budget() -> &'static Budget {
    static BUDGET: PerProcess<Budget> = PerProcess::new();
    BUDGET.get()
}

impl Share {
    /// A share, if there is room now.
    pub fn take(bytes: u64) -> Option<Self> {
        budget().take(bytes)
    }

    /// A share for one more thread. Threads leave half of the cap to the objects that they fetch.
    pub fn for_thread(bytes: u64) -> Option<Self> {
        budget().take_within(bytes, CAP / 2)
    }

    /// A share, waiting while others are giving theirs back. With `None`, do without the memory.
    pub fn wait_for(bytes: u64) -> Option<Self> {
        budget().wait_for(bytes)
    }
}

impl Budget {
    fn take(&'static self, bytes: u64) -> Option<Share> {
        self.take_within(bytes, CAP)
    }

    fn take_within(&'static self, bytes: u64, cap: u64) -> Option<Share> {
        let fits = |held: u64| held.checked_add(bytes).filter(|&total| total <= cap);
        self.held.fetch_update(Relaxed, Relaxed, fits).ok().map(|_| Share { budget: self, bytes })
    }

    // It polls, so that a share inherited through a fork can be dropped without a lock.
    fn wait_for(&'static self, bytes: u64) -> Option<Share> {
        let (mut releases, mut since) = (self.releases.load(Relaxed), Instant::now());
        while bytes <= MAX_SHARE && since.elapsed() < PATIENCE {
            if let Some(share) = self.take(bytes) {
                return Some(share);
            }
            patience::sleep(Duration::from_millis(2)).ok()?;
            if std::mem::replace(&mut releases, self.releases.load(Relaxed)) != releases {
                since = Instant::now();
            }
        }
        None
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.bytes, Relaxed);
        self.budget.releases.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_holds_the_whole_cap_is_refused_and_not_blocked() {
        static OWN: PerProcess<Budget> = PerProcess::new();
        let budget = OWN.get();
        assert!(budget.wait_for(MAX_SHARE + 1).is_none());
        let held = [budget.wait_for(MAX_SHARE).unwrap(), budget.wait_for(MAX_SHARE).unwrap()];
        assert!(budget.wait_for(1).is_none());
        drop(held);
        assert!(budget.take(CAP).is_some());
    }
}
