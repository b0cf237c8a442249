//! `zshard shard`: the layout of one shard.

use std::ops::Range;
use std::path::Path;

use zshard::Json;
use zshard::inspect::ShardLayout;

use super::{Outcome, Report};
use crate::args::Common;
use crate::text;

pub(super) fn run(common: &Common, path: &Path, key: &str) -> Outcome {
    let layout = common.inspect(path)?.shard(key)?;
    let extent =
        |bytes: &Range<u64>| [("offset", bytes.start.into()), ("size", (bytes.end - bytes.start).into())];
    let chunks = layout.chunks.iter().map(|chunk| {
        Json::object([("coords", chunk.coords.clone().into())].into_iter().chain(extent(&chunk.bytes)))
    });
    let json = Json::object([
        ("key", layout.key.as_str().into()),
        ("size", layout.size.into()),
        ("slots", layout.slots.into()),
        ("morton_order", layout.is_morton.into()),
        ("index", Json::object(extent(&layout.index))),
        ("chunks", Json::array(chunks)),
        ("gaps", Json::array(layout.gaps.iter().map(|gap| Json::object(extent(gap))))),
    ]);
    Ok(Report { lines: describe(&layout), json, is_good: true })
}

fn describe(layout: &ShardLayout) -> Vec<String> {
    let chunks = layout
        .chunks
        .iter()
        .map(|chunk| (&chunk.bytes, format!("chunk [{}]", text::join(&chunk.coords, ", "))));
    let gaps = layout.gaps.iter().map(|gap| (gap, "gap".to_owned()));
    let mut rows: Vec<_> = chunks.chain(gaps).chain([(&layout.index, "index".to_owned())]).collect();
    rows.sort_by_key(|(bytes, _)| bytes.start);

    let width = layout.size.to_string().len().max("offset".len());
    let mut lines = vec![format!("{:>width$}  {:>width$}", "offset", "size")];
    lines.extend(
        rows.iter().map(|(bytes, what)| {
            format!("{:width$}  {:width$}  {what}", bytes.start, bytes.end - bytes.start)
        }),
    );
    lines.push(format!(
        "{}: {}, {} of {} stored, {}in Morton order, {} in {}",
        layout.key,
        text::bytes(layout.size),
        layout.chunks.len(),
        text::count(layout.slots, "chunk"),
        if layout.is_morton { "" } else { "not " },
        text::bytes(layout.gaps.iter().map(|gap| gap.end - gap.start).sum()),
        text::count(layout.gaps.len() as u64, "gap"),
    ));
    lines
}
