//! The whole order of a grid, and its inverse.

use std::fmt;

// Unlike `OnceLock`, this never waits for another thread, which a forked child would do for ever.
use once_cell::race::OnceBox;

use crate::order::order;
use crate::{Error, Grid, Result};

/// The Morton order of a grid. A cell's *slot* is its number in C order, and its *rank* is its place in
/// Morton order.
pub struct Table {
    grid: Grid,
    slots: Vec<u32>,
    ranks: OnceBox<Vec<u32>>,
}

impl Table {
    /// Builds a table of your own. [`table`](crate::table()) gives a shared one.
    ///
    /// Fails for a grid of 2³² cells or more.
    pub fn new(shape: &[usize]) -> Result<Self> {
        let grid = Grid::new(shape)?;
        if u32::try_from(grid.len()).is_err() {
            return Err(Error::TooLarge(shape.to_vec()));
        }
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        let slots = order(&grid, |bit| (stride(bit.axis) * bit.weight) as u32)?;
        Ok(Self { grid, slots, ranks: OnceBox::new() })
    }

    /// The grid that this table orders.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// The slot of each cell, in Morton order.
    #[inline]
    pub fn slots(&self) -> &[u32] {
        &self.slots
    }

    /// The rank of each cell, in C order: the inverse of [`slots`](Self::slots), built on first use.
    #[inline]
    pub fn ranks(&self) -> &[u32] {
        self.ranks.get_or_init(|| {
            let mut ranks = vec![0; self.slots.len()];
            for (rank, &slot) in self.slots.iter().enumerate() {
                ranks[slot as usize] = rank as u32;
            }
            Box::new(ranks)
        })
    }

    /// The coordinates of every cell in Morton order, one cell after another.
    pub fn coordinates(&self) -> Result<Vec<usize>> {
        // Each cell is first one word with a field for each axis, which unpacks without a division.
        let (mut fields, mut used) = (Vec::new(), 0);
        for mask in self.grid.masks() {
            fields.push((used, (1 << mask.count_ones()) - 1));
            used += mask.count_ones();
        }
        let words = order(&self.grid, |bit| (bit.weight as u64) << fields[bit.axis].0)?;
        let mut coords = Vec::new();
        let len = words.len().saturating_mul(fields.len());
        coords.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(words.len()))?;
        coords.resize(len, 0);
        for (axis, &(shift, mask)) in fields.iter().enumerate() {
            for (cell, word) in coords.chunks_exact_mut(fields.len()).zip(&words) {
                cell[axis] = (word >> shift & mask) as usize;
            }
        }
        Ok(coords)
    }

    /// The memory that the table holds once its ranks are built too.
    pub(crate) fn bytes(&self) -> usize {
        2 * size_of_val(self.slots()) + 3 * size_of_val(self.grid.shape())
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("shape", &self.grid.shape()).finish_non_exhaustive()
    }
}
