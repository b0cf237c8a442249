//! OME-Zarr images. `zshard._image` puts the arguments in order, and presents the results.

use std::sync::Arc;

use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use zshard::image::{Axis, Channel, ImageBuilder, PyramidOptions};
use zshard::{AppenderOptions, Node};

use crate::appender::Appender;
use crate::buffer::{self, Dtype, NdArray, Shape, Window};
use crate::error::{exception, invalid};
use crate::node::{reach, reach_new, wrap};
use crate::settings::Settings;
use crate::{builder, call, dtype, json, lengths};

/// The keywords that say how levels are made.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Levels<'py> {
    levels: Option<i64>,
    method: String,
    memory: Option<Bound<'py, PyAny>>,
}

impl Levels<'_> {
    fn options(&self) -> PyResult<PyramidOptions> {
        let method = self.method.parse().map_err(exception)?;
        let mut options = PyramidOptions::new().method(method).monitor(call::monitor());
        if let Some(levels) = self.levels {
            options = options
                .levels(levels.try_into().map_err(|_| invalid(format!("there cannot be {levels} levels")))?);
        }
        Ok(memory(self.memory.as_ref())?.into_iter().fold(options, PyramidOptions::memory))
    }
}

fn memory(value: Option<&Bound<'_, PyAny>>) -> PyResult<Option<u64>> {
    value.map(|value| lengths::bytes("memory", value)).transpose()
}

/// What a new image has besides its arrays.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct About<'py> {
    /// Names and units.
    axes: Vec<(String, Option<String>)>,
    scale: Vec<f64>,
    translation: Vec<f64>,
    /// Names and colours.
    channels: Vec<(Option<String>, Option<String>)>,
    name: Option<String>,
    attributes: Bound<'py, PyAny>,
}

impl About<'_> {
    fn builder(self, array: zshard::ArrayBuilder) -> PyResult<ImageBuilder> {
        let axis = |(name, unit): (String, Option<String>)| {
            let Some(unit) = unit else { return Ok(Axis::named(&name)) };
            let axis = Axis::named(&name).with_unit(&unit);
            let unknown = || invalid(format!("OME-Zarr has no unit {unit:?} for the axis {name:?}"));
            axis.unit_size().map(|_| axis).ok_or_else(unknown)
        };
        let channel = |(name, color): (Option<String>, Option<String>)| {
            let channel = name.as_deref().map_or_else(Channel::default, Channel::named);
            let Some(text) = color else { return Ok(channel) };
            let wrong =
                || invalid(format!("a colour is six hexadecimal digits such as \"00FF00\", not {text:?}"));
            Channel::parse_color(&text).map(|color| channel.with_color(color)).ok_or_else(wrong)
        };
        let builder =
            ImageBuilder::new(array, self.axes.into_iter().map(axis).collect::<PyResult<Vec<_>>>()?)
                .channels(self.channels.into_iter().map(channel).collect::<PyResult<Vec<_>>>()?)
                .attributes(json::attributes(&self.attributes)?)
                .scale(&self.scale)
                .translation(&self.translation);
        Ok(self.name.as_deref().into_iter().fold(builder, ImageBuilder::name))
    }
}

/// `values` in native byte order.
fn window(values: &NdArray<'_>) -> PyResult<Window> {
    let native = dtype::to_numpy(values.py(), &dtype::from_numpy(&values.dtype())?)?;
    let shape = Shape::from(values.shape());
    Window::or_copy(&buffer::cast(values, &native)?, &shape, &shape)
}

#[pyfunction]
pub(crate) fn create_image<'py>(
    at: Option<&Bound<'py, PyAny>>,
    contents: (Bound<'py, PyAny>, Dtype<'py>, Option<NdArray<'py>>),
    about: About<'py>,
    levels: Levels<'py>,
    layout: &Bound<'py, PyDict>,
    options: &Bound<'py, PyDict>,
) -> PyResult<Image> {
    let (at, settings) = reach_new(at, options)?;
    let (shape, dtype, values) = contents;
    let builder = about.builder(builder::describe(&shape, &dtype, layout, None)?)?.pyramid(levels.options()?);
    // Objects have no window, and the builder refuses their type.
    let window = values.as_ref().filter(|_| !dtype.has_object()).map(window).transpose()?;
    let view = window.as_ref().map(Window::view).transpose()?;
    Ok(Image {
        inner: call::run(options.py(), || builder.create_from(at, view, &settings.options))?,
        settings,
    })
}

