//! `zshard compact`: freeing dead bytes.

use std::path::Path;

use zshard::Json;
use zshard::inspect::Inspector;

use super::{Outcome, Report};
use crate::args::Common;
use crate::progress::Progress;
use crate::text;

pub(super) fn run(common: &Common, path: &Path) -> Outcome {
    let _progress = Progress::new("compacting");
    let freed = Inspector::open(path, &common.options(path).writable(true))?.compact()?;
    let json = Json::object([("freed_bytes", freed.into())]);
    Ok(Report { lines: vec![format!("freed {}", text::bytes(freed))], json, is_good: true })
}
