//! Strings and bytes of any length, which cross as Python objects rather than in place.

use std::ops::Range;

use numpy::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList};
use zshard::ndarray::ArrayD;
use zshard::{Array, DataType, Element};

use crate::buffer::{self, NdArray};
use crate::call;
use crate::error::{invalid, with_room};
use crate::index::Index;

/// An element that has a Python counterpart.
trait Object: Element + Clone + Send + Sync + for<'py> IntoPyObject<'py> {
    fn from_object(object: &Bound<'_, PyAny>) -> PyResult<Self>;
}

impl Object for String {
    fn from_object(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        object.extract()
    }
}

impl Object for Vec<u8> {
    fn from_object(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        bytes(object)
    }
}

/// The content of a `bytes` or a `bytearray`.
pub(crate) fn bytes(object: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(bytes.as_bytes().to_vec())
    } else if let Ok(bytes) = object.cast::<PyByteArray>() {
        Ok(bytes.to_vec())
    } else {
        Err(PyTypeError::new_err(format!("the array holds bytes, not {}", object.get_type().name()?)))
    }
}

/// Calls `$function` for the element type of `$array`.
macro_rules! for_element {
    ($function:ident($array:expr, $($argument:expr),*)) => {
        match $array.data_type() {
            DataType::String => $function::<String>($array, $($argument),*),
            _ => $function::<Vec<u8>>($array, $($argument),*),
        }
    };
}

/// Reads into `result`, a new array of the index's shape.
pub(crate) fn read(array: &Array, index: Index, result: &NdArray<'_>) -> PyResult<()> {
    for_element!(read_as(array, index, result))
}

/// Writes `values`, broadcast to the index's shape.
pub(crate) fn write(array: &Array, index: Index, values: &NdArray<'_>) -> PyResult<()> {
    for_element!(write_as(array, index, values))
}

/// Adds `values` at the end of `axis`.
pub(crate) fn append(array: &Array, values: &NdArray<'_>, axis: usize) -> PyResult<Range<u64>> {
    for_element!(append_as(array, values, axis))
}

fn read_as<T: Object>(array: &Array, index: Index, result: &NdArray<'_>) -> PyResult<()> {
    let py = result.py();
    let values = call::run(py, || array.read::<T>(index.selection))?;
    let objects = PyList::new(py, values.into_raw_vec_and_offset().0)?;
    result.call_method0("ravel")?.set_item(py.Ellipsis(), objects)
}

fn write_as<T: Object>(array: &Array, index: Index, values: &NdArray<'_>) -> PyResult<()> {
    let py = values.py();
    buffer::broadcast(values, &index.shape)?;
    // One value is left for the engine to spread, however large the selection.
    let values: ArrayD<T> = match values.len() {
        1 => elements(values, &[])?,
        _ => elements(&buffer::refold(values, &index.shape, &index.folded)?, &index.folded)?,
    };
    call::run(py, || array.write(index.selection, &values))
}

fn append_as<T: Object>(array: &Array, values: &NdArray<'_>, axis: usize) -> PyResult<Range<u64>> {
    let elements: ArrayD<T> = elements(values, values.shape())?;
    call::run(values.py(), || array.append(&elements, axis))
}

fn elements<T: Object>(values: &NdArray<'_>, shape: &[usize]) -> PyResult<ArrayD<T>> {
    let mut elements = with_room(values.len())?;
    for object in values.call_method0("ravel")?.call_method0("tolist")?.cast::<PyList>()? {
        elements.push(T::from_object(&object)?);
    }
    ArrayD::from_shape_vec(shape, elements).map_err(invalid)
}
