//! Opening and creating nodes, and the group that `zshard.Group` wraps.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use zshard::{Error, GroupBuilder, Location, Node};

use crate::array::Array;
use crate::buffer::Dtype;
use crate::index::Style;
use crate::settings::Settings;
use crate::{builder, call, json};

/// A path or URL as `str`, `bytes` or `os.PathLike`. Only a `str` can be a URL. No shell has expanded a leading `~`.
pub(crate) fn location(value: &Bound<'_, PyAny>) -> PyResult<Location> {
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

fn new_location(value: Option<&Bound<'_, PyAny>>) -> PyResult<Location> {
    value.map_or_else(|| Ok(Location::memory()), location)
}

fn wrap<'py>(py: Python<'py>, node: Node, settings: &Arc<Settings>) -> PyResult<Bound<'py, PyAny>> {
    let settings = Arc::clone(settings);
    match node {
        Node::Array(array) => Bound::new(py, Array::new(py, &array, settings)).map(Bound::into_any),
        Node::Group(inner) => Bound::new(py, Group { inner, settings }).map(Bound::into_any),
    }
}

#[pyfunction]
pub(crate) fn open<'py>(at: &Bound<'py, PyAny>, options: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let (py, at, settings) = (at.py(), location(at)?, Arc::new(Settings::new(options)?));
    wrap(py, call::run(py, || zshard::open(at, &settings.options))?, &settings)
}

/// The values that a new array is to have before it can be opened.
struct Contents {
    values: Py<PyAny>,
    settings: Arc<Settings>,
    /// What assigning them raised, which cannot pass through the engine.
    raised: Option<PyErr>,
}

impl Contents {
    fn store(&mut self, draft: &zshard::Array) -> zshard::Result<()> {
        self.raised = Python::attach(|py| {
            let draft = Array::new(py, draft, Arc::clone(&self.settings));
            draft.set(py.Ellipsis().bind(py), Style::NumPy, self.values.bind(py)).err()
        });
        if self.raised.is_some() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Runs `create`, which must store the contents that it is given, if there are `values`.
fn new_array(
    py: Python<'_>,
    values: Option<Py<PyAny>>,
    settings: &Arc<Settings>,
    create: impl FnOnce(Option<&mut Contents>) -> zshard::Result<zshard::Array> + Send,
) -> PyResult<Array> {
    let mut contents = values.map(|values| Contents { values, settings: Arc::clone(settings), raised: None });
    let created = call::run(py, || create(contents.as_mut()));
    match contents.and_then(|contents| contents.raised) {
        Some(raised) => Err(raised),
        None => Ok(Array::new(py, &created?, Arc::clone(settings))),
    }
}

#[pyfunction]
#[pyo3(signature = (at, shape, dtype, layout, options, values = None))]
pub(crate) fn create_array(
    at: Option<&Bound<'_, PyAny>>,
    shape: &Bound<'_, PyAny>,
    dtype: &Dtype<'_>,
    layout: &Bound<'_, PyDict>,
    options: &Bound<'_, PyDict>,
    values: Option<Py<PyAny>>,
) -> PyResult<Array> {
    let (py, at, settings) = (shape.py(), new_location(at)?, Arc::new(Settings::writable(options)?));
    let builder = builder::describe(shape, dtype, layout, values.as_ref())?;
    new_array(py, values, &settings, |contents| match contents {
        Some(contents) => builder.create_filled(at, &settings.options, |draft| contents.store(draft)),
        None => builder.create(at, &settings.options),
    })
}

#[pyfunction]
pub(crate) fn create_group(
    at: Option<&Bound<'_, PyAny>>,
    attributes: &Bound<'_, PyAny>,
    zarr_format: &Bound<'_, PyAny>,
    overwrite: bool,
    options: &Bound<'_, PyDict>,
) -> PyResult<Group> {
    let (at, settings) = (new_location(at)?, Arc::new(Settings::writable(options)?));
    let builder = group_builder(attributes)?.overwrite(overwrite).format(json::format(zarr_format)?);
    Ok(Group { inner: call::run(options.py(), || builder.create(at, &settings.options))?, settings })
}

fn group_builder(attributes: &Bound<'_, PyAny>) -> PyResult<GroupBuilder> {
    Ok(GroupBuilder::new().attributes(json::attributes(attributes)?))
}

/// The engine's group, which `zshard.Group` presents as a mapping.
#[pyclass(module = "zshard._native", frozen)]
pub(crate) struct Group {
    inner: zshard::Group,
    settings: Arc<Settings>,
}

#[pymethods]
impl Group {
    #[getter]
    fn location(&self) -> String {
        self.inner.location().to_string()
    }

    #[getter]
    fn mode(&self) -> &'static str {
        self.settings.mode()
    }

    #[getter]
    fn zarr_format(&self) -> u8 {
        self.inner.format().number()
    }

    fn get<'py>(&self, py: Python<'py>, path: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        call::run(py, || found(self.inner.get(path)))?.map(|node| wrap(py, node, &self.settings)).transpose()
    }

    fn contains(&self, py: Python<'_>, path: &str) -> PyResult<bool> {
        call::run(py, || self.inner.contains(path))
    }

    fn keys(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call::run(py, || self.inner.keys())
    }

    fn walk<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let nodes = call::run(py, || self.inner.walk())?;
        nodes.into_iter().map(|(path, node)| Ok((path, wrap(py, node, &self.settings)?))).collect()
    }

    #[pyo3(signature = (path, shape, dtype, layout, values = None))]
    fn create_array(
        &self,
        path: &str,
        shape: &Bound<'_, PyAny>,
        dtype: &Dtype<'_>,
        layout: &Bound<'_, PyDict>,
        values: Option<Py<PyAny>>,
    ) -> PyResult<Array> {
        let (py, builder) = (shape.py(), builder::describe(shape, dtype, layout, values.as_ref())?);
        new_array(py, values, &self.settings, |contents| match contents {
            Some(contents) => self.inner.create_array_filled(path, &builder, |draft| contents.store(draft)),
            None => self.inner.create_array(path, &builder),
        })
    }

    fn create_group(&self, path: &str, attributes: &Bound<'_, PyAny>, overwrite: bool) -> PyResult<Self> {
        let builder = group_builder(attributes)?.overwrite(overwrite);
        let inner = call::run(attributes.py(), || self.inner.create_group(path, &builder))?;
        Ok(Self { inner, settings: Arc::clone(&self.settings) })
    }

    /// Whether there was such a member.
    fn delete(&self, py: Python<'_>, path: &str) -> PyResult<bool> {
        Ok(call::run(py, || found(self.inner.delete(path)))?.is_some())
    }

    fn consolidate(&self, py: Python<'_>) -> PyResult<()> {
        call::run(py, || self.inner.consolidate())
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<()> {
        call::run(py, || self.inner.refresh())
    }

    fn _attributes(&self, py: Python<'_>) -> PyResult<String> {
        call::run(py, || self.inner.attributes().map(json::attributes_text))
    }

    fn _attribute(&self, py: Python<'_>, name: &str) -> PyResult<Option<String>> {
        Ok(call::run(py, || self.inner.attribute(name))?.map(|value| value.to_string()))
    }

    fn _update_attributes(&self, changes: &Bound<'_, PyAny>, removed: Vec<String>) -> PyResult<()> {
        let edit = json::attribute_edit(changes, removed)?;
        call::run(changes.py(), || self.inner.update_attributes(edit))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.settings.reduce(py, self.inner.location())
    }
}

fn found<T>(result: zshard::Result<T>) -> zshard::Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        _ => result.map(Some),
    }
}
