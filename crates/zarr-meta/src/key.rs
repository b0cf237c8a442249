//! Chunk keys.

use std::fmt::Write;

use crate::error::{Result, unsupported};
use crate::json::{Json, brief, object};

/// How a cell of the grid is named: `c/1/2` with the prefix, `1.2` without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyEncoding {
    pub(crate) prefixed: bool,
    pub(crate) separator: char,
}

impl KeyEncoding {
    pub(crate) const V2: Self = Self { prefixed: false, separator: '.' };
    pub(crate) const V3: Self = Self { prefixed: true, separator: '/' };

    pub(crate) fn from_json(json: &Json) -> Result<Self> {
        let (name, configuration) = json.named()?;
        let default = match name {
            "default" => Self::V3,
            "v2" => Self::V2,
            _ => return Err(unsupported!("the encoding {} is not supported", brief(&name.into()))),
        };
        Ok(Self { separator: configuration.or("separator", default.separator, separator)?, ..default })
    }

    pub(crate) fn to_json(self) -> Json {
        let name = if self.prefixed { "default" } else { "v2" };
        object! {"name": name, "configuration": object! {"separator": self.separator.to_string()}}.into()
    }

    pub(crate) fn write(self, coords: &[u64], key: &mut String) {
        if self.prefixed {
            key.push('c');
        } else if coords.is_empty() {
            key.push('0');
        }
        for (axis, coord) in coords.iter().enumerate() {
            if self.prefixed || axis > 0 {
                key.push(self.separator);
            }
            // Writing to a String cannot fail.
            let _ = write!(key, "{coord}");
        }
    }

    pub(crate) fn parse(self, key: &str, rank: usize) -> Option<Vec<u64>> {
        let parts = key.split(self.separator).skip(usize::from(self.prefixed)).take(rank);
        let coords: Vec<u64> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        // Only the spelling that is written names a chunk: "01" and "1.bak" are stray files.
        let mut written = String::with_capacity(key.len());
        self.write(&coords, &mut written);
        (coords.len() == rank && written == key).then_some(coords)
    }
}

pub(crate) fn separator(json: &Json) -> Result<char> {
    match json.as_str() {
        Some(".") => Ok('.'),
        Some("/") => Ok('/'),
        _ => Err(json.expected("\".\" or \"/\"")),
    }
}
