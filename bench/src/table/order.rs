//! The Morton order itself.

use anyhow::{Result, ensure};

use crate::timing::{median, show, timed};

pub const GRIDS: [&[usize]; 8] =
    [&[8; 3], &[16; 3], &[32; 3], &[33; 3], &[16; 4], &[1, 1, 32, 32, 32], &[100, 100], &[5, 7, 11]];

/// A cached look-up is too short for one reading of the clock.
const CACHED_CALLS: u32 = 100;

pub fn name(grid: &[usize]) -> String {
    format!("morton-{}", grid.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
}

pub fn print(grids: &[&[usize]]) -> Result<()> {
    if !grids.is_empty() {
        println!(
            "{:22}{:>13}{:>11}{:>13}{:>24}",
            "median", "cold", "ns a cell", "cached", "cold, with coordinates"
        );
    }
    for &grid in grids {
        let table = morton::table(grid)?;
        let slot =
            |cell: morton::Coords| cell.iter().zip(grid).fold(0, |slot, (at, length)| slot * length + at);
        let walked = table.grid().iter().map(|cell| slot(cell) as u32);
        ensure!(walked.eq(table.slots().iter().copied()), "the table of {grid:?} differs from its iterator");

        let cold_table = cold(|| morton::table(grid))?;
        let coordinates = cold(|| morton::table(grid)?.coordinates())?;
        let look_up = || Ok((0..CACHED_CALLS).try_for_each(|_| morton::table(grid).map(drop))?);
        let cached = median(|| Ok(timed(look_up)?.1))? / f64::from(CACHED_CALLS);
        let each = cold_table * 1e9 / table.slots().len() as f64;
        println!(
            "{:22}{:>13}{each:11.2}{:>13}{:>24}",
            name(grid),
            show(cold_table),
            show(cached),
            show(coordinates)
        );
    }
    Ok(())
}

fn cold<R>(build: impl Fn() -> morton::Result<R>) -> Result<f64> {
    median(|| {
        morton::clear_cache();
        Ok(timed(|| Ok(build()?))?.1)
    })
}
