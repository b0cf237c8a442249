//! Converting datasets, at once or in parts that a cluster can share.

use std::collections::BTreeMap;

use pyo3::exceptions::{PyTypeError, PyUserWarning};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyMapping};
use zshard::{ConvertOptions, Location, Method};

use crate::error::invalid;
use crate::foreign::{Intent, locate};
use crate::settings::Settings;
use crate::{call, import, json, lengths};

/// How each array was copied, by its path.
type Methods = BTreeMap<String, String>;

#[pyfunction]
pub(crate) fn convert(
    source: &Bound<'_, PyAny>,
    target: &Bound<'_, PyAny>,
    options: &Bound<'_, PyDict>,
) -> PyResult<Methods> {
    let Conversion(conversion) = Conversion::begin(source, target, options)?;
    call::run(options.py(), || conversion.complete()).map(|()| methods(conversion.arrays()))
}

/// A conversion under way. Its stages run in order, and the parts of a stage in any order and any process.
#[pyclass(module = "zshard._native", frozen)]
pub(crate) struct Conversion(zshard::Conversion);

#[pymethods]
impl Conversion {
    /// Plans a conversion and claims its target, or takes up an unfinished one.
    #[staticmethod]
    fn begin(
        source: &Bound<'_, PyAny>,
        target: &Bound<'_, PyAny>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        start(source, target, options, Entry::Begin).map(Self)
    }

    /// Joins a conversion that has begun.
    #[staticmethod]
    fn open(
        source: &Bound<'_, PyAny>,
        target: &Bound<'_, PyAny>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        start(source, target, options, Entry::Open).map(Self)
    }

    /// How many parts each stage has.
    fn stages(&self) -> Vec<u64> {
        self.0.stages()
    }

    /// Runs one part, unless it is done.
    fn run(&self, py: Python<'_>, stage: usize, part: u64) -> PyResult<()> {
        call::run(py, || self.0.run(stage, part))
    }

    /// Stores the target's metadata, and returns what `zshard.convert` does.
    fn finish(&self, py: Python<'_>) -> PyResult<Methods> {
        call::run(py, || self.0.finish()).map(|()| methods(self.0.arrays()))
    }
}

fn methods(arrays: &[(String, Method)]) -> Methods {
    arrays.iter().map(|(path, method)| (path.clone(), method.to_string())).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Begin,
    Open,
}

/// The keywords that say how another format is read.
const READING: [&str; 3] = ["concat", "variables", "allow_gaps"];

fn start(
    source: &Bound<'_, PyAny>,
    target: &Bound<'_, PyAny>,
    keywords: &Bound<'_, PyDict>,
    entry: Entry,
) -> PyResult<zshard::Conversion> {
    let (py, reading) = (keywords.py(), PyDict::new(keywords.py()));
    let options = ConvertOptions::new().monitor(call::monitor());
    let options =
        keywords.iter().try_fold(options, |options, (name, value)| set(options, name.extract()?, &value))?;
    let (place, target_options) = side(target, Intent::Write, keywords)?;
    let options = options.target_options(target_options);
    for name in READING {
        keywords.get_item(name)?.map(|value| reading.set_item(name, value)).transpose()?;
    }
    reading.set_item(
        "memory",
        keywords.get_item("memory")?.map(|it| lengths::bytes("memory", &it)).transpose()?,
    )?;

    let source = match import::open(source, target, &reading, &engine_options(keywords, None)?)? {
        Some(imported) => {
            // Before anything is written, in case warnings are errors.
            if entry == Entry::Begin && !imported.left_out.is_empty() {
                let text = format!("left out of the copy:\n  {}", imported.left_out.join("\n  "));
                py.import("warnings")?.call_method1("warn", (text, py.get_type::<PyUserWarning>(), 2))?;
            }
            imported.source
        }
        None => {
            let (source, own) = side(source, Intent::Read, keywords)?;
            let is_set =
                |name| reading.get_item(name).is_ok_and(|value| value.is_some_and(|it| !it.is_none()));
            if is_set("concat") || is_set("variables") {
                return Err(invalid(format!("{source}: concat and variables are for NetCDF and HDF5 files")));
            }
            call::run(py, || zshard::source::open(source, &own))?
        }
    };
    call::run(py, || match entry {
        Entry::Begin => zshard::Conversion::begin_from(source, place, &options),
        Entry::Open => zshard::Conversion::open_from(source, place, &options),
    })
}

/// Where one side is, and its options.
fn side(
    at: &Bound<'_, PyAny>,
    intent: Intent,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<(Location, zshard::Options)> {
    let name = if intent == Intent::Write { "target_storage_options" } else { "source_storage_options" };
    let storage = keywords.get_item(name)?.filter(|storage| !storage.is_none());
    let place = locate(at, intent, storage.as_ref())?;
    // A store object has taken them for itself.
    Ok((place.location, engine_options(keywords, storage.filter(|_| place.root.is_none()))?))
}

fn engine_options(
    keywords: &Bound<'_, PyDict>,
    storage: Option<Bound<'_, PyAny>>,
) -> PyResult<zshard::Options> {
    let own = [("storage_options", storage)].into_py_dict(keywords.py())?;
    for name in ["threads", "sync"] {
        keywords.get_item(name)?.map(|value| own.set_item(name, value)).transpose()?;
    }
    Ok(Settings::new(&own)?.options)
}

fn set(options: ConvertOptions, name: &str, value: &Bound<'_, PyAny>) -> PyResult<ConvertOptions> {
    Ok(match (name, value.extract::<&str>().ok()) {
        ("threads" | "sync" | "source_storage_options" | "target_storage_options", _) => options,
        ("chunks" | "shards", Some("auto")) => options,
        _ if READING.contains(&name) => options,
        ("chunks", _) if value.is_instance_of::<PyMapping>() => options.named_chunks(named(name, value)?),
        ("shards", _) if value.is_instance_of::<PyMapping>() => options.named_shards(named(name, value)?),
        ("keepbits", _) if value.is_none() => options,
        ("keepbits", _) => {
            let wrong = |_| invalid(format!("keepbits must be a number of bits, not {value:?}"));
            options.keepbits(value.extract().map_err(wrong)?)
        }
        ("chunks", _) => options.chunks(&shape(name, value)?),
        ("shards", _) if value.is_none() => options.unsharded(),
        ("shards", _) => options.shards(&shape(name, value)?),
        ("shard_bytes", _) => options.shard_bytes(lengths::bytes(name, value)?),
        ("compressor", _) => options.compressor(value.extract::<Option<&str>>()?.unwrap_or("none")),
        ("zarr_format", _) => options.format(json::format(value)?),
        ("memory", _) => options.memory(lengths::bytes(name, value)?),
        ("overwrite", _) => options.overwrite(value.extract()?),
        _ => return Err(PyTypeError::new_err(format!("unexpected keyword argument {name:?}"))),
    })
}

fn named(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<(String, u64)>> {
    let items: Vec<(String, i64)> = value.cast::<PyMapping>()?.items()?.extract()?;
    items.into_iter().map(|(axis, len)| Ok((axis, length(name, len)?))).collect()
}

fn shape(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    lengths::parse(name, value)?.into_iter().map(|len| length(name, len)).collect()
}

fn length(name: &str, len: i64) -> PyResult<u64> {
    match len {
        -1 => Ok(ConvertOptions::WHOLE_AXIS),
        _ => len.try_into().map_err(|_| invalid(format!("{name} has the length {len}; -1 is a whole axis"))),
    }
}
