//! The sources, checked against each other and against the crop.

use std::ops::Range;

use zarr_codecs::DataType;
use zshard_engine::layout::{Layout, PerAxis, longest_edges};
use zshard_engine::{Array, Error, Reader, Result};

use crate::cast::{self, Cast};
use crate::options::{Axis, LoaderOptions, Source};

pub(crate) struct Dataset {
    pub(crate) crop: PerAxis<u64>,
    /// One for each source.
    pub(crate) outputs: Vec<Output>,
    /// Each source of the first volume, then each of the second, and so on.
    pub(crate) parts: Vec<Part>,
}

/// What one crop of a source is in a batch.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Output {
    pub(crate) shape: Vec<usize>,
    pub(crate) data_type: DataType,
    pub(crate) bytes: usize,
}

/// One source of one volume.
pub(crate) struct Part {
    pub(crate) reader: Reader,
    /// The array's axis for each of the crop's.
    pub(crate) axes: PerAxis<usize>,
    pub(crate) cast: Option<Cast>,
}

/// Where a crop begins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sample {
    pub(crate) volume: usize,
    pub(crate) origin: PerAxis<u64>,
}

pub(crate) fn refuse<T>(cause: String) -> Result<T> {
    Err(Error::InvalidArgument(cause))
}

impl Dataset {
    pub(crate) fn new(sources: &[Source], options: &LoaderOptions) -> Result<Self> {
        let crop = PerAxis::from_slice(&options.crop);
        if crop.is_empty() || crop.contains(&0) {
            return refuse(format!("a crop needs one or more lengths of at least 1, not {crop:?}"));
        }
        let volumes = sources.first().map_or(0, |source| source.volumes.len());
        if let Some(other) = sources.iter().position(|source| source.volumes.len() != volumes) {
            let count = sources[other].volumes.len();
            return refuse(format!("source 0 has {volumes} volumes, but source {other} has {count}"));
        }
        if volumes == 0 {
            return refuse("a loader needs at least one array".into());
        }
        let mut dataset = Self { crop, outputs: Vec::new(), parts: Vec::new() };
        for volume in 0..volumes {
            for (number, source) in sources.iter().enumerate() {
                let array = &source.volumes[volume];
                dataset.add(array, number, source, options).map_err(|error| match error {
                    Error::InvalidArgument(cause) => {
                        let volume = if volumes > 1 { format!(", volume {volume}") } else { String::new() };
                        Error::InvalidArgument(format!(
                            "source {number}{volume} ({}): {cause}",
                            array.location()
                        ))
                    }
                    error => error,
                })?;
            }
        }
        Ok(dataset)
    }

    fn add(&mut self, array: &Array, number: usize, source: &Source, options: &LoaderOptions) -> Result<()> {
        let reader = array.reader();
        let stored = reader.layout().metadata.data_type().clone();
        if stored.is_variable() {
            return refuse(format!("{stored} elements have no fixed size, so they cannot be batched"));
        }
        let data_type = source.data_type.clone().unwrap_or_else(|| stored.clone());
        let cast = cast::between(&stored, &data_type).filter(|_| data_type != stored);
        if cast.is_none() && data_type != stored {
            return refuse(format!("{stored} cannot be cast to {data_type}"));
        }
        let part = Part { axes: cropped_axes(reader.layout(), options)?, reader, cast };
        let (lengths, crop) = (part.lengths(), &self.crop);
        if number > 0 && lengths != self.parts[self.parts.len() - 1].lengths() {
            let first = self.parts[self.parts.len() - 1].lengths();
            return refuse(format!(
                "its cropped axes have the shape {lengths:?}, but source 0's have {first:?}"
            ));
        }
        if lengths.iter().zip(crop).any(|(length, crop)| length < crop) {
            return refuse(format!("the crop {crop:?} is larger than the shape {lengths:?} of its axes"));
        }
        let output = part.output(crop, data_type)?;
        match self.outputs.get(number) {
            None => self.outputs.push(output),
            Some(first) if *first == output => {}
            Some(first) => {
                return refuse(format!(
                    "its crops are {} of shape {:?}, but volume 0's are {} of shape {:?}",
                    output.data_type, output.shape, first.data_type, first.shape
                ));
            }
        }
        self.parts.push(part);
        Ok(())
    }

