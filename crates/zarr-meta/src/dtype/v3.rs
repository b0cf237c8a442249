//! The `data_type` of Zarr v3, with the registered extensions and zarr-python's own.

use zarr_codecs::{DataType, Field, NarrowType, TimeUnit};

use super::{SIMPLE, checked, record, unknown};
use crate::error::{Result, invalid, unsupported};
use crate::json::{Attributes, Fields, Json, brief, object};

pub(crate) fn read(json: &Json) -> Result<DataType> {
    let (name, configuration) = json.named()?;
    let length = || configuration.need("length_bytes", Json::integer::<usize>);
    checked(match name {
        "string" | "variable_length_utf8" => DataType::String,
        "bytes" | "variable_length_bytes" => DataType::Bytes,
        "complex_float32" => DataType::Complex64,
        "complex_float64" => DataType::Complex128,
        "null_terminated_bytes" => DataType::FixedBytes(length()?),
        "raw_bytes" => DataType::Raw(length()?),
        "fixed_length_utf32" if length()? % 4 == 0 => DataType::FixedUnicode(length()? / 4),
        "fixed_length_utf32" => {
            return Err(invalid!("length_bytes of fixed_length_utf32 is not a multiple of 4"));
        }
        "numpy.datetime64" => {
            time_step(configuration).map(|(unit, scale)| DataType::DateTime { unit, scale })?
        }
        "numpy.timedelta64" => {
            time_step(configuration).map(|(unit, scale)| DataType::TimeDelta { unit, scale })?
        }
        "struct" | "structured" => record(configuration.need("fields", |fields| fields.list(field))?)?,
        _ => plain(name).ok_or_else(|| unknown(&name.into()))?,
    })
}

fn plain(name: &str) -> Option<DataType> {
    let bits = name.strip_prefix('r').and_then(|bits| bits.parse::<usize>().ok());
    let raw = bits.filter(|bits| bits % 8 == 0).map(|bits| DataType::Raw(bits / 8));
    raw.or_else(|| NarrowType::from_name(name).map(DataType::Narrow)).or_else(|| {
        SIMPLE.iter().find(|(_, known, _)| *known == name).map(|(data_type, ..)| data_type.clone())
    })
}

fn time_step(configuration: Fields<'_>) -> Result<(TimeUnit, u32)> {
    let unit = |json: &Json| TimeUnit::from_name(json.text()?).ok_or_else(|| json.expected("a unit of time"));
    match configuration.or("scale_factor", 1, Json::integer)? {
        0 => Err(invalid!("scale_factor is 0")),
        scale => Ok((configuration.need("unit", unit)?, scale)),
    }
}

fn field(json: &Json) -> Result<Field> {
    if let Some([name, data_type]) = json.as_array() {
        return Ok(Field::new(name.text()?, read(data_type)?));
    }
    let members = json.fields()?;
    Ok(Field::new(members.need("name", Json::text)?, members.need("data_type", read)?))
}

pub(crate) fn write(data_type: &DataType) -> Result<Json> {
    let sized = || object! {"length_bytes": data_type.size()};
    let timed = |unit: &TimeUnit, scale: &u32| object! {"unit": unit.name(), "scale_factor": *scale};
    let (name, configuration) = match data_type {
        DataType::FixedBytes(_) => ("null_terminated_bytes", sized()),
        DataType::FixedUnicode(_) => ("fixed_length_utf32", sized()),
        // zarr-python does not read the specification's "r16".
        DataType::Raw(_) => ("raw_bytes", sized()),
        DataType::DateTime { unit, scale } => ("numpy.datetime64", timed(unit, scale)),
        DataType::TimeDelta { unit, scale } => ("numpy.timedelta64", timed(unit, scale)),
        DataType::Record(fields) => {
            ("struct", object! {"fields": fields.iter().map(write_field).collect::<Result<Vec<_>>>()?})
        }
        _ => return Ok(data_type.to_string().into()),
    };
    Ok(object! {"name": name, "configuration": configuration}.into())
}

fn write_field(field: &Field) -> Result<Attributes> {
    if !field.shape().is_empty() {
        return Err(unsupported!(
            "the field {} is an array, which only Zarr v2 allows",
            brief(&field.name().into())
        ));
    }
    Ok(object! {"name": field.name(), "data_type": write(field.data_type())?})
}
