//! Benchmarks of zshard. `cargo xtask` builds and runs them.

mod data;
mod scaling;
mod setup;
#[cfg(feature = "zarrs")]
mod table;
mod timing;
mod zarrperf;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Time zshard beside the zarrs crate, checking every result.
    #[cfg(feature = "zarrs")]
    #[command(override_usage = "cargo xtask bench [OPTIONS] [NAME]")]
    Table(table::Args),
    /// Check that time and memory follow the work.
    #[command(override_usage = "cargo xtask bench scaling [OPTIONS] [NAME]")]
    Scaling(scaling::Args),
    /// Write, read and check the arrays of Chapel's ZarrPerf.
    #[command(override_usage = "cargo xtask zarrperf [OPTIONS]")]
    Zarrperf(zarrperf::Args),
    /// One transfer in a process of its own, for `scaling`.
    #[command(hide = true)]
    PeakMemory(scaling::memory::Args),
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        #[cfg(feature = "zarrs")]
        Command::Table(args) => table::run(&args),
        Command::Scaling(args) => scaling::run(&args),
        Command::Zarrperf(args) => zarrperf::run(&args),
        Command::PeakMemory(args) => scaling::memory::transfer(&args),
    }
}
