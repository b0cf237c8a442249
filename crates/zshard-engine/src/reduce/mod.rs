//! Reductions: chunks are used up as they are decoded, so there is no output array.
//!
//! `scan` is the consumer on the fetch stage, and statistics are one [`Fold`] over it.

mod numbers;
mod scan;

mod histogram;
mod tally;

mod stats;

pub use histogram::{Bins, Histogram};
pub use numbers::Real;
pub use scan::{Fold, scan};
pub use stats::Stats;
pub(crate) use stats::stats;