#[pyfunction]
pub(crate) fn open_image(at: &Bound<'_, PyAny>, options: &Bound<'_, PyDict>) -> PyResult<Image> {
    let (at, settings) = reach(at, options)?;
    Ok(Image {
        inner: call::run(options.py(), || zshard::image::Image::open(at, &settings.options))?,
        settings,
    })
}

#[pyfunction]
pub(crate) fn pyramid(
    at: &Bound<'_, PyAny>,
    levels: Levels<'_>,
    options: &Bound<'_, PyDict>,
) -> PyResult<Image> {
    let ((at, settings), pyramid) = (reach(at, options)?, levels.options()?);
    let mut images = call::run(options.py(), || zshard::image::pyramid(at, &pyramid, &settings.options))?;
    Ok(Image { inner: images.swap_remove(0).1, settings })
}

/// A channel's name, colour and display range.
type Shown = (Option<String>, Option<String>, Option<(f64, f64)>);

/// The engine's image, which `zshard.Image` presents.
#[pyclass(module = "zshard._native", frozen)]
pub(crate) struct Image {
    inner: zshard::image::Image,
    settings: Arc<Settings>,
}

impl Image {
    fn with(&self, inner: zshard::image::Image) -> Self {
        Self { inner, settings: Arc::clone(&self.settings) }
    }
}

#[pymethods]
impl Image {
    fn group<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        wrap(py, Node::Group(self.inner.group().clone()), &self.settings)
    }

    fn levels<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.inner.levels().iter().map(|level| wrap(py, Node::Array(level.clone()), &self.settings)).collect()
    }

    /// Names and units.
    fn axes(&self) -> Vec<(String, Option<String>)> {
        self.inner.axes().iter().map(|axis| (axis.name.clone(), axis.unit.clone())).collect()
    }

    /// The scale and the translation of each level.
    fn places(&self) -> Vec<(Vec<f64>, Vec<f64>)> {
        (0..self.inner.levels().len())
            .map(|level| (self.inner.scale(level), self.inner.translation(level)))
            .collect()
    }

    fn channels(&self, py: Python<'_>) -> PyResult<Vec<Shown>> {
        let shown = |channel: Channel| {
            let color = channel.color.map(|[red, green, blue]| format!("{red:02X}{green:02X}{blue:02X}"));
            (channel.name, color, channel.window.map(|window| (window.start, window.end)))
        };
        Ok(call::run(py, || self.inner.channels())?.into_iter().map(shown).collect())
    }

    fn labels(&self, py: Python<'_>) -> PyResult<Vec<(String, Self)>> {
        let open = |name: String| self.inner.labels(&name).map(|labels| (name, self.with(labels)));
        call::run(py, || self.inner.label_names()?.into_iter().map(open).collect())
    }

    fn label_shape(&self, shape: Vec<u64>) -> PyResult<Vec<u64>> {
        self.inner.label_shape(&shape).map_err(exception)
    }

    fn add_labels(
        &self,
        name: &str,
        values: &NdArray<'_>,
        levels: Levels<'_>,
        layout: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let array = builder::describe(&values.getattr("shape")?, &values.dtype(), layout, None)?;
        let (window, pyramid) = (window(values)?, levels.options()?);
        let view = window.view()?;
        call::run(values.py(), || self.inner.add_labels_from(name, &array, view, &pyramid))
            .map(|labels| self.with(labels))
    }

    fn appender(&self, py: Python<'_>, budget: Option<&Bound<'_, PyAny>>) -> PyResult<Py<Appender>> {
        let (budget, dtype) = (memory(budget)?, dtype::to_numpy(py, &self.inner.levels()[0].data_type())?);
        let options = budget.into_iter().fold(AppenderOptions::new(), AppenderOptions::memory);
        Appender::of(call::run(py, || self.inner.appender(&options))?, dtype)
    }
}
