//! Shapes as arguments.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;

use crate::error::invalid;

/// A sequence of lengths, or one length for a single axis.
pub(crate) fn parse(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let lengths = match value.try_iter() {
        Ok(_) => value.extract(),
        Err(_) => value.extract().map(|len| vec![len]),
    };
    lengths.map_err(|error: PyErr| match error.is_instance_of::<PyOverflowError>(value.py()) {
        true => invalid(format!("{name} has a length that is negative or too large: {value:?}")),
        false => PyTypeError::new_err(format!("{name} must be a sequence of integers, not {value:?}")),
    })
}
