//! Runs the tests, benchmarks and snapshots.

fn main() {}
