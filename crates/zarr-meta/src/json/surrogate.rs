//! Escapes of half a surrogate pair, which Python writes for the bytes of an undecodable file name.
//!
//! A `str` cannot hold one, so it is kept as two characters: a noncharacter, which Unicode sets aside for a
//! program's own use, and a private one. Together they take as many bytes as the escape, so positions in
//! errors stay true.

use std::borrow::Cow;

use crate::error::{Error, Result};

const MARK: char = '\u{fdd0}';
/// From a surrogate to the private character that stands for it.
const SHIFT: u32 = 0xe000 - 0xd800;
const ESCAPE_LEN: usize = r"\ud800".len();

/// JSON text in which each lone surrogate has been replaced.
pub(super) fn hide(text: &str) -> Result<Cow<'_, str>> {
    let unit = |at: usize| u32::from_str_radix(text.get(at..at + ESCAPE_LEN)?.strip_prefix(r"\u")?, 16).ok();
    let mut out = String::new();
    let mut escape_end = 0;
    for (at, _) in text.match_indices('\\') {
        if at < escape_end {
            continue;
        }
        escape_end = at + 2;
        match unit(at) {
            Some(0xd800..0xdc00) if matches!(unit(at + ESCAPE_LEN), Some(0xdc00..0xe000)) => {
                escape_end = at + 2 * ESCAPE_LEN;
            }
            Some(lone @ 0xd800..0xe000) => {
                out.try_reserve_exact(text.len() - out.len()).map_err(|_| Error::OutOfMemory)?;
                out.push_str(&text[out.len()..at]);
                out.push(MARK);
                out.extend(char::from_u32(lone + SHIFT));
            }
            _ => {}
        }
    }
    if out.is_empty() {
        return Ok(text.into());
    }
    out.push_str(&text[out.len()..]);
    Ok(out.into())
}

/// The surrogate that `first` and the next character stand for, if they do.
pub(super) fn reveal(first: char, rest: &str) -> Option<u32> {
    let second = rest.chars().next().filter(|_| first == MARK)?;
    u32::from(second).checked_sub(SHIFT).filter(|unit| (0xd800..0xe000).contains(unit))
}
