//! Keys that come otherwise than in an array's own brackets.

use pyo3::prelude::*;

use super::Array;
use super::submit::Task;
use crate::index::Style;

/// A key that may be left out. `None` cannot stand for that, being a key itself.
pub(super) enum Key<'py> {
    Given(Bound<'py, PyAny>),
    Everything,
}

impl<'py> Key<'py> {
    pub(super) fn into_key(self, py: Python<'py>) -> Bound<'py, PyAny> {
        match self {
            Self::Given(key) => key,
            Self::Everything => py.Ellipsis().into_bound(py),
        }
    }
}

impl<'py> FromPyObject<'_, 'py> for Key<'py> {
    type Error = PyErr;

    fn extract(key: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self::Given(key.to_owned()))
    }
}

/// An array's `oindex` or `vindex`.
#[pyclass(module = "zshard", frozen, mapping)]
pub(crate) struct Indexer {
    pub(super) array: Py<Array>,
    pub(super) style: Style,
}

#[pymethods]
impl Indexer {
    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.array.get().get(key, self.style)
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.array.get().set(key, self.style, value)
    }

    fn _start_read(&self, key: &Bound<'_, PyAny>, out: Option<&Bound<'_, PyAny>>) -> PyResult<Task> {
        self.array.get().start_read(key, self.style, out)
    }
}
