//! `zshard diff`: wording each difference.

use std::path::PathBuf;
use std::slice;

use zshard::image::ome;
use zshard::inspect::{Difference, Inspector, Mismatch};
use zshard::{Json, Location};

use super::{Outcome, Report};
use crate::args::{Common, Reading};
use crate::failure::Failure;
use crate::import::Importer;
use crate::progress::Progress;
use crate::text;

pub(super) fn run(common: &Common, paths: [&PathBuf; 2], reading: &Reading, importer: Importer) -> Outcome {
    let progress = Progress::counting("comparing");
    let [a, b] = sides(common, paths, reading, importer)?;
    let differences = a.monitored(progress.monitor()).diff(&b)?;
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

/// An array in another format is compared with the finest level of an image, which is what it converts to.
fn sides(
    common: &Common,
    [a, b]: [&PathBuf; 2],
    reading: &Reading,
    importer: Importer,
) -> Result<[Inspector; 2], Failure> {
    let import = |path, other: &PathBuf| -> Result<_, Failure> {
        let imported = importer(&reading.request(common, slice::from_ref(path), other))?;
        Ok(imported.map(|imported| Inspector::of(imported.source)).transpose()?)
    };
    let beside = |foreign: &Inspector, path: &PathBuf| {
        let stored = common.inspect(path)?;
        let is_image = stored.nodes()?.first().is_some_and(|(_, root)| ome::is_image(root.attributes()));
        if is_image && foreign.nodes()?.len() == 1 {
            return Inspector::open(Location::from(path).join("0"), &common.options(path));
        }
        Ok(stored)
    };
    Ok(match (import(a, b)?, import(b, a)?) {
        (Some(a), Some(b)) => [a, b],
        (Some(a), None) => beside(&a, b).map(|b| [a, b])?,
        (None, Some(b)) => [beside(&b, a)?, b],
        (None, None) => {
            reading.require_none()?;
            [common.inspect(a)?, common.inspect(b)?]
        }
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
