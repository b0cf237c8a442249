//! Undoing TIFF's horizontal predictor, which stores each integer as its difference from the one before.

/// Replaces the integers of `size` bytes in `values`, which have this `shape`, by their running sums along `axis`.
pub(super) fn accumulate(values: &mut [u8], size: usize, shape: &[usize], axis: usize) {
    let step: usize = shape[axis + 1..].iter().product();
    macro_rules! rows {
        ($type:ty) => {
            for row in values.as_chunks_mut().0.chunks_exact_mut(step * shape[axis]) {
                // Each sample has a sum of its own, which stays in a register.
                for first in 0..step {
                    let mut sum: $type = 0;
                    for value in row[first..].iter_mut().step_by(step) {
                        sum = sum.wrapping_add(<$type>::from_ne_bytes(*value));
                        *value = sum.to_ne_bytes();
                    }
                }
            }
        };
    }
    match size {
        1 => rows!(u8),
        2 => rows!(u16),
        4 => rows!(u32),
        _ => rows!(u64),
    }
}

#[cfg(test)]
mod tests {
    use super::accumulate;

    #[test]
    fn sums_wrap_and_keep_rows_and_samples_apart() {
        let mut values = [250, 1, 10, 2, 1, 3, 5, 6, 1, 1, 255, 255];
        accumulate(&mut values, 1, &[2, 3, 2], 1);
        assert_eq!(values, [250, 1, 4, 3, 5, 6, 5, 6, 6, 7, 5, 6]);
    }
}
