//! Strings and bytes of any length, which cross as Python objects rather than in place.
//!
//! Objects are made only by calls that can raise `MemoryError`. Those that are written are borrowed, and one that
//! is broadcast counts once.

use std::borrow::Cow;
use std::ops::Range;

use numpy::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PySlice, PyString, PyTuple};
use zshard::ndarray::ArrayViewD;
use zshard::{Array, DataType};

use crate::buffer::{self, NdArray};
use crate::call;
use crate::error::{invalid, with_room};
use crate::index::Index;

/// The content of a `bytes` or a `bytearray`.
pub(crate) fn bytes(object: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let object = frozen(object.clone())?;
    let content = object.cast::<PyBytes>()?.as_bytes();
    let mut copy = with_room(content.len())?;
    copy.extend_from_slice(content);
    Ok(copy)
}

/// A `bytes` as it is, or a `bytearray` as `bytes`, which no other thread can change.
fn frozen(object: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    if object.is_instance_of::<PyBytes>() {
        Ok(object)
    } else if object.is_instance_of::<PyByteArray>() {
        object.py().get_type::<PyBytes>().call1((object,))
    } else {
        Err(PyTypeError::new_err(format!("the array holds bytes, not {}", object.get_type().name()?)))
    }
}

/// Reads into `result`, a new array of the index's shape.
pub(crate) fn read(array: &Array, index: Index, result: &NdArray<'_>) -> PyResult<()> {
    let (py, is_text) = (result.py(), array.data_type() == DataType::String);
    let values = call::run(py, || array.read::<Vec<u8>>(index.selection))?;
    let objects = PyList::empty(py);
    for value in values.into_raw_vec_and_offset().0 {
        if is_text {
            objects.append(PyString::from_bytes(py, &value)?)?;
        } else {
            objects.append(PyBytes::new_with(py, value.len(), |bytes| {
                bytes.copy_from_slice(&value);
                Ok(())
            })?)?;
        }
    }
    result.call_method0("ravel")?.set_item(py.Ellipsis(), objects)
}

/// Writes `values`, broadcast to the index's shape.
pub(crate) fn write(array: &Array, index: Index, values: &NdArray<'_>) -> PyResult<()> {
    buffer::broadcast(values, &index.shape)?;
    // One value is left for the engine to spread, since the selection may be too large for NumPy.
    let values = match values.len() {
        1 => buffer::refold(values, &[], &[])?,
        _ => buffer::refold(values, &index.shape, &index.folded)?,
    };
    with_elements(array, &values, |elements| array.write(index.selection, &elements))
}

/// Adds `values` at the end of `axis`.
pub(crate) fn append(array: &Array, values: &NdArray<'_>, axis: usize) -> PyResult<Range<u64>> {
    with_elements(array, values, |elements| array.append(&elements, axis))
}

/// Runs `work`, without the GIL, on the bytes of each of `values`.
pub(crate) fn with_elements<R: Send>(
    array: &Array,
    values: &NdArray<'_>,
    work: impl FnOnce(ArrayViewD<'_, Cow<'_, [u8]>>) -> zshard::Result<R> + Send,
) -> PyResult<R> {
    let (py, is_text) = (values.py(), array.data_type() == DataType::String);
    let distinct = distinct(values)?;
    let mut objects = with_room(distinct.len())?;
    for object in distinct.call_method0("ravel")?.call_method0("tolist")?.cast::<PyList>()? {
        objects.push(if is_text { object } else { frozen(object)? });
    }
    let mut elements = with_room(objects.len())?;
    for object in &objects {
        elements.push(Cow::Borrowed(match is_text {
            true => object.cast::<PyString>()?.to_str()?.as_bytes(),
            false => object.cast::<PyBytes>()?.as_bytes(),
        }));
    }
    let elements = ArrayViewD::from_shape(distinct.shape(), &elements).map_err(invalid)?;
    let elements = elements.broadcast(values.shape()).ok_or_else(|| invalid("the values are too many"))?;
    call::run(py, || work(elements))
}

/// `values` with each axis along which they repeat cut to one element.
fn distinct<'py>(values: &NdArray<'py>) -> PyResult<NdArray<'py>> {
    if !values.strides().contains(&0) {
        return Ok(values.clone());
    }
    let py = values.py();
    let cut = |&stride| if stride == 0 { PySlice::new(py, 0, 1, 1) } else { PySlice::full(py) };
    Ok(values.get_item(PyTuple::new(py, values.strides().iter().map(cut))?)?.cast_into()?)
}
