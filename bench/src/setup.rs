//! The options that every benchmark takes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;
use zshard::Options;

/// A RAM disk, so that the figures are the engine's and not the disk's.
const SCRATCH: &str = if cfg!(target_os = "linux") { "/dev/shm" } else { "/tmp" };

#[derive(clap::Args)]
pub struct Setup {
    /// The size of the large arrays, as a fraction of their full number of elements.
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    pub scale: f64,
    /// Where to put the arrays. They are removed afterwards.
    #[arg(long, default_value = SCRATCH, value_name = "DIR")]
    scratch: PathBuf,
}

impl Setup {
    /// Shrinks or grows every axis alike, but to no less than `shortest`.
    pub fn scaled<const N: usize>(&self, shape: [u64; N], shortest: u64) -> [u64; N] {
        let factor = self.scale.powf(1.0 / N as f64);
        shape.map(|length| ((length as f64 * factor).round() as u64).max(shortest))
    }

    /// A new folder, removed when it is dropped.
    pub fn folder(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("zshard-bench-", &self.scratch)
            .context("choose another folder with --scratch")
    }
}

/// Writable, and without `fsync`, which would time the disk.
pub fn options() -> Options {
    Options::new().writable(true).sync(false)
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale| (1e-9..=100.0).contains(scale))
        .ok_or("expected a number from 1e-9 to 100")
}
