//! Which axes shrink from each level to the next, and what the levels then look like. It does no I/O.

use std::f64::consts::SQRT_2;

use zarr_codecs::Codec;
use zarr_meta::{ArrayMetadata, Attributes, GridAxis};
use zshard_engine::layout::{Layout, longest_edges};
use zshard_engine::{Error, Result};
use zshard_source::grid::{self, Coords};

use crate::ome::{AxisKind, Dataset, Multiscale};
use crate::shrink::Method;

/// No axis can be halved more often, and three may take turns.
const MAX_LEVELS: usize = 3 * 64;

/// For each level but the finest, what each axis of the one below is divided by: 1 or 2.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Steps(pub(crate) Vec<Coords>);

impl Steps {
    /// The steps to `levels` levels in all, or else to the first that fits a chunk. An axis of length 0 will grow.
    pub(crate) fn choose(image: &Multiscale, finest: &Layout, levels: Option<usize>) -> Result<Self> {
        if let Some(levels) = levels.filter(|levels| !(1..=MAX_LEVELS).contains(levels)) {
            return Err(Error::InvalidArgument(format!(
                "there must be from 1 to {MAX_LEVELS} levels, not {levels}"
            )));
        }
        let space: Vec<_> =
            (0..image.axes.len()).filter(|&axis| image.axes[axis].kind == AxisKind::Space).collect();
        let mut spacing = image.scale(0);
        if let Some(units) =
            space.iter().map(|&axis| image.axes[axis].unit_size()).collect::<Option<Vec<_>>>()
        {
            space.iter().zip(units).for_each(|(&axis, unit)| spacing[axis] *= unit);
        }
        let (mut shape, chunk, mut steps) =
            (finest.shape().to_vec(), grid::largest_chunk(finest), Vec::new());
        let fits = |shape: &[u64]| space.iter().all(|&axis| shape[axis] <= chunk[axis]);
        while levels.map_or(!fits(&shape) && steps.len() < MAX_LEVELS, |levels| steps.len() + 1 < levels) {
            let long: Vec<_> = space.iter().copied().filter(|&axis| shape[axis] != 1).collect();
            let Some(least) = long.iter().map(|&axis| spacing[axis].abs()).reduce(f64::min) else {
                let (shape, most) = (finest.shape(), steps.len() + 1);
                return Err(Error::InvalidArgument(format!(
                    "an image of shape {shape:?} has at most {most} levels"
                )));
            };
            let mut factors: Coords = shape.iter().map(|_| 1).collect();
            // Past this ratio, an axis is nearer to the others' next spacing than to their present one.
            for axis in long {
                if spacing[axis].abs() <= least * SQRT_2 {
                    (factors[axis], shape[axis], spacing[axis]) =
                        (2, shape[axis].div_ceil(2), spacing[axis] * 2.0);
                }
            }
            steps.push(factors);
        }
        Ok(Self(steps))
    }

    /// The steps that the scales of `image` show; `None` if one is not a halving of space axes.
    pub(crate) fn of(image: &Multiscale) -> Option<Self> {
        let step = |pair: &[Dataset]| {
            let factor = |axis: usize| match (pair[1].scale[axis] / pair[0].scale[axis]).round() {
                1.0 => Some(1),
                2.0 if image.axes[axis].kind == AxisKind::Space => Some(2),
                _ => None,
            };
            (0..image.axes.len()).map(factor).collect()
        };
        image.datasets.windows(2).map(step).collect::<Option<_>>().map(Self)
    }

    /// The shape of each level, the finest first.
    pub(crate) fn shapes(&self, finest: &[u64]) -> Vec<Vec<u64>> {
        let mut shapes = vec![finest.to_vec()];
        for (level, factors) in self.0.iter().enumerate() {
            shapes.push(
                shapes[level].iter().zip(factors).map(|(length, &factor)| length.div_ceil(factor)).collect(),
            );
        }
        shapes
    }

    /// `image` with these levels above its finest. Their paths follow its own: `0`, `s0` and `scale0/image` count on.
    pub(crate) fn describe(&self, image: &Multiscale, method: Method) -> Multiscale {
        let mut datasets = vec![image.datasets[0].clone()];
        let finest = &image.datasets[0].path;
        let around_zero = finest.match_indices('0').map(|(at, _)| (&finest[..at], &finest[at + 1..])).find(
            |(before, after)| !before.ends_with(char::is_numeric) && !after.starts_with(char::is_numeric),
        );
        for (level, factors) in (1..).zip(&self.0) {
            let Dataset { mut scale, mut translation, .. } = datasets[level - 1].clone();
            for axis in (0..scale.len()).filter(|&axis| factors[axis] == 2) {
                // A cell's centre lies between its two elements, but its first element stays where it is.
                translation[axis] += if method == Method::Nearest { 0.0 } else { scale[axis] / 2.0 };
                scale[axis] *= 2.0;
            }
            let path = match around_zero {
                Some((before, after)) => format!("{before}{level}{after}"),
                None => format!("{finest}_{level}"),
            };
            datasets.push(Dataset { path, scale, translation });
        }
        Multiscale { datasets, method: Some(method.to_string()), ..image.clone() }
    }

    /// The arrays above `finest`. They are stored like it, in chunks and shards that end where they do.
    pub(crate) fn arrays(&self, finest: &Layout) -> Result<Vec<ArrayMetadata>> {
        let old = &finest.metadata;
        let shards: Vec<_> = longest_edges(old).into_iter().map(|edge| edge as u64).collect();
        let is_tied = |codec: &Codec| matches!(codec, Codec::Sharding { .. } | Codec::Reshape { .. });
        let array = |shape: &Vec<u64>| {
            let cut = |edges: &[u64], units: &[u64]| -> Vec<u64> {
                let end = |axis: usize| {
                    if shape[axis] == 0 { u64::MAX } else { shape[axis].next_multiple_of(units[axis]) }
                };
                (0..shape.len())
                    .map(|axis| edges[axis].min(end(axis)).next_multiple_of(units[axis]))
                    .collect()
            };
            let chunks = cut(&grid::largest_chunk(finest), &vec![1; shape.len()]);
            let (grid, codecs) = match old.codecs() {
                [Codec::Sharding { codecs, index, .. }] if !codecs.iter().any(is_tied) => {
                    let chunk_shape = chunks.iter().map(|&edge| edge as usize).collect();
                    (
                        cut(&shards, &chunks),
                        vec![Codec::Sharding { chunk_shape, codecs: codecs.clone(), index: *index }],
                    )
                }
                // These codecs spell out shapes of their own.
                codecs if codecs.iter().any(is_tied) => (shards.clone(), codecs.to_vec()),
                codecs => (chunks, codecs.to_vec()),
            };
            let builder = old.to_builder().shape(shape).attributes(Attributes::new()).separator('/');
            let built = builder.grid(grid.into_iter().map(GridAxis::regular)).codecs(codecs).build();
            built.map_err(|error| Error::InvalidArgument(format!("a level of shape {shape:?}: {error}")))
        };
        self.shapes(finest.shape())[1..].iter().map(array).collect()
    }
}
