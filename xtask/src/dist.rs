//! `cargo xtask dist`: the Python package for Linux, in `dist/`.

use anyhow::Result;

use crate::cross::{AARCH64, ZIG};
use crate::notices;
use crate::python::Venv;
use crate::shell::Run;

/// Linking with Zig gives wheels for an older C library than this machine's.
const BUILD: [&str; 7] =
    ["build", "--release", "--strip", "--zig", "--compatibility=manylinux_2_28", "--out", "dist"];

pub(crate) fn run() -> Result<()> {
    let venv = Venv::for_tests()?;
    venv.install([ZIG, "maturin"])?;
    notices::write()?;
    venv.program("maturin")?.args(["sdist", "--out", "dist"]).run()?;
    // With Zig's own compiler, which is Clang, libzstd decodes up to a fifth slower.
    venv.program("maturin")?
        .args(BUILD)
        .args(["--target", "x86_64-unknown-linux-gnu"])
        .env("CC_x86_64_unknown_linux_gnu", "gcc")
        .run()?;
    venv.program("maturin")?
        .args(BUILD)
        .args(["--target", AARCH64, "-Zbuild-std"])
        .env("RUSTC_BOOTSTRAP", "1")
        .run()
}
