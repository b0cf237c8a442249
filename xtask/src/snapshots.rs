//! `cargo xtask snapshots`

use anyhow::Result;

use crate::shell::Run;
use crate::test::cargo_test;

/// Every snapshot test has this in its name.
const FILTER: [&str; 2] = ["--tests", "snapshot"];

pub(crate) fn check() -> Result<()> {
    cargo_test().args(FILTER).run()
}

pub(crate) fn accept() -> Result<()> {
    cargo_test().args(FILTER).env("INSTA_UPDATE", "always").run()
}
