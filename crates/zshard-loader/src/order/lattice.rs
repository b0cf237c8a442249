//! The origins that crops can have, numbered.

use zshard_engine::Result;
use zshard_engine::layout::PerAxis;

use crate::dataset::{Dataset, Sample, refuse};

/// The points of every volume, numbered volume by volume in C order.
pub(super) struct Lattice {
    /// How far apart the points are along each axis.
    pub(super) steps: PerAxis<u64>,
    /// For each volume, how many points there are along each axis.
    pub(super) counts: Vec<PerAxis<u64>>,
    /// For each volume, the last origin. A tile that would pass the edge moves back to it.
    lasts: Vec<PerAxis<u64>>,
    /// The number of each volume's first point, and the total.
    starts: Vec<u64>,
}

impl Lattice {
    pub(super) fn new(dataset: &Dataset, steps: PerAxis<u64>) -> Result<Self> {
        let mut lattice = Self { steps, counts: Vec::new(), lasts: Vec::new(), starts: vec![0] };
        for volume in 0..dataset.volumes() {
            let lengths = dataset.lengths(volume);
            let last: PerAxis<_> =
                lengths.iter().zip(&dataset.crop).map(|(length, crop)| length - crop).collect();
            let counts: PerAxis<_> =
                last.iter().zip(&lattice.steps).map(|(last, &step)| last.div_ceil(step) + 1).collect();
            let points = counts.iter().try_fold(1u64, |product, &count| product.checked_mul(count));
            let total = points.and_then(|points| points.checked_add(lattice.total()));
            let Some(total) = total.filter(|&total| total < 1 << 62) else {
                return refuse(format!(
                    "volume {volume}, of shape {lengths:?}, brings the origins to 2^62 or more"
                ));
            };
            lattice.counts.push(counts);
            lattice.lasts.push(last);
            lattice.starts.push(total);
        }
        Ok(lattice)
    }

    pub(super) fn total(&self) -> u64 {
        self.starts[self.counts.len()]
    }

    pub(super) fn numbered(&self, number: u64) -> Sample {
        let volume = self.starts.partition_point(|&start| start <= number) - 1;
        self.sample(volume, unravel(number - self.starts[volume], &self.counts[volume]))
    }

    pub(super) fn sample(&self, volume: usize, mut point: PerAxis<u64>) -> Sample {
        for ((at, step), &last) in point.iter_mut().zip(&self.steps).zip(&self.lasts[volume]) {
            *at = at.saturating_mul(*step).min(last);
        }
        Sample { volume, origin: point }
    }
}

/// The coordinates of the point with this number in C order.
pub(super) fn unravel(mut number: u64, counts: &[u64]) -> PerAxis<u64> {
    let mut point = PerAxis::from_slice(counts);
    for at in point.iter_mut().rev() {
        (number, *at) = (number / *at, number % *at);
    }
    point
}
