//! Sources in other formats: what `zshard._import` describes, as a source for the engine.

mod pieces;
mod slices;

use std::sync::Arc;

use pyo3::exceptions::{PyFileNotFoundError, PyImportError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use zshard::meta::GridAxis;
use zshard::source::foreign::{Array, Description, Foreign, Joining, Node, Values};
use zshard::source::source::Revision;
use zshard::{DataType, Options};
use zshard_cli::import::{Imported, Refusal, Request};

pub(crate) use self::pieces::Pieces;
use self::slices::Slices;
use crate::error::{CorruptError, UnsupportedError, exception};
use crate::{builder, dtype, json};

/// Opens `source` with the keywords of `zshard.convert`, unless it is one that the engine opens itself.
pub(crate) fn open(
    source: &Bound<'_, PyAny>,
    target: &Bound<'_, PyAny>,
    keywords: &Bound<'_, PyDict>,
    options: &Options,
) -> PyResult<Option<Imported>> {
    let found =
        source.py().import("zshard._import")?.call_method("describe", (source, target), Some(keywords))?;
    if found.is_none() {
        return Ok(None);
    }
    let (mut nodes, mut pictures) = (Vec::new(), std::collections::BTreeMap::new());
    for (path, node) in found.getattr("nodes")?.cast::<PyDict>()? {
        let path: String = path.extract()?;
        if node.is_instance_of::<PyDict>() {
            nodes.push((path, Node::Group(json::attributes(&node)?)));
            continue;
        }
        if let Some(picture) = optional(&node, "picture")? {
            pictures.insert(path.clone(), json::from_object(&picture)?);
        }
        nodes.push((path, Node::Array(Box::new(array(&node)?))));
    }
    let description = Description {
        name: found.getattr("name")?.extract()?,
        nodes,
        files: found.getattr("files")?.extract()?,
        revision: found.getattr("stamp")?.extract::<Option<_>>()?.map_or(Revision::Unknown, Revision::Stamp),
        is_consolidated: found.getattr("is_consolidated")?.extract()?,
        pictures,
    };
    // With one thread, the engine works on the caller's.
    let is_confined = found.getattr("is_confined")?.extract()?;
    let options = if is_confined { options.clone().threads(1) } else { options.clone() };
    Ok(Some(Imported {
        source: Box::new(Foreign::new(description, &options).map_err(exception)?),
        left_out: found.getattr("left_out")?.extract()?,
        notes: found.getattr("notes")?.extract()?,
    }))
}

/// The command's importer.
pub(crate) fn for_command(request: &Request<'_>) -> Result<Option<Imported>, Refusal> {
    Python::attach(|py| {
        let opened = || {
            let keywords = PyDict::new(py);
            keywords.set_item("concat", request.concat)?;
            keywords.set_item("variables", request.variables)?;
            keywords.set_item("allow_gaps", request.allow_gaps)?;
            keywords.set_item("memory", request.memory)?;
            let paths = PyList::new(py, request.paths.iter().map(|path| path.as_os_str()))?;
            let source = py.import("zshard._import.names")?.call_method1("from_shell", (paths,))?;
            open(
                &source,
                request.counterpart.as_os_str().into_pyobject(py)?.as_any(),
                &keywords,
                &request.options,
            )
        };
        opened().map_err(|error| {
            let message = error.value(py).to_string();
            let is_data =
                error.is_instance_of::<CorruptError>(py) || error.is_instance_of::<UnsupportedError>(py);
            let is_call = error.is_instance_of::<PyValueError>(py)
                || error.is_instance_of::<PyFileNotFoundError>(py)
                || error.is_instance_of::<PyImportError>(py);
            if is_call && !is_data { Refusal::WrongCall(message) } else { Refusal::Failed(message) }
        })
    })
}

fn optional<'py>(object: &Bound<'py, PyAny>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    object.getattr(name).map(|value| (!value.is_none()).then_some(value))
}

fn array(node: &Bound<'_, PyAny>) -> PyResult<Array> {
    let data_type = dtype::from_numpy(node.getattr("dtype")?.cast()?)?;
    let element = |name| optional(node, name)?.map(|value| builder::element(&value, &data_type)).transpose();
    let axis = |runs: Vec<(u64, u64)>| match runs[..] {
        [(edge, _)] => GridAxis::regular(edge),
        _ => GridAxis::from_runs(runs),
    };
    let shape: Vec<u64> = node.getattr("shape")?.extract()?;
    Ok(Array {
        parts: node
            .getattr("parts")?
            .try_iter()?
            .map(|part| values(&part?, &data_type))
            .collect::<PyResult<_>>()?,
        joining: node.getattr("axis")?.extract::<Option<_>>()?.map_or(Joining::Stacked, Joining::Along),
        grid: node.call_method0("grid")?.extract::<Vec<_>>()?.into_iter().map(axis).collect(),
        order: node.getattr("order")?.extract::<Option<_>>()?.unwrap_or_else(|| (0..shape.len()).collect()),
        dimension_names: node.getattr("dimension_names")?.extract()?,
        attributes: json::attributes(&node.getattr("attributes")?)?,
        fill: element("fill")?,
        mask: element("mask")?,
        shape,
        data_type,
    })
}

fn values(part: &Bound<'_, PyAny>, data_type: &DataType) -> PyResult<Arc<dyn Values>> {
    Ok(match optional(part, "pieces")? {
        Some(pieces) => pieces.cast::<Pieces>()?.get().values(),
        None => Arc::new(Slices {
            shape: part.getattr("shape")?.extract()?,
            dtype: dtype::to_numpy(part.py(), data_type)?.unbind(),
            read: part.getattr("read")?.unbind(),
        }),
    })
}
