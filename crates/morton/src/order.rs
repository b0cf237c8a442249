//! Lists a grid's cells in Morton order, by copying its own blocks.
//!
//! A grid has few distinct blocks, however ragged it is, so nearly all of the list is written by vectorised
//! copies and no code outside the grid is ever visited.

use std::collections::BTreeMap;
use std::ops::{Add, Range, Sub};

use crate::grid::Bit;
use crate::{Error, Grid, Result};

/// A number for each cell, in Morton order: the sum of `step` over the bits that are set in the cell's code.
pub(crate) fn order<T>(grid: &Grid, step: impl Fn(&Bit) -> T) -> Result<Vec<T>>
where
    T: Copy + Default + Add<Output = T> + Sub<Output = T>,
{
    let steps = grid.bits().iter().map(step).collect();
    let mut builder = Builder { grid, steps, cells: Vec::new(), built: BTreeMap::new() };
    builder.cells.try_reserve_exact(grid.len()).map_err(|_| Error::OutOfMemory(grid.len()))?;
    if !grid.is_empty() {
        let ragged = grid.masks().iter().filter(|&mask| mask & !grid.corner() != 0);
        builder.push(Block { bits: grid.bits().len(), cut: ragged.sum() }, T::default());
    }
    Ok(builder.cells)
}

/// The cells whose codes agree above the lowest `bits` bits. Equal blocks have the same shape, so their
/// numbers differ by a constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    bits: usize,
    /// The masks of the axes on which the edge of the grid cuts the block short.
    cut: u64,
}

struct Builder<'a, T> {
    grid: &'a Grid,
    steps: Vec<T>,
    cells: Vec<T>,
    /// Where in `cells` each distinct block first appears.
    built: BTreeMap<Block, Range<usize>>,
}

impl<T: Copy + Add<Output = T> + Sub<Output = T>> Builder<'_, T> {
    /// Appends the block whose first cell has the number `first`.
    fn push(&mut self, block: Block, first: T) {
        let start = self.cells.len();
        if block.bits == 0 {
            self.cells.push(first);
        } else if let Some(twin) = self.built.get(&block) {
            let origin = self.cells[twin.start];
            self.cells.extend_from_within(twin.clone());
            self.cells[start..].iter_mut().for_each(|cell| *cell = *cell - origin + first);
        } else {
            self.push_halves(block, first);
            self.built.insert(block, start..self.cells.len());
        }
    }

    /// Splits a block on its highest bit. The upper half may lie wholly outside the grid.
    fn push_halves(&mut self, Block { bits, cut }: Block, first: T) {
        let place = bits - 1;
        let (mask, corner) = (self.grid.axis_mask(place), self.grid.corner());
        let whole = Block { bits: place, cut: cut & !mask };
        let edge_is_inside = mask & !corner & ((1 << place) - 1) != 0;
        let last = if edge_is_inside { Block { bits: place, cut } } else { whole };
        if cut & mask != 0 && corner >> place & 1 == 0 {
            return self.push(last, first);
        }
        self.push(whole, first);
        self.push(last, first + self.steps[place]);
    }
}
