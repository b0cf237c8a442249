//! The whole order of a grid, built from copies of its own blocks.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

// Unlike `OnceLock`, this never waits for another thread, which a forked child would do for ever.
use once_cell::race::OnceBox;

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
        let mut builder = Builder { grid: &grid, slots: Vec::new(), built: BTreeMap::new() };
        builder.slots.try_reserve_exact(grid.len()).map_err(|_| Error::OutOfMemory(grid.len()))?;
        if !grid.is_empty() {
            builder.push(Block { bits: grid.bits().len(), cut: builder.ragged_axes() }, 0);
        }
        let slots = builder.slots;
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
        let mut coords = Vec::new();
        let len = self.slots.len().saturating_mul(self.grid.shape().len());
        coords.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(self.slots.len()))?;
        for cell in &self.grid {
            coords.extend(cell.iter().copied());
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

/// The cells whose codes agree above the lowest `bits` bits. Equal blocks have the same shape, so their slots
/// differ by a constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    bits: usize,
    /// The masks of the axes on which the edge of the grid cuts the block short.
    cut: u64,
}

/// A grid has few distinct blocks, so nearly all of its table is written by vectorised copies.
struct Builder<'a> {
    grid: &'a Grid,
    slots: Vec<u32>,
    built: BTreeMap<Block, Range<usize>>,
}

impl Builder<'_> {
    /// The masks of the axes whose length is not a power of two.
    fn ragged_axes(&self) -> u64 {
        let masks = (0..self.grid.bits().len()).map(|place| self.grid.axis_mask(place));
        masks.filter(|mask| mask & !self.grid.corner() != 0).fold(0, |all, mask| all | mask)
    }

    /// Appends the block whose first cell is the slot `first`.
    fn push(&mut self, block: Block, first: u32) {
        let start = self.slots.len();
        if block.bits == 0 {
            self.slots.push(first);
        } else if let Some(twin) = self.built.get(&block) {
            let shift = first.wrapping_sub(self.slots[twin.start]);
            self.slots.extend_from_within(twin.clone());
            self.slots[start..].iter_mut().for_each(|slot| *slot = slot.wrapping_add(shift));
        } else {
            self.push_halves(block, first);
            self.built.insert(block, start..self.slots.len());
        }
    }

    /// Splits a block on its highest bit.
    fn push_halves(&mut self, Block { bits, cut }: Block, first: u32) {
        let place = bits - 1;
        let (mask, corner) = (self.grid.axis_mask(place), self.grid.corner());
        let whole = Block { bits: place, cut: cut & !mask };
        let edge_is_inside = mask & !corner & ((1 << place) - 1) != 0;
        let last = if edge_is_inside { Block { bits: place, cut } } else { whole };
        if cut & mask != 0 && corner >> place & 1 == 0 {
            return self.push(last, first);
        }
        let bit = self.grid.bits()[place];
        let stride: usize = self.grid.shape()[bit.axis + 1..].iter().product();
        self.push(whole, first);
        self.push(last, first + (stride * bit.weight) as u32);
    }
}
