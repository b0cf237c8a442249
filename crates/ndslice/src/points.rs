//! Lists and points, sorted so that those of one cell lie together.

use crate::{Cuts, Error, PerAxis, Result};

#[derive(Debug)]
pub(crate) struct Points {
    pub(crate) axes: PerAxis<usize>,
    /// For each of `axes`, the coordinates in sorted order.
    pub(crate) coords: Vec<Vec<u64>>,
    /// Where each sorted point lies along the result's axis.
    pub(crate) places: Vec<usize>,
}

impl Points {
    /// Sorts by cell of each grid in turn. The sort is stable, so the last of equal points is
    /// copied last.
    pub(crate) fn sorted(
        axes: &[usize],
        given: &[Vec<i64>],
        shape: &[u64],
        grids: &[&[Cuts]],
    ) -> Result<Self> {
        let count = given[0].len();
        let mut coords = Vec::with_capacity(axes.len());
        for (&axis, column) in axes.iter().zip(given) {
            let mut positions = reserve(count)?;
            for &index in column {
                positions.push(position(index, axis, shape[axis])?);
            }
            coords.push(positions);
        }

        // Cell numbers are the digits of a sort key, packed from the least significant one up.
        // When a key is full, the points are sorted by it and the next one begins.
        let mut keyed: Vec<(u64, usize)> = reserve(count)?;
        keyed.extend((0..count).map(|place| (0, place)));
        let mut used = 0;
        for grid in grids.iter().rev() {
            for (&axis, column) in axes.iter().zip(&coords).rev() {
                let cuts = &grid[axis];
                let bits = u64::BITS - cuts.cell(shape[axis].saturating_sub(1)).leading_zeros();
                if bits == 0 {
                    continue;
                }
                if used + bits > u64::BITS {
                    keyed.sort_by_key(|&(key, _)| key);
                    keyed.iter_mut().for_each(|(key, _)| *key = 0);
                    used = 0;
                }
                keyed.iter_mut().for_each(|(key, place)| *key |= cuts.cell(column[*place]) << used);
                used += bits;
            }
        }
        keyed.sort_by_key(|&(key, _)| key);

        let places: Vec<usize> = keyed.into_iter().map(|(_, place)| place).collect();
        for column in &mut coords {
            let mut sorted = reserve(count)?;
            sorted.extend(places.iter().map(|&place| column[place]));
            *column = sorted;
        }
        Ok(Self { axes: axes.into(), coords, places })
    }
}

fn reserve<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| Error::TooLarge)?;
    Ok(items)
}

/// The position that `index` means on an axis of `length`.
#[inline]
pub(crate) fn position(index: i64, axis: usize, length: u64) -> Result<u64> {
    let position = if index < 0 { length.wrapping_add_signed(index) } else { index as u64 };
    if position < length {
        Ok(position)
    } else {
        Err(Error::OutOfBounds { axis, index: index.into(), length })
    }
}
