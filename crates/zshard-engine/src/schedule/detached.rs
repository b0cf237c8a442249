//! Jobs in no line and with no handle, for a caller that keeps their order and their results itself.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use super::pool::Work;
use super::primitives::lock;
use super::workers::{Width, pool};

/// Queues `work` for a thread of the pool. If the system allows no thread, it runs before this returns.
pub fn start(width: Width, work: impl FnOnce() + Send + 'static) {
    pool().queue(Arc::new(Detached(Mutex::new(Some(work)))), width.demand());
}

struct Detached<F>(Mutex<Option<F>>);

impl<F: FnOnce() + Send> Work for Detached<F> {
    fn run(&self) {
        let work = lock(&self.0).take();
        _ = panic::catch_unwind(AssertUnwindSafe(|| work.map(|work| work())));
    }
}
