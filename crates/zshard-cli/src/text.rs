//! Values as people read them.

use std::ops::Range;

use zshard::Json;

/// Longer values are cut short; `--json` has them whole.
const VALUE_CHARS: usize = 100;

/// `text` with nothing in it that a terminal would obey.
pub(crate) fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

pub(crate) fn bytes(count: u64) -> String {
    if count < 1024 {
        return format!("{count} B");
    }
    let power = count.ilog2() / 10;
    let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
    format!("{:.1} {unit}", count as f64 / (1u64 << (10 * power)) as f64)
}

/// A count and its noun.
pub(crate) fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A number to six significant digits.
pub(crate) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

pub(crate) fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub(crate) fn shape(shape: &[u64]) -> String {
    if shape.is_empty() { "scalar".to_owned() } else { join(shape, "x") }
}

pub(crate) fn region(region: &[Range<u64>]) -> String {
    format!("[{}]", join(region.iter().map(|side| format!("{}:{}", side.start, side.end)), ", "))
}

/// A node's path, with the root's made visible.
pub(crate) fn node(path: &str) -> String {
    format!("/{path}")
}

pub(crate) fn value(json: &Json) -> String {
    let text = json.to_string();
    text.char_indices()
        .nth(VALUE_CHARS)
        .map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}
