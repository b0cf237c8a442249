//! Element types, as NumPy and Zarr v2 spell them and as Zarr v3 does.

pub(crate) mod date;
mod numpy;
pub(crate) mod v3;

use std::collections::HashSet;

pub(crate) use numpy::write as write_numpy;
pub use numpy::{dtype_to_json, parse_dtype};
use zarr_codecs::{DataType, Endian, Field};

use crate::error::{Error, Result, invalid, unsupported};
use crate::json::{Json, brief};

/// The fill value is one element, so without a bound a few bytes of metadata could claim any amount of memory.
const MAX_ELEMENT_BYTES: usize = 64 << 20;

/// The types without parameters: the v3 name, and NumPy's kind and size.
static SIMPLE: [(DataType, &str, &str); 15] = [
    (DataType::Bool, "bool", "b1"),
    (DataType::Int8, "int8", "i1"),
    (DataType::Int16, "int16", "i2"),
    (DataType::Int32, "int32", "i4"),
    (DataType::Int64, "int64", "i8"),
    (DataType::UInt8, "uint8", "u1"),
    (DataType::UInt16, "uint16", "u2"),
    (DataType::UInt32, "uint32", "u4"),
    (DataType::UInt64, "uint64", "u8"),
    (DataType::Float16, "float16", "f2"),
    (DataType::BFloat16, "bfloat16", "bfloat16"),
    (DataType::Float32, "float32", "f4"),
    (DataType::Float64, "float64", "f8"),
    (DataType::Complex64, "complex64", "c8"),
    (DataType::Complex128, "complex128", "c16"),
];

fn unknown(json: &Json) -> Error {
    unsupported!("the data type {} is not supported", brief(json))
}

pub(crate) fn checked(data_type: DataType) -> Result<DataType> {
    match data_type.size() {
        0 => Err(invalid!("elements of {data_type} have no bytes")),
        size if size > MAX_ELEMENT_BYTES => Err(Error::Limit(format!(
            "an element is larger than the limit of {} MiB",
            MAX_ELEMENT_BYTES >> 20
        ))),
        _ => Ok(data_type),
    }
}

fn record(fields: Vec<Field>) -> Result<DataType> {
    let mut names = HashSet::new();
    for field in &fields {
        let name = || brief(&field.name().into());
        if field.data_type().is_variable() {
            return Err(unsupported!("the field {} has no fixed size", name()));
        }
        if !names.insert(field.name()) {
            return Err(invalid!("two fields are called {}", name()));
        }
    }
    checked(DataType::Record(fields.into()))
}

/// The parts of a type that are not records, depth first. Each has a byte order of its own in v2.
pub(crate) fn leaves(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::Record(fields) => fields.iter().flat_map(|field| leaves(field.data_type())).collect(),
        leaf => vec![leaf],
    }
}

/// Converts elements between native byte order and `orders`, which has one entry for each leaf.
pub(crate) fn swap_bytes(data_type: &DataType, orders: &[Endian], elements: &mut [u8]) {
    if orders.iter().all(|&order| order == Endian::NATIVE) || !data_type.has_byte_order() {
        return;
    }
    let word = match data_type {
        DataType::Record(fields) => {
            return elements
                .chunks_exact_mut(data_type.size())
                .for_each(|record| swap_fields(fields, orders, record));
        }
        DataType::Complex64 | DataType::FixedUnicode(_) => 4,
        DataType::Complex128 => 8,
        _ => data_type.size(),
    };
    elements.chunks_exact_mut(word).for_each(<[u8]>::reverse);
}

fn swap_fields(fields: &[Field], mut orders: &[Endian], mut record: &mut [u8]) {
    for field in fields {
        let (own_orders, own_bytes);
        (own_orders, orders) = orders.split_at(leaves(field.data_type()).len());
        (own_bytes, record) = record.split_at_mut(field.size());
        swap_bytes(field.data_type(), own_orders, own_bytes);
    }
}
