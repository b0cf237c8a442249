//! `cargo xtask bench`: zshard beside the zarrs crate, and the Morton order.

mod engine;
mod order;
mod workload;
mod zarrs;

use anyhow::{Result, ensure};

use crate::setup::Setup;
use crate::timing::show;
use engine::Zshard;
use workload::Workload;

#[derive(clap::Args)]
pub struct Args {
    /// Run only the rows whose name contains this.
    #[arg(default_value = "", hide_default_value = true)]
    name: String,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: &Args) -> Result<()> {
    let workloads: Vec<_> =
        workload::all(&args.setup).into_iter().filter(|it| it.name.contains(&args.name)).collect();
    let grids: Vec<_> =
        order::GRIDS.into_iter().filter(|grid| order::name(grid).contains(&args.name)).collect();
    ensure!(!workloads.is_empty() || !grids.is_empty(), "no row has {:?} in its name", args.name);
    if !workloads.is_empty() {
        println!("{:22}{:>13}{:>13}{:>10}  zarrs at its best with", "median", "zshard", "zarrs", "speed-up");
        workloads.iter().try_for_each(|workload| compare(workload, &args.setup))?;
        println!();
    }
    order::print(&grids)
}

fn compare(workload: &Workload, setup: &Setup) -> Result<()> {
    let values = workload.layout.values();
    let ours =
        workload.measure(setup, &values, &|layout, folder| Ok(Box::new(Zshard::create(layout, folder)?)))?;
    let mut best = (f64::INFINITY, "");
    for &tuning in zarrs::Tuning::for_kind(workload.kind) {
        let seconds = workload.measure(setup, &values, &|layout, folder| tuning.create(layout, folder))?;
        if seconds < best.0 {
            best = (seconds, tuning.name());
        }
    }
    let (theirs, tuning) = best;
    println!("{:22}{:>13}{:>13}{:9.2}x  {tuning}", workload.name, show(ours), show(theirs), theirs / ours);
    Ok(())
}
