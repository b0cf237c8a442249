//! What the caller asks for.

use std::sync::Arc;

use ndarray::Array2;
use zarr_codecs::DataType;
use zshard_engine::Array;

/// One of the arrays of a batch, such as the images or their labels.
#[derive(Debug, Clone)]
pub struct Source {
    pub(crate) volumes: Vec<Array>,
    pub(crate) data_type: Option<DataType>,
}

impl Source {
    /// A source of one volume.
    pub fn new(array: &Array) -> Self {
        Self::volumes([array.clone()])
    }

    /// A source of many volumes, which may differ in length along the cropped axes.
    pub fn volumes(arrays: impl IntoIterator<Item = Array>) -> Self {
        Self { volumes: arrays.into_iter().collect(), data_type: None }
    }

    /// Casts booleans, integers or floats to another of these types, as `as` does.
    #[must_use]
    pub fn data_type(self, data_type: DataType) -> Self {
        Self { data_type: Some(data_type), ..self }
    }
}

/// The order of an epoch's crops.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Shuffle {
    /// Independent draws, or a full permutation.
    #[default]
    Exact,
    /// The same distribution over an epoch, but crops come from a few moving regions that fit in memory together.
    /// Each chunk is decoded about once, and batches that follow each other come from the same regions.
    Window,
    /// By volume and then by origin, or as the origins were given.
    None,
}

/// An axis of each array.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Axis {
    /// Its number. A negative one counts from the last axis.
    Number(i64),
    /// Its dimension name.
    Name(String),
}

impl From<i64> for Axis {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Axis {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

/// What a [`Loader`](crate::Loader) draws, and how. By default an epoch has each tile of the crop's shape once.
#[derive(Debug, Clone)]
#[must_use]
pub struct LoaderOptions {
    pub(crate) crop: Vec<u64>,
    pub(crate) batch_size: usize,
    pub(crate) axes: Option<Vec<Axis>>,
    pub(crate) samples: Option<u64>,
    pub(crate) origins: Option<Arc<Array2<u64>>>,
    pub(crate) volumes: Option<Arc<Vec<usize>>>,
    pub(crate) seed: u64,
    pub(crate) shuffle: Shuffle,
    pub(crate) memory: usize,
    pub(crate) rank: u64,
    pub(crate) world_size: u64,
    pub(crate) drop_last: bool,
}

impl LoaderOptions {
    /// Batches of `batch_size` crops. `crop` spans the leading axes, and the others are taken whole.
    pub fn new(crop: &[u64], batch_size: usize) -> Self {
        Self {
            crop: crop.to_vec(),
            batch_size,
            axes: None,
            samples: None,
            origins: None,
            volumes: None,
            seed: 0,
            shuffle: Shuffle::Exact,
            memory: 1 << 30,
            rank: 0,
            world_size: 1,
            drop_last: false,
        }
    }

    /// The axes that the crop spans, one for each of its lengths.
    pub fn axes(self, axes: impl IntoIterator<Item = impl Into<Axis>>) -> Self {
        Self { axes: Some(axes.into_iter().map(Into::into).collect()), ..self }
    }

    /// Draws this many crops an epoch, over all ranks. Every origin of every volume is equally likely.
    pub fn samples(self, samples: u64) -> Self {
        Self { samples: Some(samples), ..self }
    }

    /// Takes one crop an epoch at each row of `origins`.
    pub fn origins(self, origins: Array2<u64>) -> Self {
        Self { origins: Some(Arc::new(origins)), ..self }
    }

    /// The volume of each of the [`origins`](Self::origins), where there are several.
    pub fn volumes(self, volumes: Vec<usize>) -> Self {
        Self { volumes: Some(Arc::new(volumes)), ..self }
    }

    /// Decides the draws and their order, with the epoch. All ranks need the same. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The order. The default is [`Shuffle::Exact`].
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        Self { shuffle, ..self }
    }

    /// The bytes for batches, kept chunks and reading ahead. The default is 1 GiB. However little is given, the
    /// loader takes three batches and a chunk.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: usize::try_from(bytes).unwrap_or(usize::MAX), ..self }
    }

    /// Which share of each epoch this loader takes, from 0.
    pub fn rank(self, rank: u64) -> Self {
        Self { rank, ..self }
    }

    /// How many ranks share each epoch. They get disjoint samples and equally many batches, of which the last two
    /// may be short. Only with a batch size of 1 does that drop any: fewer than one for each rank.
    pub fn world_size(self, world_size: u64) -> Self {
        Self { world_size, ..self }
    }

    /// Whether to drop the samples that do not make a full batch on every rank. The default is `false`.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }
}
