//! `cargo xtask zarrperf`

use anyhow::Result;

use crate::bench;

pub(crate) fn run(args: &[&str]) -> Result<()> {
    let on_dask = args.iter().any(|arg| matches!(arg.split('=').next(), Some("--workers" | "--scheduler")));
    if on_dask { bench::script("zarrperf_dask.py", args) } else { bench::program(&["--", "zarrperf"], args) }
}
