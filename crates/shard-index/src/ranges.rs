//! Turns many small reads into a few large ones.
//!
//! Every input lies wholly inside the merged range that counts it.

use std::ops::Range;

/// Merges byte ranges that are sorted by their start. Each item is a merged range, and the number of inputs
/// that it covers.
///
/// A range joins the one before if at most `max_gap` bytes lie between them and the result is at most
/// `max_len` long, or no longer than it was. Inputs may overlap or repeat, and none is ever split.
///
/// ```
/// let merged: Vec<_> = shard_index::merge_ranges([0..4, 4..8, 10..12, 50..60], 2, 100).collect();
/// assert_eq!(merged, [(0..12, 3), (50..60, 1)]);
/// ```
pub fn merge_ranges(
    sorted: impl IntoIterator<Item = Range<u64>>,
    max_gap: u64,
    max_len: u64,
) -> impl Iterator<Item = (Range<u64>, usize)> {
    let mut inputs = sorted.into_iter().peekable();
    std::iter::from_fn(move || {
        let mut merged = inputs.next()?;
        let mut count = 1;
        while let Some(next) = inputs.next_if(|next| joins(&merged, next, max_gap, max_len)) {
            merged.end = merged.end.max(next.end);
            count += 1;
        }
        Some((merged, count))
    })
}

#[inline]
fn joins(merged: &Range<u64>, next: &Range<u64>, max_gap: u64, max_len: u64) -> bool {
    // The first test keeps every input inside its merged range even if the inputs are not sorted.
    next.start >= merged.start
        && next.start.saturating_sub(merged.end) <= max_gap
        && next.end <= merged.end.max(merged.start.saturating_add(max_len))
}
