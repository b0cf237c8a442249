//! Choosing chunk and shard shapes from byte targets.
//!
//! A shape starts small and its shortest edge grows until the next step would pass the target. That gives
//! near-cubes, which serve every direction of access alike. An axis of length 0 is one that will be appended to: it
//! has no end, and grows only when the others are whole, so that an append rewrites little.

/// A chunk of at most `target` elements for an array of `shape`. Edges are powers of two, or a whole axis.
pub(super) fn chunk(shape: &[u64], target: u64) -> Vec<u64> {
    grow(vec![1; shape.len()], shape, target, |axis, edge| match shape[axis] {
        0 => edge.checked_mul(2),
        len => (edge < len).then(|| edge.saturating_mul(2).min(len)),
    })
}

/// A shard of at most `target` elements, or else one chunk, made of whole chunks. The first `thin_axes` grow last.
pub(super) fn shard(shape: &[u64], thin_axes: usize, chunk: &[u64], target: u64) -> Vec<u64> {
    [&thin(shape, thin_axes), shape].into_iter().fold(chunk.to_vec(), |edges, shape| {
        grow(edges, shape, target, |axis, edge| match shape[axis] {
            0 => edge.checked_mul(2),
            len => (edge < len).then(|| edge.saturating_mul(2).min(len.next_multiple_of(chunk[axis]))),
        })
    })
}

/// `shape` with the length 1 on its first `count` axes.
pub(super) fn thin(shape: &[u64], count: usize) -> Vec<u64> {
    shape.iter().enumerate().map(|(axis, &len)| if axis < count { 1 } else { len }).collect()
}

/// A chunk of about `target` elements that divides `shard`.
pub(super) fn chunk_within(shard: &[u64], target: u64) -> Vec<u64> {
    let step = |axis: usize, edge: u64| smallest_factor(shard[axis] / edge).map(|factor| edge * factor);
    let chunk = grow(vec![1; shard.len()], shard, target, step);
    // Edges with large prime factors can leave it tiny. Too large is then the lesser miss.
    let nearer = target.saturating_mul(target / volume(&chunk)) - 1;
    if volume(&chunk) < target / 8 {
        grow(chunk, shard, nearer.min(target.saturating_mul(256)), step)
    } else {
        chunk
    }
}

pub(super) fn volume(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |volume, &len| volume.saturating_mul(len))
}

/// `step` gives the next length of an axis, if it has one.
fn grow(
    mut edges: Vec<u64>,
    shape: &[u64],
    target: u64,
    step: impl Fn(usize, u64) -> Option<u64>,
) -> Vec<u64> {
    loop {
        let fits = |axis: usize, next: u64| {
            (volume(&edges) / edges[axis]).checked_mul(next).is_some_and(|volume| volume <= target)
        };
        // Of equal edges the last grows first, for long rows.
        let steps = (0..edges.len()).rev().filter_map(|axis| Some((axis, step(axis, edges[axis])?)));
        let best = steps
            .filter(|&(axis, next)| fits(axis, next))
            .min_by_key(|&(axis, _)| (shape[axis] == 0, edges[axis]));
        match best {
            Some((axis, next)) => edges[axis] = next,
            None => return edges,
        }
    }
}

/// A number without a small factor counts as prime: a larger one would overshoot any target anyway.
fn smallest_factor(number: u64) -> Option<u64> {
    (number > 1).then(|| {
        (2..=number.isqrt().min(1 << 16)).find(|&factor| number.is_multiple_of(factor)).unwrap_or(number)
    })
}
