//! `cargo xtask test`

use std::process::Command;

use anyhow::Result;

use crate::python::Venv;
use crate::shell::{Run, cargo};

pub(crate) fn everything() -> Result<()> {
    cargo_test().run()?;
    pytest(&Venv::for_tests()?, ".")
}

pub(crate) fn wheel(wheel: &str) -> Result<()> {
    let venv = Venv::for_tests()?;
    // pip would keep an older build that has the same version.
    venv.module(&["pip", "uninstall", "--quiet", "--yes", "zshard"])?;
    pytest(&venv, &std::path::absolute(wheel)?.to_string_lossy())
}

/// Every Rust test and doctest. The snapshots use the same flags, and so the same build.
pub(crate) fn cargo_test() -> Command {
    let mut test = cargo(&["test", "--workspace", "--all-features", "--no-fail-fast"]);
    test.env("INSTA_UPDATE", "no");
    test
}

fn pytest(venv: &Venv, package: &str) -> Result<()> {
    eprintln!("Installing the Python package. The first build of its native module takes some minutes.");
    venv.install([&*format!("{package}[test]")])?;
    venv.module(&["pytest", "python/tests"])
}
