//! Storing a new image or label image, which opens only once all its levels are there.

use std::sync::Arc;

use ndslice::View;
use zarr_meta::{ArrayMetadata, Attributes, Document};
use zshard_engine::create::auto::Aim;
use zshard_engine::folder::Folder;
use zshard_engine::layout::Layout;
use zshard_engine::node::{self, Existing};
use zshard_engine::{ArrayBuilder, Error, Group, Result};
use zshard_source::chunks::Chunks;

use crate::image::Image;
use crate::ome::{self, Axis, AxisKind, Dataset, Multiscale};
use crate::pass::{Finest, Pass};
use crate::pyramid::{PyramidOptions, level_folder};
use crate::ranges::Ranges;
use crate::shrink::{Method, Shrink};
use crate::steps::Steps;

/// The finest level of a new image.
pub(crate) fn finest(array: &ArrayBuilder, axes: &[Axis], values: Option<&View<'_>>) -> Result<Layout> {
    let thin_axes = axes.iter().filter(|axis| axis.kind != AxisKind::Space).count();
    let mut array = array.clone().thin_axes(thin_axes).default_compressor("auto");
    let plain = array.metadata()?;
    let (shape, names) = (plain.shape(), axes.iter().map(|axis| axis.name.as_str()));
    Shrink::new(plain.data_type(), Method::Mean)?;
    if shape.len() != axes.len() {
        let names: Vec<_> = names.collect();
        return Err(Error::InvalidArgument(format!("the axes {names:?} do not fit the shape {shape:?}")));
    }
    if let Some(values) = values {
        if !values.shape().iter().map(|&length| length as u64).eq(shape.iter().copied())
            || values.item_size() != plain.data_type().size()
        {
            return Err(Error::InvalidArgument(format!(
                "values of shape {:?} do not fit the shape {shape:?}",
                values.shape()
            )));
        }
        array = array.sample_with(shape, Aim::Speed, |region, mut piece| {
            let sides = region.iter().map(|side| side.start as usize..side.end as usize);
            Ok::<_, Error>(ndslice::copy(&values.clone().part(sides), &mut piece)?)
        })?;
    }
    let built = array.metadata()?.to_builder().dimension_names(names).separator('/').build();
    let layout = Layout::new(built.map_err(|error| Error::InvalidArgument(error.to_string()))?, "the image")?;
    if layout.shards.iter().any(|cuts| cuts.edge().is_none()) {
        return Err(Error::InvalidArgument("an image needs a regular grid".into()));
    }
    Ok(layout)
}

/// An image that is ready to be stored.
pub(crate) struct Draft<'a> {
    pub(crate) finest: Layout,
    pub(crate) steps: Steps,
    pub(crate) multiscale: Multiscale,
    pub(crate) attributes: Attributes,
    pub(crate) values: Option<View<'a>>,
    pub(crate) options: &'a PyramidOptions,
}

impl Draft<'_> {
    pub(crate) fn store(self, mut folder: Folder, existing: Existing) -> Result<Image> {
        let Self { finest, steps, multiscale, mut attributes, values, options } = self;
        let (metadata, format) = (&*finest.metadata, finest.metadata.format());
        let own = Arc::make_mut(&mut folder.options);
        own.registry = std::mem::take(&mut own.registry).with_codecs(metadata.codecs());
        let arrays: Vec<ArrayMetadata> = [vec![metadata.clone()], steps.arrays(&finest)?].concat();
        let shrink = Shrink::new(metadata.data_type(), options.method)?;
        let ranges = Ranges::new(&multiscale.axes, metadata).filter(|_| !ome::is_labels(&attributes));
        node::create_described(&folder.monitored(options.monitor.as_ref()), format, existing, |draft| {
            let level = |(dataset, metadata): (&Dataset, _)| {
                Chunks::new(level_folder(draft, &dataset.path)?, metadata)
            };
            let levels = multiscale.datasets.iter().zip(arrays).map(level).collect::<Result<Vec<_>>>()?;
            if let Some(values) = values {
                let pass = Pass::new(&levels[0], Finest::Given(values), &steps, options.memory)?;
                for round in 0..pass.rounds() {
                    pass.run(round, &levels, (shrink, ranges.as_ref()), options.monitor.as_ref())?;
                }
            }
            levels
                .iter()
                .try_for_each(|level| node::publish(&level.folder, level.metadata().as_document()))?;
            ranges.iter().for_each(|ranges| ranges.write(&mut attributes, format));
            Ok(Document::group(format, attributes))
        })?;
        Image::from_group(Group::at(folder)?)
    }
}
