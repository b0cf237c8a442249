//! Hints to the kernel. They change how fast a read is, never what it gives.

use std::ops::Range;

use shard_index::merge_ranges;
use zarr_store::Shard;

use super::jobs::Want;
use crate::call::Call;

/// Keeps a disk busy ahead of the decoders when a shard is not in the page cache.
pub(super) struct ReadAhead {
    /// The wanted bytes in file order, in as many shares as there are jobs, or nothing if cached.
    ranges: Vec<Range<u64>>,
    share: usize,
}

impl ReadAhead {
    /// The kernel cuts longer hints short.
    const HINT: u64 = 128 << 10;
    /// How many hints are given at once.
    const DEPTH: usize = 256;

    pub(super) fn start(call: &Call<'_>, shard: &Shard, wants: &[Want], jobs: usize) -> Self {
        let mut ahead = Self { ranges: Vec::new(), share: 0 };
        let [first, .., last] = wants else { return ahead };
        if call.is_remote() || (shard.is_resident(first.end - 1) && shard.is_resident(last.start)) {
            return ahead;
        }
        // Jobs go by slot and files by Morton order: sorting stretches of wants keeps the hints
        // both long, and near to what is decoded next.
        let stored: u64 = wants.iter().map(|want| want.end - want.start).sum();
        let stretches = stored.div_ceil(Self::HINT * Self::DEPTH as u64) as usize;
        for stretch in wants.chunks(wants.len().div_ceil(stretches)) {
            let mut ranges: Vec<_> = stretch.iter().map(Want::range).collect();
            ranges.sort_unstable_by_key(|range| range.start);
            for (merged, _) in merge_ranges(ranges, 0, u64::MAX) {
                let starts = merged.clone().step_by(Self::HINT as usize);
                ahead.ranges.extend(starts.map(|start| start..merged.end.min(start + Self::HINT)));
            }
        }
        ahead.share = ahead.ranges.len().div_ceil(jobs);
        ahead.hint(shard, 0..ahead.lead());
        ahead
    }

    /// Gives the hints that become due when `job` begins.
    pub(super) fn advance(&self, shard: &Shard, job: usize) {
        let first = self.lead() + job * self.share;
        self.hint(shard, first..first + self.share);
    }

    fn lead(&self) -> usize {
        2 * Self::DEPTH
    }

    fn hint(&self, shard: &Shard, numbers: Range<usize>) {
        self.ranges
            .iter()
            .take(numbers.end)
            .skip(numbers.start)
            .for_each(|range| shard.prefetch(range.clone()));
    }
}
