//! Lists and points, sorted so that those of one cell lie together.
//!
//! Equal points keep their order, so that the last of them is copied last.

use crate::memory::{collect, reserve};
use crate::{Cuts, Error, PerAxis, Result};

#[derive(Debug)]
pub(crate) struct Points {
    pub(crate) axes: PerAxis<usize>,
    /// For each of `axes`, the coordinates in sorted order.
    pub(crate) coords: Vec<Vec<u64>>,
    /// Where each sorted point lies along the result's axis.
    pub(crate) ordinals: Vec<usize>,
}

impl Points {
    /// Sorts by cell of each grid in turn.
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
        let mut keyed: Vec<Keyed> = collect((0..count).map(|ordinal| (0, ordinal)))?;
        let mut used = 0;
        for grid in grids.iter().rev() {
            for (&axis, column) in axes.iter().zip(&coords).rev() {
                let cuts = &grid[axis];
                let bits = u64::BITS - cuts.cell(shape[axis].saturating_sub(1)).leading_zeros();
                if bits == 0 {
                    continue;
                }
                if used + bits > u64::BITS {
                    sort(&mut keyed, used)?;
                    keyed.iter_mut().for_each(|(key, _)| *key = 0);
                    used = 0;
                }
                keyed.iter_mut().for_each(|(key, ordinal)| *key |= cuts.cell(column[*ordinal]) << used);
                used += bits;
            }
        }
        sort(&mut keyed, used)?;

        let ordinals = collect(keyed.into_iter().map(|(_, ordinal)| ordinal))?;
        for column in &mut coords {
            *column = collect(ordinals.iter().map(|&ordinal| column[ordinal]))?;
        }
        Ok(Self { axes: axes.into(), coords, ordinals })
    }
}

/// A sort key, and the ordinal of its point.
type Keyed = (u64, usize);

/// A stable sort by keys of `bits` bits. The standard one aborts if it cannot get its scratch memory, so it
/// takes only short lists; the rest are sorted a byte of the key at a time.
fn sort(keyed: &mut Vec<Keyed>, bits: u32) -> Result<()> {
    const SHORT: usize = 256;
    if keyed.len() <= SHORT {
        keyed.sort_by_key(|&(key, _)| key);
    }
    if keyed.is_sorted_by_key(|&(key, _)| key) {
        return Ok(());
    }
    let mut sorted = collect(keyed.iter().copied())?;
    for shift in (0..bits).step_by(8) {
        let digit = |key: u64| usize::from((key >> shift) as u8);
        let mut next = [0; 256];
        keyed.iter().for_each(|&(key, _)| next[digit(key)] += 1);
        if next.contains(&keyed.len()) {
            continue;
        }
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &point in keyed.iter() {
            let at = &mut next[digit(point.0)];
            sorted[*at] = point;
            *at += 1;
        }
        std::mem::swap(keyed, &mut sorted);
    }
    Ok(())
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