    pub(crate) fn volumes(&self) -> usize {
        self.parts.len() / self.outputs.len()
    }

    /// The numbers of a volume's parts.
    pub(crate) fn parts_of(&self, volume: usize) -> Range<usize> {
        volume * self.outputs.len()..(volume + 1) * self.outputs.len()
    }

    /// A volume's lengths along the cropped axes.
    pub(crate) fn lengths(&self, volume: usize) -> PerAxis<u64> {
        self.parts[self.parts_of(volume).start].lengths()
    }

    /// The bytes of one crop of every source.
    pub(crate) fn sample_bytes(&self) -> usize {
        self.outputs.iter().fold(0, |sum, output| sum.saturating_add(output.bytes))
    }
}

impl Part {
    pub(crate) fn layout(&self) -> &Layout {
        self.reader.layout()
    }

    fn lengths(&self) -> PerAxis<u64> {
        self.axes.iter().map(|&axis| self.layout().shape()[axis]).collect()
    }

    /// The shape of the largest chunk.
    pub(crate) fn chunk_edges(&self) -> PerAxis<u64> {
        let layout = self.layout();
        let edges = layout.chunks.iter().zip(longest_edges(&layout.metadata));
        edges.map(|(cuts, longest)| cuts.edge().unwrap_or(longest as u64)).collect()
    }

    /// What the crop at `origin` takes of each axis of the array.
    pub(crate) fn sides(&self, crop: &[u64], origin: &[u64]) -> PerAxis<Range<u64>> {
        let mut sides: PerAxis<_> = self.layout().shape().iter().map(|&length| 0..length).collect();
        for ((&axis, &start), &length) in self.axes.iter().zip(origin).zip(crop) {
            sides[axis] = start..start + length;
        }
        sides
    }

    fn output(&self, crop: &[u64], data_type: DataType) -> Result<Output> {
        let shape: Vec<u64> = self.sides(crop, &vec![0; crop.len()]).iter().map(|side| side.end).collect();
        let bytes =
            shape.iter().try_fold(data_type.size() as u64, |bytes, &length| bytes.checked_mul(length));
        match bytes.and_then(|bytes| isize::try_from(bytes).ok()) {
            Some(0) => refuse(format!("a crop of shape {shape:?} is empty")),
            Some(bytes) => {
                let shape = shape.iter().map(|&length| length as usize).collect();
                Ok(Output { shape, data_type, bytes: bytes as usize })
            }
            None => Err(Error::OutOfMemory(format!("a crop of shape {shape:?}"))),
        }
    }
}

fn cropped_axes(layout: &Layout, options: &LoaderOptions) -> Result<PerAxis<usize>> {
    let (count, rank) = (options.crop.len(), layout.shape().len());
    if count > rank {
        return refuse(format!("the crop has {count} axes, but the array has {rank}"));
    }
    let Some(axes) = &options.axes else { return Ok((0..count).collect()) };
    if axes.len() != count {
        return refuse(format!("the crop has {count} axes, but `axes` names {}", axes.len()));
    }
    let (names, mut found) = (layout.metadata.dimension_names().unwrap_or_default(), PerAxis::new());
    for axis in axes {
        let (number, shown) = match axis {
            Axis::Number(number) => {
                let from_first = if *number < 0 { number + rank as i64 } else { *number };
                (usize::try_from(from_first).ok().filter(|&number| number < rank), number.to_string())
            }
            Axis::Name(name) => {
                (names.iter().position(|own| own.as_ref() == Some(name)), format!("{name:?}"))
            }
        };
        match number {
            None => return refuse(format!("it has no axis {shown}")),
            Some(number) if found.contains(&number) => return refuse(format!("axis {shown} is named twice")),
            Some(number) => found.push(number),
        }
    }
    Ok(found)
}
