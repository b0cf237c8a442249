//! NumPy's type strings and field lists.

use zarr_codecs::{DataType, Endian, Field, NarrowType, TimeUnit};

use super::{SIMPLE, checked, leaves, record, unknown};
use crate::error::{Result, invalid, unsupported};
use crate::json::Json;

/// Reads a NumPy type as Zarr v2 and `.npy` files spell it: `"<f4"`, `"float32"`, or a list of fields.
///
/// The byte orders come one for each field that is not a record, depth first; one in all for other types.
/// A type that states none is little-endian.
pub fn parse_dtype(json: &Json) -> Result<(DataType, Vec<Endian>)> {
    let mut orders = Vec::new();
    Ok((read(json, &mut orders)?, orders))
}

fn read(json: &Json, orders: &mut Vec<Endian>) -> Result<DataType> {
    match json {
        Json::String(text) => {
            orders.push(if text.starts_with('>') { Endian::Big } else { Endian::Little });
            checked(
                scalar(text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text))
                    .ok_or_else(|| unknown(json))?,
            )
        }
        Json::Array(items) => {
            record(items.iter().enumerate().map(|(i, item)| field(i, item, orders)).collect::<Result<_>>()?)
        }
        _ => Err(json.expected("a type such as \"<f4\", or a list of fields")),
    }
}

fn field(position: usize, json: &Json, orders: &mut Vec<Endian>) -> Result<Field> {
    let (name, data_type, shape) = match json.as_array() {
        Some([name, data_type]) => (name, data_type, Vec::new()),
        Some([name, data_type, shape]) => (name, data_type, shape.integers()?),
        _ => return Err(json.expected("a field: a name, a type and perhaps a shape")),
    };
    // Padding has no name, and NumPy gives it this one.
    let name = if name.text()?.is_empty() { format!("f{position}") } else { name.text()?.to_owned() };
    Ok(Field::new(name, read(data_type, orders)?).with_shape(shape))
}

fn scalar(text: &str) -> Option<DataType> {
    if let Some((data_type, ..)) = SIMPLE.iter().find(|(_, name, code)| text == *name || text == *code) {
        return Some(data_type.clone());
    }
    if let Some(narrow) = NarrowType::from_name(text) {
        return Some(DataType::Narrow(narrow));
    }
    if let Some(step) = text.strip_prefix("M8").or_else(|| text.strip_prefix("datetime64")) {
        return time_step(step).map(|(unit, scale)| DataType::DateTime { unit, scale });
    }
    if let Some(step) = text.strip_prefix("m8").or_else(|| text.strip_prefix("timedelta64")) {
        return time_step(step).map(|(unit, scale)| DataType::TimeDelta { unit, scale });
    }
    let (kind, len) = text.split_at_checked(1)?;
    match kind {
        "S" => len.parse().ok().map(DataType::FixedBytes),
        "U" => len.parse().ok().map(DataType::FixedUnicode),
        "V" => len.parse().ok().map(DataType::Raw),
        _ => None,
    }
}

/// Reads `[10ms]`, `[s]` or nothing.
fn time_step(text: &str) -> Option<(TimeUnit, u32)> {
    if text.is_empty() {
        return Some((TimeUnit::Generic, 1));
    }
    let step = text.strip_prefix('[')?.strip_suffix(']')?;
    let (scale, unit) = step.split_at(step.find(|c: char| !c.is_ascii_digit())?);
    let scale = if scale.is_empty() { 1 } else { scale.parse().ok().filter(|&scale| scale > 0)? };
    Some((TimeUnit::from_name(unit)?, scale))
}

/// Spells a type as NumPy and Zarr v2 do. Variable-length types are `"|O"`.
pub fn dtype_to_json(data_type: &DataType, order: Endian) -> Result<Json> {
    write(data_type, &mut std::iter::repeat_n(order, leaves(data_type).len()))
}

pub(crate) fn write(data_type: &DataType, orders: &mut dyn Iterator<Item = Endian>) -> Result<Json> {
    if let DataType::Record(fields) = data_type {
        let field = |field: &Field| {
            let mut parts = vec![field.name().into(), write(field.data_type(), orders)?];
            parts.extend((!field.shape().is_empty()).then(|| field.shape().to_vec().into()));
            Ok(Json::Array(parts))
        };
        return fields.iter().map(field).collect::<Result<_>>().map(Json::Array);
    }
    let order = match orders.next().ok_or_else(|| invalid!("there are fewer byte orders than fields"))? {
        _ if !data_type.has_byte_order() => '|',
        Endian::Little => '<',
        Endian::Big => '>',
    };
    let code = match data_type {
        // tensorstore's spellings, which have no byte order.
        DataType::Narrow(narrow) => return Ok(narrow.name().into()),
        DataType::BFloat16 if order == '<' => return Ok("bfloat16".into()),
        DataType::BFloat16 => return Err(unsupported!("Zarr v2 has no big-endian bfloat16")),
        DataType::String | DataType::Bytes => "O".to_owned(),
        DataType::DateTime { .. } => data_type.to_string().replace("datetime64", "M8"),
        DataType::TimeDelta { .. } => data_type.to_string().replace("timedelta64", "m8"),
        DataType::FixedBytes(_) | DataType::FixedUnicode(_) | DataType::Raw(_) => data_type.to_string(),
        _ => match SIMPLE.iter().find(|(known, ..)| known == data_type) {
            Some((_, _, code)) => (*code).to_owned(),
            None => return Err(unknown(&data_type.to_string().into())),
        },
    };
    Ok(format!("{order}{code}").into())
}
