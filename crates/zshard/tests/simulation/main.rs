//! Several writers over a store that drops, delays and repeats requests, checked against a model.
//!
//! The engine and the store's protocol are the real ones. Each writer is a coroutine that yields around every
//! request, so one thread runs them all and a seed decides everything. `ZSHARD_SEEDS` sets how many seeds are run,
//! and `ZSHARD_FIRST_SEED` where they begin.

mod model;
mod server;
mod store;
mod writers;

use server::Flaw;
use writers::simulate;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

#[test]
fn no_acknowledged_write_is_lost() {
    let (first, count) = (setting("ZSHARD_FIRST_SEED", 0), setting("ZSHARD_SEEDS", 500));
    let (mut requests, mut faults, mut acknowledged, mut failed) = (0, 0, 0, 0);
    for seed in first..first + count {
        let run = simulate(seed, None);
        assert!(run.violation.is_none(), "seed {seed}: {}\n{}", run.violation.unwrap(), run.trace.join("\n"));
        (requests, faults) = (requests + run.requests, faults + run.faults);
        (acknowledged, failed) = (acknowledged + run.acknowledged, failed + run.failed);
    }
    println!(
        "{count} seeds: {requests} requests, {faults} faults, {acknowledged} calls returned, {failed} did not"
    );
    // A protocol that only ever fails would lose nothing either.
    assert!(count < 100 || (acknowledged > 3 * failed && faults > count));
}

#[test]
fn a_seed_decides_everything() {
    for seed in 0..20 {
        assert_eq!(simulate(seed, None).trace, simulate(seed, None).trace);
    }
}

#[test]
fn taking_out_any_one_condition_loses_a_write() {
    for flaw in [Flaw::IgnoresReplace, Flaw::IgnoresCreate, Flaw::IgnoresDelete, Flaw::NoStamps, Flaw::NoPins]
    {
        let found = (0..20_000).find(|&seed| simulate(seed, Some(flaw)).violation.is_some());
        println!("{flaw:?}: seed {found:?}");
        assert!(found.is_some(), "{flaw:?} went unnoticed");
    }
}

/// Only one of the first 100,000 seeds deletes a new shard, and repeats that request, while its writer is in doubt.
#[test]
fn a_value_that_is_sent_again_needs_a_new_stamp() {
    assert!(simulate(91_139, Some(Flaw::NoRestamps)).violation.is_some());
    assert_eq!(simulate(91_139, None).violation, None);
}
