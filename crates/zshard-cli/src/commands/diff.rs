//! `zshard diff`: wording each difference.

use std::path::Path;

use zshard::Json;
use zshard::inspect::{Difference, Mismatch};

use super::{Outcome, Report};
use crate::args::Common;
use crate::progress::Progress;
use crate::text;

pub(super) fn run(common: &Common, a: &Path, b: &Path) -> Outcome {
    let progress = Progress::counting("comparing");
    let differences = common.inspect(a)?.monitored(progress.monitor()).diff(&common.inspect(b)?)?;
    let (mut lines, mut entries) = (Vec::new(), Vec::new());
    for difference in &differences {
        entries.push(match difference {
            Difference::Metadata { path, field, values, .. } => metadata(path, field, values, &mut lines),
            Difference::Values { path, count, first, .. } => values(path, *count, first, &mut lines),
            _ => continue,
        });
    }
    let is_good = differences.is_empty();
    lines.extend(is_good.then(|| "equal".to_owned()));
    Ok(Report {
        lines,
        json: Json::object([("equal", is_good.into()), ("differences", Json::array(entries))]),
        is_good,
    })
}

fn metadata(path: &str, field: &str, values: &[Option<Json>; 2], lines: &mut Vec<String>) -> Json {
    let [a, b] =
        values.each_ref().map(|value| value.as_ref().map_or_else(|| "(absent)".to_owned(), text::value));
    lines.push(format!("{}: {field}: {a} != {b}", text::node(path)));
    let sides = ["a", "b"].into_iter().zip(values).filter_map(|(side, value)| Some((side, value.clone()?)));
    Json::object([("path", path.into()), ("field", field.into())].into_iter().chain(sides))
}

fn values(path: &str, count: u64, first: &[Mismatch], lines: &mut Vec<String>) -> Json {
    lines.push(format!("{}: {}", text::node(path), text::count(count, "different element")));
    let mut entries = Vec::new();
    for Mismatch { index, values: [a, b], .. } in first {
        lines.push(format!("  [{}]: {} != {}", text::join(index, ", "), text::value(a), text::value(b)));
        entries.push(Json::object([("index", index.clone().into()), ("a", a.clone()), ("b", b.clone())]));
    }
    lines.extend((count > first.len() as u64).then(|| "  ...".to_owned()));
    Json::object([
        ("path", path.into()),
        ("field", "values".into()),
        ("count", count.into()),
        ("first", Json::array(entries)),
    ])
}
