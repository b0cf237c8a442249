//! Adding a label image to an image.

use ndarray::{ArrayRef, Dimension};
use ndslice::View;
use zarr_codecs::DataType;
use zarr_meta::{Attributes, Format, Json};
use zshard_engine::element::heap_for;
use zshard_engine::reduce::Real;
use zshard_engine::{ArrayBuilder, Element, Error, GroupBuilder, Result, with_real};

use crate::draft::{Draft, finest};
use crate::image::Image;
use crate::ome::{self, AxisKind, Dataset, Multiscale};
use crate::pyramid::PyramidOptions;

impl Image {
    /// Stores `values` as the label image called `name`, with the image's levels.
    ///
    /// They are integers of the image's shape, but may lack its axes of time and channels. `array` describes their
    /// finest level, and its shape is ignored. The number of levels in `pyramid` is, too.
    ///
    /// # Errors
    /// If the image is read-only, its levels are not halves of each other, the values do not fit it, there are such
    /// labels that may not be replaced, or the store fails.
    pub fn add_labels<T: Element, D: Dimension>(
        &self,
        name: &str,
        array: &ArrayBuilder,
        values: &ArrayRef<T, D>,
        pyramid: &PyramidOptions,
    ) -> Result<Image> {
        let shape: Vec<_> = values.shape().iter().map(|&length| length as u64).collect();
        let heap = heap_for::<T>(&ArrayBuilder::clone(array).shape(&self.label_shape(&shape)?).metadata()?)?;
        let mut values = values.view().into_dyn();
        for (axis, _) in
            self.label_axes(shape.len()).into_iter().enumerate().filter(|&(_, is_there)| !is_there)
        {
            values.insert_axis_inplace(ndarray::Axis(axis));
        }
        T::with_view(&values, heap.as_ref(), |view| self.add_labels_from(name, array, view, pyramid))
    }

    /// Which of the image's axes labels of this rank have: all, all but the channels, or those of space.
    fn label_axes(&self, rank: usize) -> Vec<bool> {
        let has = |lacks: &[AxisKind]| {
            self.axes().iter().map(|axis| !lacks.contains(&axis.kind)).collect::<Vec<_>>()
        };
        let lacking = [
            has(&[AxisKind::Channel, AxisKind::Other]),
            has(&[AxisKind::Channel, AxisKind::Other, AxisKind::Time]),
        ];
        lacking
            .into_iter()
            .find(|has| has.iter().filter(|&&has| has).count() == rank)
            .unwrap_or_else(|| has(&[]))
    }

    /// The shape that labels of this one are stored in, with 1 for each axis that they lack.
    #[doc(hidden)]
    pub fn label_shape(&self, shape: &[u64]) -> Result<Vec<u64>> {
        let (own, mut given) = (self.levels[0].shape(), shape.iter().copied());
        let full = self
            .label_axes(shape.len())
            .into_iter()
            .map(|is_there| if is_there { given.next() } else { Some(1) });
        let fits = |full: &Vec<u64>| {
            (0..own.len()).all(|axis| {
                full[axis] == own[axis] || (full[axis] == 1 && self.axes()[axis].kind != AxisKind::Space)
            })
        };
        let full = full.collect::<Option<Vec<_>>>().filter(fits).filter(|_| shape.len() <= own.len());
        full.ok_or_else(|| {
            Error::InvalidArgument(format!("labels of shape {shape:?} do not fit an image of shape {own:?}"))
        })
    }

    /// As [`add_labels`](Self::add_labels), from elements in native byte order that have every axis.
    #[doc(hidden)]
    pub fn add_labels_from(
        &self,
        name: &str,
        array: &ArrayBuilder,
        values: View<'_>,
        pyramid: &PyramidOptions,
    ) -> Result<Image> {
        let (format, shape) =
            (self.group.format(), values.shape().iter().map(|&length| length as u64).collect::<Vec<_>>());
        self.group.folder().require_writable()?;
        zarr_meta::check_node_name(name).map_err(|error| Error::InvalidArgument(error.to_string()))?;
        let array = array.clone().shape(&self.label_shape(&shape)?).format(format);
        let (finest, steps) = (finest(&array, self.axes(), Some(&values))?, self.steps()?);
        let data_type = finest.metadata.data_type();
        if *data_type == DataType::Bool || with_real!(data_type, T => T::IS_FLOAT) != Some(false) {
            return Err(Error::InvalidArgument(format!("labels are integers, not {data_type}")));
        }
        let options = pyramid.clone().method(pyramid.method.for_labels());
        let finest_level = Dataset { path: "0".into(), ..self.multiscale.datasets[0].clone() };
        let alone =
            Multiscale { name: Some(name.into()), datasets: vec![finest_level], ..self.multiscale.clone() };
        let (multiscale, mut attributes) = (steps.describe(&alone, options.method), Attributes::new());
        multiscale.write(&mut attributes, format);
        let version = (format == Format::V2).then(|| ("version", ome::version(format).into()));
        let about =
            Json::object(version.into_iter().chain([("source", Json::object([("image", "../../".into())]))]));
        ome::fields_mut(&mut attributes, format).insert("image-label".into(), about);

        let list = |attributes: &mut Attributes, name: Option<&str>| {
            let mut names = ome::label_names(attributes);
            names.extend(name.filter(|name| !names.iter().any(|known| known == name)).map(str::to_owned));
            ome::fields_mut(attributes, format).insert("labels".into(), names.into());
        };
        let mut empty = Attributes::new();
        list(&mut empty, None);
        let labels = match self.group.create_group("labels", &GroupBuilder::new().attributes(empty)) {
            Err(Error::AlreadyExists { .. }) => self.group.group("labels")?,
            labels => labels?,
        };
        let draft = Draft { finest, steps, multiscale, attributes, values: Some(values), options: &options };
        let image = draft.store(labels.folder().child(name)?, array.existing())?;
        labels.update_attributes(|attributes| list(attributes, Some(name))).map(|()| image)
    }
}
