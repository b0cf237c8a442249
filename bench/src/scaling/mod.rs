//! `cargo xtask bench scaling`: cost must follow the work.

pub mod memory;
mod time;

use anyhow::{Result, ensure};

use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Args {
    /// Check only one statement.
    #[arg(value_parser = STATEMENTS.map(|statement| statement.0))]
    name: Option<String>,
    #[command(flatten)]
    setup: Setup,
}

type Measure = fn(&Setup, &mut Report) -> Result<()>;

/// "The same" allows a quarter more, which is the noise of times this short.
const STATEMENTS: [(&str, &str, Measure); 5] = [
    ("tenfold", "Ten times the work costs at most 11 times the time.", time::tenfold),
    ("one-chunk", "A warm read of one chunk costs the same (within 1.25x) in any shard.", time::one_chunk),
    ("open", "Opening and reading one chunk costs the same (within 1.25x) in any grid.", time::open),
    ("memory", "On two threads, peak memory is the caller's buffer and at most 64 MiB more.", memory::peaks),
    ("threads", "Two threads are at least 1.8 times as fast as one.", time::threads),
];

#[derive(Default)]
struct Report {
    misses: usize,
}

impl Report {
    fn row(&mut self, what: &str, figure: &str, holds: bool) {
        println!("  {what:44}{figure:>40}  {}", if holds { "holds" } else { "MISSES" });
        self.misses += usize::from(!holds);
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut report = Report::default();
    for (name, statement, measure) in STATEMENTS {
        if args.name.as_ref().is_none_or(|wanted| wanted == name) {
            println!("{name}: {statement}");
            measure(&args.setup, &mut report)?;
        }
    }
    ensure!(report.misses == 0, "{} of the figures miss their bound", report.misses);
    Ok(())
}
