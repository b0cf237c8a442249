//! The description of a new array, from the keywords of `zshard.create`.

use std::ops::Range;

use numpy::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PySlice, PyString, PyTuple};
use zshard::meta::{Registry, parse_codecs};
use zshard::{DataType, Json, ViewMut};

use crate::buffer::{self, Dtype, NdArray, Window};
use crate::error::{exception, invalid};
use crate::{dtype, json, lengths, variable};

/// The builder for an array of `shape` and `dtype` with the keywords `layout`. Its `values`, if there are any,
/// have that shape and type.
pub(crate) fn describe(
    shape: &Bound<'_, PyAny>,
    dtype: &Dtype<'_>,
    layout: &Bound<'_, PyDict>,
    values: Option<&Py<PyAny>>,
) -> PyResult<zshard::ArrayBuilder> {
    if layout.contains("compressor")? && layout.contains("codecs")? {
        return Err(PyTypeError::new_err("give compressor or codecs, not both"));
    }
    let data_type = dtype::from_numpy(dtype)?;
    let builder = zshard::ArrayBuilder::new(&lengths::parse("shape", shape)?, data_type.clone());
    let builder = layout
        .iter()
        .try_fold(builder, |builder, (name, value)| set(builder, name.extract()?, &value, &data_type))?;
    match values {
        Some(values) => sample(builder, values.bind(shape.py()).cast()?, &data_type),
        None => Ok(builder),
    }
}

/// Why a sample could not be taken.
enum Failure {
    Engine(zshard::Error),
    Python(PyErr),
}

impl From<zshard::Error> for Failure {
    fn from(error: zshard::Error) -> Self {
        Self::Engine(error)
    }
}

fn sample(
    builder: zshard::ArrayBuilder,
    data: &NdArray<'_>,
    data_type: &DataType,
) -> PyResult<zshard::ArrayBuilder> {
    let py = data.py();
    let copy = |region: &[Range<u64>], mut piece: ViewMut<'_>| {
        let sides = region.iter().map(|side| PySlice::new(py, side.start as isize, side.end as isize, 1));
        let part = buffer::cast(&data.get_item(PyTuple::new(py, sides)?)?, &dtype::to_numpy(py, data_type)?)?;
        ndslice::copy(&Window::or_copy(&part, part.shape(), part.shape())?.view()?, &mut piece)
            .map_err(exception)
    };
    let extent: Vec<_> = data.shape().iter().map(|&len| len as u64).collect();
    let sampled = builder.sample_with(&extent, zshard::Aim::Size, |region, piece| {
        copy(region, piece).map_err(Failure::Python)
    });
    sampled.map_err(|failure| match failure {
        Failure::Engine(error) => exception(error),
        Failure::Python(error) => error,
    })
}

fn set(
    builder: zshard::ArrayBuilder,
    name: &str,
    value: &Bound<'_, PyAny>,
    data_type: &DataType,
) -> PyResult<zshard::ArrayBuilder> {
    let (text, is_none) = (value.extract::<&str>().ok(), value.is_none());
    let bytes = || lengths::bytes(name, value);
    let codecs = |list: Json| parse_codecs(&list, data_type, &Registry::new()).map_err(invalid);
    Ok(match (name, text) {
        ("chunks" | "shards", Some("auto")) => builder,
        ("chunks" | "dimension_names" | "attributes", _) if is_none => builder,
        // To h5py, `chunks=True` means "auto". To Python it is 1.
        ("chunks" | "shards", _) if value.is_instance_of::<PyBool>() => {
            return Err(PyTypeError::new_err(format!("{name} must be a shape or \"auto\", not {value:?}")));
        }
        ("chunks", _) => builder.chunks(&lengths::parse(name, value)?),
        ("shards", _) if is_none => builder.unsharded(),
        ("shards", _) => builder.shards(&lengths::parse(name, value)?),
        ("chunk_bytes", _) => builder.chunk_bytes(bytes()?),
        ("shard_bytes", _) => builder.shard_bytes(bytes()?),
        ("compressor", _) if is_none => builder.compressor("none"),
        ("compressor", Some(compressor)) => builder.compressor(compressor),
        ("compressor", None) => builder.codecs(codecs(Json::array([codec(value)?]))?),
        ("codecs", _) => {
            let chain: Vec<Bound<'_, PyAny>> = value.extract()?;
            builder.codecs(codecs(Json::Array(chain.iter().map(codec).collect::<PyResult<_>>()?))?)
        }
        ("fill_value", _) if is_none => builder.fill_value(Json::Null),
        ("fill_value", _) => builder.fill_bytes(&element(value, data_type)?),
        ("dimension_names", Some(text)) => {
            return Err(PyTypeError::new_err(format!("{name} must be a list of names, not {text:?}")));
        }
        ("dimension_names", _) => builder.dimension_names(value.extract::<Vec<Option<String>>>()?),
        ("attributes", _) => builder.attributes(json::attributes(value)?),
        ("zarr_format", _) => builder.format(json::format(value)?),
        ("overwrite", _) => builder.overwrite(value.extract()?),
        _ => return Err(PyTypeError::new_err(format!("unexpected keyword argument {name:?}"))),
    })
}

/// A codec as metadata describes it. Those of numcodecs and zarr-python describe themselves.
fn codec(value: &Bound<'_, PyAny>) -> PyResult<Json> {
    if let Some(describe) = value.getattr_opt("get_config")? {
        return json::from_object(&describe.call0()?);
    }
    let Some(describe) = value.getattr_opt("to_dict")? else { return json::from_object(value) };
    let description = describe.call0()?;
    // zarr-python's blosc describes the settings that were left open by placeholders, such as a `typesize` of 1.
    if let Some(open) = value.getattr_opt("_tunable_attrs")? {
        open.try_iter()?.try_for_each(|name| description.get_item("configuration")?.del_item(name?))?;
    }
    json::from_object(&description)
}

/// The bytes of `value` as one element, cast as in an assignment.
pub(crate) fn element(value: &Bound<'_, PyAny>, data_type: &DataType) -> PyResult<Vec<u8>> {
    match data_type {
        DataType::String => Ok(value.cast::<PyString>()?.to_str()?.into()),
        DataType::Bytes => variable::bytes(value),
        _ => {
            let element = buffer::cast(value, &dtype::to_numpy(value.py(), data_type)?)?;
            if element.ndim() > 0 {
                return Err(invalid(format!("fill_value must be one element, not {value:?}")));
            }
            element.call_method0("tobytes")?.extract()
        }
    }
}
