//! Lets the engine call Python, and keeps what that raised, which cannot pass through the engine.

use std::sync::OnceLock;

use pyo3::prelude::*;
use zshard::Error;

use crate::call;

#[derive(Default)]
pub(crate) struct Callback(OnceLock<PyErr>);

impl Callback {
    /// As [`call::run`]. The first exception of a [`call`](Self::call) takes the place of the result.
    pub(crate) fn run<T: Send>(
        py: Python<'_>,
        work: impl FnOnce(&Self) -> zshard::Result<T> + Send,
    ) -> PyResult<T> {
        let callback = Self::default();
        let result = call::run(py, || work(&callback));
        callback.0.into_inner().map_or(result, Err)
    }

    pub(crate) fn call<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> zshard::Result<T> {
        self.go_on()?;
        Python::attach(work).map_err(|raised| {
            _ = self.0.set(raised);
            Error::Cancelled
        })
    }

    /// Fails once a call on any thread has raised.
    pub(crate) fn go_on(&self) -> zshard::Result<()> {
        if self.0.get().is_some() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
