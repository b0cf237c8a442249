//! `cargo xtask test`

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::python::Venv;
use crate::shell::{Run, cargo, target};

pub(crate) fn everything() -> Result<()> {
    cargo_test().run()?;
    let venv = Venv::for_tests()?;
    pytest(&venv, &build_wheel(&venv)?)
}

pub(crate) fn wheel(wheel: &str) -> Result<()> {
    pytest(&Venv::for_tests()?, &std::path::absolute(wheel)?)
}

/// Every Rust test and doctest. The snapshots use the same flags, and so the same build.
pub(crate) fn cargo_test() -> Command {
    let mut test = cargo(&["test", "--workspace", "--all-features", "--no-fail-fast"]);
    test.env("INSTA_UPDATE", "no");
    test
}

/// Builds the Python package as the only file of `target/dist`.
fn build_wheel(venv: &Venv) -> Result<PathBuf> {
    eprintln!("Building the Python package. The first build of its native module takes some minutes.");
    let folder = target().join("dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    venv.python()?
        .args(["-m", "pip", "wheel", "--quiet", "--no-deps", ".", "--wheel-dir"])
        .arg(&folder)
        .run()?;
    Ok(fs::read_dir(&folder)?.next().context("pip built no wheel")??.path())
}

fn pytest(venv: &Venv, wheel: &Path) -> Result<()> {
    // pip would keep an older build that has the same version.
    venv.module(&["pip", "uninstall", "--quiet", "--yes", "zshard"])?;
    venv.install([&*format!("{}[test]", wheel.display())])?;
    venv.module(&["pytest", "python/tests"])
}
