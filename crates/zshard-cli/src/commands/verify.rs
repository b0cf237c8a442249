//! `zshard verify`: wording each damage.

use std::path::Path;

use zshard::Json;
use zshard::inspect::{Damage, Verification};

use super::{Outcome, Report};
use crate::args::Common;
use crate::progress::Progress;
use crate::text;

pub(super) fn run(common: &Common, path: &Path) -> Outcome {
    let progress = Progress::new("listing");
    let inspector = common.inspect(path)?.monitored(progress.monitor());
    let Verification { arrays, chunks, damage, without_checksum, .. } =
        inspector.verify_with(|total| progress.start("verifying", total))?;

    let mut lines: Vec<_> = damage.iter().flat_map(describe).collect();
    if !without_checksum.is_empty() {
        let paths = text::join(without_checksum.iter().map(|path| text::node(path)), ", ");
        lines.push(format!("no checksum in the codecs of {paths}: a changed value may pass unnoticed"));
    }
    let verdict = if damage.is_empty() {
        "no damage found".to_owned()
    } else {
        text::count(damage.len() as u64, "damaged key")
    };
    lines.push(format!(
        "{verdict}; decoded {} in {}",
        text::count(chunks, "chunk"),
        text::count(arrays, "array")
    ));
    let json = Json::object([
        ("ok", damage.is_empty().into()),
        ("arrays", arrays.into()),
        ("chunks", chunks.into()),
        ("damage", Json::array(damage.iter().map(to_json))),
        ("without_checksum", without_checksum.into()),
    ]);
    Ok(Report { lines, json, is_good: damage.is_empty() })
}

fn describe(damage: &Damage) -> Vec<String> {
    let lost = damage
        .chunks
        .map_or_else(|| "all of".to_owned(), |chunks| format!("{} in", text::count(chunks, "chunk")));
    let region = damage.region.as_ref().map(|region| format!("  affects {lost} {}", text::region(region)));
    [format!("{}: {}", damage.key, damage.cause)].into_iter().chain(region).collect()
}

fn to_json(damage: &Damage) -> Json {
    let region =
        damage.region.as_ref().map(|region| Json::array(region.iter().map(|side| [side.start, side.end])));
    Json::object([
        ("key", damage.key.as_str().into()),
        ("cause", damage.cause.as_str().into()),
        ("region", region.into()),
        ("chunks", damage.chunks.into()),
    ])
}
