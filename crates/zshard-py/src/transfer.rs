//! Moving elements between an array and NumPy.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::SmallVec;
use std::ops::Range;

use crate::array::Array;
use crate::buffer::{self, NdArray, Shape, Window, show};
use crate::index::{Index, Style};
use crate::{call, error, variable};

/// One selection is the common case, and must not allocate.
type Few<T> = SmallVec<[T; 1]>;

impl Array {
    /// What NumPy would give for `key`.
    pub(crate) fn get<'py>(&self, key: &Bound<'py, PyAny>, style: Style) -> PyResult<Bound<'py, PyAny>> {
        let index = self.index(key, style)?;
        Ok(self.get_all(key.py(), Few::from_buf([index]))?.remove(0))
    }

    /// What NumPy would give for each index. They are read together.
    pub(crate) fn get_all<'py>(
        &self,
        py: Python<'py>,
        indexes: Few<Index>,
    ) -> PyResult<Few<Bound<'py, PyAny>>> {
        let dtype = self.numpy_type(py)?;
        let (mut results, mut targets) = (Few::new(), Few::new());
        for index in indexes {
            let result = buffer::empty(&index.shape, &dtype)?;
            results.push((result.clone(), index.is_scalar));
            if !index.is_empty() {
                targets.push((index, result));
            }
        }
        if dtype.has_object() {
            targets
                .into_iter()
                .try_for_each(|(index, result)| variable::read(&self.inner, index, &result))?;
        } else {
            self.fill(py, targets)?;
        }
        let finish = |(result, is_scalar): (NdArray<'py>, bool)| match is_scalar {
            true => result.get_item(()),
            false => Ok(result.into_any()),
        };
        results.into_iter().map(finish).collect()
    }

    /// Reads `key` into `out`: in place if its type and strides allow, else through a temporary array.
    pub(crate) fn get_into(&self, key: &Bound<'_, PyAny>, out: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = key.py();
        let out =
            out.cast::<PyUntypedArray>().map_err(|_| PyTypeError::new_err("out must be a NumPy array"))?;
        let index = self.index(key, Style::NumPy)?;
        if out.shape() != &index.shape[..] {
            let (found, wanted) = (show(out.shape()), show(&index.shape));
            return Err(PyValueError::new_err(format!(
                "out has shape {found}, but the selection has {wanted}"
            )));
        }
        let dtype = self.numpy_type(py)?;
        if !index.is_empty()
            && !dtype.has_object()
            && out.dtype().is_equiv_to(&dtype)
            && let Some(mut window) = Window::new(out, &index.shape, &index.folded)?
            && let Some(view) = window.view_mut()
        {
            return call::run(py, || self.inner.read_into(&mut [(index.selection, view)]));
        }
        let values = self.get_all(py, Few::from_buf([Index { is_scalar: false, ..index }]))?.remove(0);
        out.set_item(py.Ellipsis(), values)
    }

    /// Reads into new arrays.
    fn fill(&self, py: Python<'_>, targets: Few<(Index, NdArray<'_>)>) -> PyResult<()> {
        let mut windows = Few::with_capacity(targets.len());
        for (index, result) in &targets {
            windows.push(Window::or_copy(result, &index.shape, &index.folded)?);
        }
        let mut parts = Few::with_capacity(windows.len());
        for ((index, _), window) in targets.into_iter().zip(&mut windows) {
            let view = window.view_mut().ok_or_else(|| error::invalid("the result cannot be written"))?;
            parts.push((index.selection, view));
        }
        call::run(py, || self.inner.read_into(&mut parts))
    }

    /// Assigns as NumPy would, broadcasting and casting `value`.
    pub(crate) fn set(&self, key: &Bound<'_, PyAny>, style: Style, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.require_writable()?;
        let (py, index) = (key.py(), self.index(key, style)?);
        let value = buffer::cast(value, &self.numpy_type(py)?)?;
        if index.is_empty() {
            return buffer::broadcast(&value, &index.shape).map(drop);
        }
        if value.dtype().has_object() {
            return variable::write(&self.inner, index, &value);
        }
        let window = Window::or_copy(&value, &index.shape, &index.folded)?;
        let parts = [(index.selection, window.view()?)];
        call::run(py, || self.inner.write_from(&parts))
    }

    /// Adds `values` at the end of `axis`, and returns where they went.
    pub(crate) fn extend(&self, values: &Bound<'_, PyAny>, axis: usize) -> PyResult<Range<u64>> {
        let values = buffer::cast(values, &self.numpy_type(values.py())?)?;
        if values.dtype().has_object() {
            return variable::append(&self.inner, &values, axis);
        }
        let shape = Shape::from(values.shape());
        let window = Window::or_copy(&values, &shape, &shape)?;
        let view = window.view()?;
        call::run(values.py(), || self.inner.append_from(view, axis))
    }

    pub(crate) fn index(&self, key: &Bound<'_, PyAny>, style: Style) -> PyResult<Index> {
        Index::new(key, style, self.inner.metadata().shape())
    }

    /// The engine refuses too, but an empty selection never reaches it.
    fn require_writable(&self) -> PyResult<()> {
        if self.settings.is_writable {
            return Ok(());
        }
        Err(error::exception(zshard::store::Error::ReadOnly { location: self.inner.location().to_string() }))
    }
}
