use std::path::Path;

use zshard::Json;

use super::{Outcome, Report};
use crate::args::Common;
use crate::progress::Progress;
use crate::text;

pub(super) fn run(common: &Common, path: &Path) -> Outcome {
    let _progress = Progress::new("compacting");
    let freed = common.inspect(path)?.compact()?;
    let json = Json::object([("freed_bytes", freed.into())]);
    Ok(Report { lines: vec![format!("freed {}", text::bytes(freed))], json, is_good: true })
}
