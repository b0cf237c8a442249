//! `cargo xtask semver`: the crates against those of the release.
//!
//! The tool does not follow re-exports into other crates, and `zshard` is nothing else. So for that one, each line
//! of the release's snapshot of its interface must still be in today's.

use anyhow::{Result, ensure};

use crate::shell::{Run, cargo, command, root, target};

const RELEASE: &str = "36844e2";
const TOOL: &str = "cargo-semver-checks@0.51.0";
const SNAPSHOT: &str = "xtask/tests/it/snapshots/it__interface__zshard.snap";
const CHECKED: [&str; 6] =
    ["zshard-ndslice", "zshard-morton", "shard-index", "zarr-codecs", "zarr-meta", "zarr-store"];

pub(crate) fn run() -> Result<()> {
    facade()?;
    let folder = target().join("semver");
    // Optimising it would take far longer than it ever runs.
    cargo(&["install", "--quiet", "--locked", "--debug", TOOL, "--root"])
        .arg(&folder)
        .args(["--config", "profile.dev.package.'*'.opt-level=0"])
        .env("CARGO_TARGET_DIR", folder.join("build"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .run()?;
    command(folder.join("bin/cargo-semver-checks"))
        .args(["semver-checks", "--all-features", "--release-type=minor", "--baseline-rev", RELEASE])
        .args(CHECKED.map(|name| format!("--package={name}")))
        .run()
}

fn facade() -> Result<()> {
    let released = command("git").args(["show", &format!("{RELEASE}:{SNAPSHOT}")]).read()?;
    let today = std::fs::read_to_string(root().join(SNAPSHOT))?;
    // Items are sorted, so the lines keep their order. Paths of re-exports are private, and may change.
    let mut rest = today.lines();
    let mut is_open = false;
    for line in released.lines().skip(4).filter(|line| !line.starts_with("pub use")) {
        // What had no public fields or items in it, or is marked as open, may have more now.
        let may_grow = is_open || line.starts_with("pub struct") || line.starts_with("pub mod");
        let start = line.trim_end_matches([' ', '}', ',', ';']);
        let is_same = |kept: &str| {
            kept == line
                || may_grow
                    && kept.strip_prefix(start).is_some_and(|more| !more.starts_with(char::is_alphanumeric))
        };
        ensure!(rest.any(is_same), "the released interface of zshard has lost `{}`", line.trim());
        is_open = line.trim() == "#[non_exhaustive]" && line.starts_with(' ');
    }
    Ok(())
}
