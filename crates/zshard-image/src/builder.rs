//! Describing a new image.

use ndarray::{ArrayRef, Dimension};
use ndslice::View;
use zarr_meta::Attributes;
use zshard_engine::element::heap_for;
use zshard_engine::folder::Folder;
use zshard_engine::{ArrayBuilder, Element, Error, Location, Options, Result};

use crate::draft::{Draft, finest};
use crate::image::Image;
use crate::ome::{Axis, AxisKind, Channel, Dataset, Multiscale};
use crate::pyramid::PyramidOptions;
use crate::steps::Steps;

/// Describes a new image. All checks happen at the end.
///
/// ```
/// # use zshard_engine::{ArrayBuilder, Location, Options};
/// # use zshard_image::{Axis, ImageBuilder, PyramidOptions};
/// # use zarr_codecs::DataType;
/// let values = ndarray::Array3::<u16>::ones((10, 100, 100));
/// let axes = ["z", "y", "x"].map(|name| Axis::named(name).with_unit("um"));
/// let image = ImageBuilder::new(ArrayBuilder::new(&[10, 100, 100], DataType::UInt16), axes)
///     .scale(&[1.0, 0.5, 0.5])
///     .pyramid(PyramidOptions::new().levels(3))
///     .create_with(Location::memory(), &values, &Options::new())?;
/// assert_eq!(image.levels()[1].shape(), [10, 50, 50]);
/// assert_eq!(image.levels()[2].shape(), [5, 25, 25]);
/// # Ok::<(), zshard_engine::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ImageBuilder {
    array: ArrayBuilder,
    multiscale: Multiscale,
    channels: Vec<Channel>,
    attributes: Attributes,
    pyramid: PyramidOptions,
}

impl ImageBuilder {
    /// An image whose finest level is `array`, whose format and `overwrite` count for the whole image.
    ///
    /// Unless `array` says otherwise, the compressor is `auto`, and a chunk holds one moment of one channel.
    pub fn new(array: ArrayBuilder, axes: impl IntoIterator<Item = Axis>) -> Self {
        let axes: Vec<_> = axes.into_iter().collect();
        let finest =
            Dataset { path: "0".into(), scale: vec![1.0; axes.len()], translation: vec![0.0; axes.len()] };
        let multiscale = Multiscale::new(axes, finest);
        Self {
            array,
            multiscale,
            channels: Vec::new(),
            attributes: Attributes::new(),
            pyramid: PyramidOptions::new(),
        }
    }

    /// Sets the spacing of the finest level along each axis. The default is 1.
    pub fn scale(mut self, scale: &[f64]) -> Self {
        self.multiscale.datasets[0].scale = scale.to_vec();
        self
    }

    /// Sets where the centre of its first element lies. The default is 0.
    pub fn translation(mut self, translation: &[f64]) -> Self {
        self.multiscale.datasets[0].translation = translation.to_vec();
        self
    }

    /// Sets the name that viewers show.
    pub fn name(mut self, name: &str) -> Self {
        self.multiscale.name = Some(name.to_owned());
        self
    }

    /// Describes each channel.
    pub fn channels(self, channels: impl IntoIterator<Item = Channel>) -> Self {
        Self { channels: channels.into_iter().collect(), ..self }
    }

    /// Sets the group's attributes, beside those of OME-Zarr.
    pub fn attributes(self, attributes: Attributes) -> Self {
        Self { attributes, ..self }
    }

    /// Sets how the levels are made.
    pub fn pyramid(self, pyramid: PyramidOptions) -> Self {
        Self { pyramid, ..self }
    }

    /// Stores an image of the fill value, and opens it for writing.
    ///
    /// # Errors
    /// If the description is wrong, something is at `location` that may not be replaced, or the store fails.
    pub fn create(&self, location: impl Into<Location>, options: &Options) -> Result<Image> {
        self.create_from(location.into(), None, options)
    }

    /// Stores `values` and every level above them in one pass. If that fails, `location` is as it was.
    ///
    /// # Errors
    /// As [`create`](Self::create), and if the values have another shape or type.
    pub fn create_with<T: Element, D: Dimension>(
        &self,
        location: impl Into<Location>,
        values: &ArrayRef<T, D>,
        options: &Options,
    ) -> Result<Image> {
        let heap = heap_for::<T>(&self.array.metadata()?)?;
        T::with_view(values, heap.as_ref(), |view| self.create_from(location.into(), Some(view), options))
    }

    /// As [`create_with`](Self::create_with), from elements in native byte order.
    #[doc(hidden)]
    pub fn create_from(
        &self,
        location: Location,
        values: Option<View<'_>>,
        options: &Options,
    ) -> Result<Image> {
        self.multiscale.check().map_err(Error::InvalidArgument)?;
        if let Some(key) = self
            .attributes
            .keys()
            .find(|key| ["ome", "multiscales", "omero", "labels"].contains(&key.as_str()))
        {
            return Err(Error::InvalidArgument(format!("the attribute {key:?} is OME-Zarr's own")));
        }
        let finest = finest(&self.array, &self.multiscale.axes, values.as_ref())?;
        let channel_axis = self.multiscale.axes.iter().position(|axis| axis.kind == AxisKind::Channel);
        let (given, count) = (self.channels.len(), channel_axis.map_or(1, |axis| finest.shape()[axis]));
        if given > 0 && given as u64 != count {
            return Err(Error::InvalidArgument(format!(
                "{given} channels are described, and the image has {count}"
            )));
        }
        let mut attributes = self.attributes.clone();
        let steps = Steps::choose(&self.multiscale, &finest, self.pyramid.levels)?;
        let multiscale = steps.describe(&self.multiscale, self.pyramid.method);
        multiscale.write(&mut attributes, finest.metadata.format());
        if given > 0 {
            Channel::write(&self.channels, &mut attributes, finest.metadata.format());
        }
        let draft = Draft { finest, steps, multiscale, attributes, values, options: &self.pyramid };
        draft.store(Folder::new(location, &options.clone().writable(true))?, self.array.existing())
    }
}
