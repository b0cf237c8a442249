//! From whatever Python names a place with to a [`Location`]. Nothing else makes that conversion.

use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use zshard::Location;

use super::source::Source;

/// What is to be done at a place. A store that is read-only refuses at once to be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
}

pub(crate) struct Place {
    pub(crate) location: Location,
    /// The store object, as a `zshard._stores.Root`. It has consumed the storage options.
    pub(crate) root: Option<Py<PyAny>>,
}

/// Takes a path, a URL, a chain of fsspec's URLs, or a store, array or group of another library.
pub(crate) fn locate(
    value: &Bound<'_, PyAny>,
    intent: Intent,
    storage_options: Option<&Bound<'_, PyAny>>,
) -> PyResult<Place> {
    if is_plain(value)? {
        return Ok(Place { location: path_or_url(value)?, root: None });
    }
    let resolve = value.py().import("zshard._stores")?.getattr("resolve")?;
    let (target, path, root): (Bound<'_, PyAny>, String, Py<PyAny>) =
        resolve.call1((value, intent == Intent::Write, storage_options))?.extract()?;
    let location = match target.cast::<Source>() {
        Ok(source) => Location::in_store(source.get().store(), &path),
        Err(_) => Location::from(target.extract::<PathBuf>()?).join(&path),
    };
    Ok(Place { location, root: Some(root) })
}

fn is_plain(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(!zshard::store::is_chain(&text.to_string_lossy()));
    }
    Ok(value.is_instance_of::<PyBytes>() || value.get_type().hasattr("__fspath__")?)
}

/// Only a `str` can be a URL. No shell has expanded a leading `~`.
fn path_or_url(value: &Bound<'_, PyAny>) -> PyResult<Location> {
    let os = value.py().import("os")?;
    let path = os.getattr("path")?.call_method1("expanduser", (os.call_method1("fsdecode", (value,))?,))?;
    match path.extract::<&str>() {
        Ok(text) if value.is_instance_of::<PyString>() => Ok(text.into()),
        Ok(text) if is_collapsed_url(text) => {
            Err(PyTypeError::new_err("a URL must be a str: a Path drops one of its slashes"))
        }
        _ => Ok(path.extract::<PathBuf>()?.into()),
    }
}

fn is_collapsed_url(path: &str) -> bool {
    path.split_once(":/").is_some_and(|(scheme, rest)| {
        ["s3", "gs", "az", "http", "https", "file"].contains(&scheme) && !rest.starts_with('/')
    })
}
