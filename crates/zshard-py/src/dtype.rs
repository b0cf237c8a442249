//! Element types, between NumPy and the engine.

use numpy::PyArrayDescr;
use numpy::prelude::*;
use pyo3::exceptions::{PyImportError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use zshard::DataType;
use zshard::codecs::{Field, NarrowType, TimeUnit};

use crate::buffer::Dtype;

/// The NumPy type that holds elements of `data_type`, in native byte order.
pub(crate) fn to_numpy<'py>(py: Python<'py>, data_type: &DataType) -> PyResult<Dtype<'py>> {
    match data_type {
        DataType::String => PyArrayDescr::new(py, "T"),
        DataType::Bytes => Ok(PyArrayDescr::object(py)),
        DataType::BFloat16 | DataType::Narrow(_) => match py.import("ml_dtypes") {
            Ok(module) => PyArrayDescr::new(py, module.getattr(data_type.to_string())?),
            Err(cause) => {
                let error = PyImportError::new_err(format!(
                    "NumPy has no {data_type}: `pip install ml_dtypes` adds it"
                ));
                error.set_cause(py, Some(cause));
                Err(error)
            }
        },
        DataType::Record(fields) => {
            let describe = |field: &Field| {
                let shape = PyTuple::new(py, field.shape())?;
                PyResult::Ok((field.name().to_owned(), to_numpy(py, field.data_type())?, shape))
            };
            PyArrayDescr::new(py, fields.iter().map(describe).collect::<PyResult<Vec<_>>>()?)
        }
        // The engine prints every other type as NumPy spells it.
        _ => PyArrayDescr::new(py, data_type.to_string()),
    }
}

/// The type that stores elements of `dtype`. Byte order and padding between fields play no part.
pub(crate) fn from_numpy(dtype: &Dtype<'_>) -> PyResult<DataType> {
    if let Some(narrow) = NarrowType::from_name(&dtype.typeobj().name()?.to_cow()?) {
        return Ok(DataType::Narrow(narrow));
    }
    Ok(match (dtype.kind(), dtype.itemsize()) {
        (b'b', 1) => DataType::Bool,
        (b'i', 1) => DataType::Int8,
        (b'i', 2) => DataType::Int16,
        (b'i', 4) => DataType::Int32,
        (b'i', 8) => DataType::Int64,
        (b'u', 1) => DataType::UInt8,
        (b'u', 2) => DataType::UInt16,
        (b'u', 4) => DataType::UInt32,
        (b'u', 8) => DataType::UInt64,
        _ if dtype.typeobj().name()? == "bfloat16" => DataType::BFloat16,
        (b'f', 2) => DataType::Float16,
        (b'f', 4) => DataType::Float32,
        (b'f', 8) => DataType::Float64,
        (b'c', 8) => DataType::Complex64,
        (b'c', 16) => DataType::Complex128,
        (b'M', _) => time_step(dtype).map(|(unit, scale)| DataType::DateTime { unit, scale })?,
        (b'm', _) => time_step(dtype).map(|(unit, scale)| DataType::TimeDelta { unit, scale })?,
        // A missing value would come back as the text "None".
        (b'T', _) if dtype.hasattr("na_object")? => return Err(unsupported(dtype)),
        // `str` and `bytes` become `U` and `S` with no length.
        (b'T', _) | (b'U', 0) => DataType::String,
        (b'O', _) | (b'S', 0) => DataType::Bytes,
        (b'U', size) => DataType::FixedUnicode(size / 4),
        (b'S', size) => DataType::FixedBytes(size),
        (b'V', _) if dtype.has_fields() && !dtype.has_object() => record(dtype)?,
        // Types from other packages also have the kind `V`.
        (b'V', size) if dtype.typeobj().name()? == "void" && !dtype.has_subarray() && !dtype.has_fields() => {
            DataType::Raw(size)
        }
        _ => return Err(unsupported(dtype)),
    })
}

fn time_step(dtype: &Dtype<'_>) -> PyResult<(TimeUnit, u32)> {
    let step = dtype.py().import("numpy")?.call_method1("datetime_data", (dtype,))?;
    let (unit, scale): (String, u32) = step.extract()?;
    Ok((TimeUnit::from_name(&unit).ok_or_else(|| unsupported(dtype))?, scale))
}

fn record(dtype: &Dtype<'_>) -> PyResult<DataType> {
    let field = |name: String| {
        let (field, _offset) = dtype.get_field(&name)?;
        Ok(Field::new(name, from_numpy(&field.base())?).with_shape(field.shape()))
    };
    dtype.names().unwrap_or_default().into_iter().map(field).collect::<PyResult<_>>().map(DataType::Record)
}

fn unsupported(dtype: &Dtype<'_>) -> PyErr {
    PyTypeError::new_err(format!("Zarr cannot store elements of type {dtype}"))
}
