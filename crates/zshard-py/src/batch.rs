//! The context that `Array.batch` returns.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::call;

/// Holds an array's writes from entry to exit.
#[pyclass(module = "zshard")]
pub(crate) struct Batch {
    array: zshard::Array,
    open: Option<zshard::Batch>,
}

impl Batch {
    pub(crate) fn new(array: zshard::Array) -> Self {
        Self { array, open: None }
    }
}

#[pymethods]
impl Batch {
    fn __enter__(&mut self, py: Python<'_>) -> PyResult<()> {
        if self.open.is_some() {
            return Err(PyRuntimeError::new_err("this batch is already open"));
        }
        self.open = Some(call::run(py, || self.array.batch())?);
        Ok(())
    }

    fn __exit__(
        &mut self,
        kind: &Bound<'_, PyAny>,
        _exception: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (batch, succeeded) = (self.open.take(), kind.is_none());
        // Dropping takes the engine's locks, so that too happens without the GIL.
        call::run(kind.py(), || batch.filter(|_| succeeded).map_or(Ok(()), zshard::Batch::commit))
    }
}
