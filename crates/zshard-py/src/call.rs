//! Calls into the engine: without the GIL, and stopped by Ctrl-C.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use zshard::Monitor;

use crate::error::exception;

/// Checking takes the GIL, which may mean waiting for another thread's time slice.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

thread_local! {
    /// When signals are next due a check. Only a thread inside [`run`] has one, so workers never check.
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What a signal handler raised during this thread's call.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `work` without the GIL. An exception from a signal handler takes the place of its result.
pub(crate) fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> zshard::Result<T> + Send) -> PyResult<T> {
    // A signal handler or a progress callback may itself make a call.
    let outer = DUE.replace(Some(Instant::now() + CHECK_INTERVAL));
    let result = py.detach(work);
    DUE.set(outer);
    match RAISED.take() {
        Some(raised) => Err(raised),
        None => result.map_err(exception),
    }
}

/// Lets a signal stop a call made through [`run`]. It holds no state, so one serves a handle for life.
pub(crate) fn monitor() -> Monitor {
    Monitor::new(|_| poll())
}

/// Runs Python's signal handlers if this is the calling thread and a check is due.
pub(crate) fn poll() -> ControlFlow<()> {
    if DUE.get().is_none_or(|due| Instant::now() < due) {
        return ControlFlow::Continue(());
    }
    match Python::attach(|py| py.check_signals().and_then(|()| is_main_thread(py))) {
        Ok(receives_signals) => {
            DUE.set(receives_signals.then(|| Instant::now() + CHECK_INTERVAL));
            ControlFlow::Continue(())
        }
        Err(raised) => {
            DUE.set(None);
            RAISED.set(Some(raised));
            ControlFlow::Break(())
        }
    }
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading.call_method0("main_thread")?.getattr("ident")?.eq(threading.call_method0("get_ident")?)
}
