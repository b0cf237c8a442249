//! Clocks.

use std::time::{Duration, Instant};

use anyhow::Result;

const BUDGET: Duration = Duration::from_millis(700);
const FEWEST_RUNS: usize = 5;

/// What `work` returns, and the seconds that it took.
pub fn timed<R>(work: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
    let start = Instant::now();
    let result = std::hint::black_box(work()?);
    Ok((result, start.elapsed().as_secs_f64()))
}

/// The median of the seconds that `run` returns. It times itself, so as to leave out its set-up and checks.
pub fn median(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < FEWEST_RUNS || start.elapsed() < BUDGET {
        times.push(run()?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

pub fn show(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}
