//! The exception that stands for each error of the engine.

use std::io;

use pyo3::exceptions::{
    PyFileExistsError, PyFileNotFoundError, PyIndexError, PyKeyboardInterrupt, PyMemoryError, PyOSError,
    PyPermissionError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::{create_exception, exceptions::PyRuntimeError};
use zshard::Error;

create_exception!(zshard, CorruptError, PyValueError, "Stored bytes are damaged. The message names the key.");
create_exception!(zshard, MetadataError, PyValueError, "A metadata document is not valid Zarr.");
create_exception!(zshard, UnsupportedError, PyValueError, "Valid Zarr that uses something zshard lacks.");
create_exception!(zshard, MissingChunkError, PyFileNotFoundError, "A chunk that must be stored is not.");
create_exception!(zshard, ConflictError, PyOSError, "Other writers changed a key before every attempt.");

/// Adds the exception classes to the module.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add("CorruptError", py.get_type::<CorruptError>())?;
    module.add("MetadataError", py.get_type::<MetadataError>())?;
    module.add("UnsupportedError", py.get_type::<UnsupportedError>())?;
    module.add("MissingChunkError", py.get_type::<MissingChunkError>())?;
    module.add("ConflictError", py.get_type::<ConflictError>())
}

/// The exception that a Python programmer expects for `error`.
pub(crate) fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::NotFound { .. } => PyFileNotFoundError::new_err(message),
        Error::AlreadyExists { .. } => PyFileExistsError::new_err(message),
        Error::ReadOnly { .. } => PyPermissionError::new_err(message),
        Error::OutOfBounds(_) => PyIndexError::new_err(message),
        Error::InvalidArgument(_) => PyValueError::new_err(message),
        Error::Metadata { .. } => MetadataError::new_err(message),
        Error::Corrupt { .. } => CorruptError::new_err(message),
        Error::Unsupported { .. } => UnsupportedError::new_err(message),
        Error::MissingChunk { .. } => MissingChunkError::new_err(message),
        Error::Conflict { .. } => ConflictError::new_err(message),
        // What a store written in Python raised comes out as itself.
        Error::Io { source, .. } if source.get_ref().is_some_and(|inner| inner.is::<PyErr>()) => {
            source.into()
        }
        Error::Io { source, .. } => match source.raw_os_error() {
            // OSError picks its subclass from the number.
            Some(number) => PyOSError::new_err((number, message)),
            None => io::Error::new(source.kind(), message).into(),
        },
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// A `ValueError` with the text of `error`.
pub(crate) fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// An empty vector with room for `len` items, or `MemoryError`.
pub(crate) fn with_room<T>(len: usize) -> PyResult<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| PyMemoryError::new_err(format!("no memory for {len} items")))?;
    Ok(items)
}
