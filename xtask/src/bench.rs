//! `cargo xtask bench`

use anyhow::Result;

use crate::python::Venv;
use crate::shell::{Run, cargo, root};

pub(crate) fn run(args: &[&str]) -> Result<()> {
    match args {
        ["--peers", args @ ..] => script("compare.py", args),
        [name, args @ ..] if root().join(format!("bench/peers/{name}.py")).exists() => {
            script(&format!("{name}.py"), args)
        }
        ["scaling", args @ ..] => program(&["--", "scaling"], args),
        args => program(&["--features", "zarrs", "--", "table"], args),
    }
}

/// Runs the package in `bench/`.
pub(crate) fn program(cargo_args: &[&str], args: &[&str]) -> Result<()> {
    cargo(&["run", "--release", "--manifest-path", "bench/Cargo.toml"]).args(cargo_args).args(args).run()
}

/// Runs a script in `bench/peers/`.
pub(crate) fn script(name: &str, args: &[&str]) -> Result<()> {
    Venv::with_peers()?.python()?.arg(format!("bench/peers/{name}")).args(args).run()
}
