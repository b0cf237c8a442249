//! Where netCDF-C's v2 arrays (NCZarr) depart from the specification.
//!
//! Some of its spellings mean something else from other writers, so they count only with a sign of netCDF.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zarr_codecs::{Codec, DataType, Endian};

use super::{MASK, read_names};
use crate::Document;
use crate::error::{Result, invalid};
use crate::json::{Attributes, Json};

fn record_in(members: &Attributes) -> Option<&Json> {
    members.iter().find(|(key, _)| key.eq_ignore_ascii_case("_nczarr_array")).map(|(_, record)| record)
}

/// netCDF's own record of the array: in `.zarray` up to 4.9.2, and among the attributes since.
fn record(document: &Document) -> Option<&Json> {
    record_in(&document.fields).or_else(|| record_in(document.attributes()))
}

pub(super) fn dimension_names(document: &Document) -> Option<Vec<Option<String>>> {
    let record = record(document)?;
    let paths = read_names(record.get("dimrefs").or_else(|| record.get("dimension_references"))?).ok()?;
    // A scalar is stored with the shape [1], and later releases give that axis this name.
    if paths.is_empty() && document.fields.get("shape") == Some(&[1].into()) {
        return Some(vec![Some("_scalar_".to_owned())]);
    }
    Some(paths.iter().map(|path| path.as_deref()?.rsplit('/').next().map(str::to_owned)).collect())
}

/// Up to 4.9.0, `char` was called `U1` and stored in one byte.
pub(super) fn real_type(document: &Document, stated: DataType) -> DataType {
    let is_char = stated == DataType::FixedUnicode(1) && record_in(&document.fields).is_some();
    if is_char { DataType::FixedBytes(1) } else { stated }
}

/// Up to 4.9.2, a variable that was asked to be big-endian was stored in the order of the machine that wrote it.
pub(super) fn check_byte_order(document: &Document, data_type: &DataType, orders: &[Endian]) -> Result<()> {
    if orders == [Endian::Big] && data_type.has_byte_order() && record_in(&document.fields).is_some() {
        return Err(invalid!(
            "dtype: netCDF-C up to 4.9.2 wrote \">\" but did not swap the bytes; change it to \"<\" if a \
             little-endian machine wrote the array, or else remove the key \"_nczarr_array\""
        ));
    }
    Ok(())
}

/// The fill value of an array of bytes, if it is plain text where base64 belongs. Zarr.jl writes that too.
pub(super) fn text_fill(document: &Document, fill: &Json, data_type: &DataType) -> Option<Vec<u8>> {
    let room = match data_type {
        DataType::FixedBytes(len) => *len,
        DataType::Bytes => usize::MAX,
        _ => return None,
    };
    let is_restated = document.attributes().get(MASK).is_some_and(|mask| plain(mask) == plain(fill));
    let text = plain(fill).filter(|text| text.len() <= room)?;
    let is_text = match fill {
        // netCDF leaves the quotes off a digit, but zarr-python 2 wrote 0 for no bytes at all.
        Json::Number(_) => text != "0" || is_restated,
        // A word such as "none" is also base64.
        _ => {
            STANDARD.decode(&text).is_err()
                || !text.ends_with('=') && (is_restated || record(document).is_some())
        }
    };
    is_text.then(|| {
        let mut element = text.into_bytes();
        element.resize(if data_type.is_variable() { element.len() } else { room }, 0);
        element
    })
}

fn plain(json: &Json) -> Option<String> {
    json.as_str().map(str::to_owned).or_else(|| json.as_number().map(ToString::to_string))
}

/// Gives a meaning to a shuffle of size 0: netCDF shuffles by the element's size, and numcodecs not at all.
pub(super) fn size_shuffles(document: &Document, codecs: &mut [Codec], data_type: &DataType) -> Result<()> {
    let field = |key| document.fields.get(key).unwrap_or(&Json::Null);
    let stored = field("filters").as_array().unwrap_or_default().iter().chain([field("compressor")]);
    for (codec, stored) in codecs.iter_mut().zip(stored) {
        let Codec::Shuffle { element_size: size @ 0 } = codec else { continue };
        let is_quoted = stored.get("elementsize").and_then(Json::as_str).is_some();
        let is_sorted = stored.as_object().and_then(Attributes::first).is_some_and(|(key, _)| key != "id");
        // zarr-python 2 sorts keys. Version 3 always states the separator, and netCDF only if it is a slash.
        *size = match field("dimension_separator").as_str() {
            _ if is_quoted || record(document).is_some() => data_type.size(),
            _ if is_sorted || data_type.size() == 1 => 1,
            Some(".") => 1,
            None => data_type.size(),
            Some(_) => {
                return Err(invalid!(
                    "shuffle: elementsize is 0, so set it to {} if netCDF wrote the array, or else to 1",
                    data_type.size()
                ));
            }
        };
    }
    Ok(())
}
