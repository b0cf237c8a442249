//! Element types.

use std::fmt;
use std::sync::Arc;

use crate::NarrowType;
use crate::real::{Float, Real};

/// The type of an array's elements. In memory they are always in native byte order.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataType {
    /// One byte: 0 or 1.
    Bool,
    /// `i8`.
    Int8,
    /// `i16`.
    Int16,
    /// `i32`.
    Int32,
    /// `i64`.
    Int64,
    /// `u8`.
    UInt8,
    /// `u16`.
    UInt16,
    /// `u32`.
    UInt32,
    /// `u64`.
    UInt64,
    /// IEEE 754 half precision.
    Float16,
    /// The upper half of an `f32`.
    BFloat16,
    /// `f32`.
    Float32,
    /// `f64`.
    Float64,
    /// Two `f32`: real, then imaginary.
    Complex64,
    /// Two `f64`: real, then imaginary.
    Complex128,
    /// NumPy's `datetime64`: an `i64` count of `scale` × `unit` since 1970; `i64::MIN` is "not a time".
    DateTime {
        /// The base unit.
        unit: TimeUnit,
        /// How many base units one step is.
        scale: u32,
    },
    /// NumPy's `timedelta64`: an `i64` count of `scale` × `unit`; `i64::MIN` is "not a time".
    TimeDelta {
        /// The base unit.
        unit: TimeUnit,
        /// How many base units one step is.
        scale: u32,
    },
    /// This many bytes, padded with zeros (NumPy's `S`).
    FixedBytes(usize),
    /// This many UTF-32 characters, padded with zeros (NumPy's `U`).
    FixedUnicode(usize),
    /// This many bytes with no meaning (NumPy's `V`, Zarr's `r*`).
    Raw(usize),
    /// Named fixed-size fields, packed without padding.
    Record(Arc<[Field]>),
    /// UTF-8 text of any length.
    String,
    /// Bytes of any length.
    Bytes,
    /// An integer of fewer than 8 bits or a float of up to 8, in one byte.
    Narrow(NarrowType),
}

impl DataType {
    /// The bytes of one element in memory, saturating. A variable-length element is an 8-byte handle.
    pub fn size(&self) -> usize {
        match self {
            Self::Bool | Self::Int8 | Self::UInt8 | Self::Narrow(_) => 1,
            Self::Int16 | Self::UInt16 | Self::Float16 | Self::BFloat16 => 2,
            Self::Int32 | Self::UInt32 | Self::Float32 => 4,
            Self::Int64 | Self::UInt64 | Self::Float64 | Self::Complex64 => 8,
            Self::DateTime { .. } | Self::TimeDelta { .. } | Self::String | Self::Bytes => 8,
            Self::Complex128 => 16,
            Self::FixedBytes(len) | Self::Raw(len) => *len,
            Self::FixedUnicode(chars) => chars.saturating_mul(4),
            Self::Record(fields) => fields.iter().map(Field::size).fold(0, usize::saturating_add),
        }
    }

    /// Whether elements vary in length, and so live in a heap.
    pub fn is_variable(&self) -> bool {
        matches!(self, Self::String | Self::Bytes)
    }

    /// Whether the stored bytes depend on a byte order.
    pub fn has_byte_order(&self) -> bool {
        match self {
            Self::Record(fields) => fields.iter().any(|field| field.data_type.has_byte_order()),
            _ => self.word_size() > 1,
        }
    }

    /// The width of the words that a change of byte order reverses. Records have one for each field.
    pub(crate) fn word_size(&self) -> usize {
        match self {
            Self::Complex64 | Self::FixedUnicode(_) => 4,
            Self::Complex128 => 8,
            Self::FixedBytes(_) | Self::Raw(_) | Self::Record(_) | Self::String | Self::Bytes => 1,
            _ => self.size(),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Int8 => "int8",
            Self::Int16 => "int16",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::UInt8 => "uint8",
            Self::UInt16 => "uint16",
            Self::UInt32 => "uint32",
            Self::UInt64 => "uint64",
            Self::Float16 => "float16",
            Self::BFloat16 => "bfloat16",
            Self::Float32 => "float32",
            Self::Float64 => "float64",
            Self::Complex64 => "complex64",
            Self::Complex128 => "complex128",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Narrow(narrow) => narrow.name(),
            Self::DateTime { unit, scale } => return write_time(f, "datetime64", *unit, *scale),
            Self::TimeDelta { unit, scale } => return write_time(f, "timedelta64", *unit, *scale),
            Self::FixedBytes(len) => return write!(f, "S{len}"),
            Self::FixedUnicode(chars) => return write!(f, "U{chars}"),
            Self::Raw(len) => return write!(f, "V{len}"),
            Self::Record(fields) => return write_record(f, fields),
        })
    }
}

fn write_time(f: &mut fmt::Formatter<'_>, name: &str, unit: TimeUnit, scale: u32) -> fmt::Result {
    match (unit, scale) {
        (TimeUnit::Generic, 1) => f.write_str(name),
        (_, 1) => write!(f, "{name}[{}]", unit.name()),
        _ => write!(f, "{name}[{scale}{}]", unit.name()),
    }
}

fn write_record(f: &mut fmt::Formatter<'_>, fields: &[Field]) -> fmt::Result {
    f.write_str("{")?;
    for (i, field) in fields.iter().enumerate() {
        let comma = if i == 0 { "" } else { ", " };
        write!(f, "{comma}{}: {}", field.name.escape_debug(), field.data_type)?;
        if !field.shape.is_empty() {
            write!(f, "{:?}", field.shape)?;
        }
    }
    f.write_str("}")
}

/// One field of a [`DataType::Record`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Field {
    name: String,
    data_type: DataType,
    shape: Vec<usize>,
}

impl Field {
    /// A field that holds one value.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, shape: Vec::new() }
    }

    /// Makes the field a small C-order array of values, as Zarr v2 allows.
    #[must_use]
    pub fn with_shape(self, shape: Vec<usize>) -> Self {
        Self { shape, ..self }
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the field's values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The shape of the field's values; empty for a single one.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes that the field takes in a record, saturating.
    pub fn size(&self) -> usize {
        self.shape.iter().fold(self.data_type.size(), |size, &len| size.saturating_mul(len))
    }
}

/// The base unit of a date or a duration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeUnit {
    /// `Y`.
    Year,
    /// `M`.
    Month,
    /// `W`.
    Week,
    /// `D`.
    Day,
    /// `h`.
    Hour,
    /// `m`.
    Minute,
    /// `s`.
    Second,
    /// `ms`.
    Millisecond,
    /// `us`.
    Microsecond,
    /// `ns`.
    Nanosecond,
    /// `ps`.
    Picosecond,
    /// `fs`.
    Femtosecond,
    /// `as`.
    Attosecond,
    /// `generic`: no unit yet.
    Generic,
}

impl TimeUnit {
    /// In the order of the variants.
    const NAMES: [(Self, &str); 14] = [
        (Self::Year, "Y"),
        (Self::Month, "M"),
        (Self::Week, "W"),
        (Self::Day, "D"),
        (Self::Hour, "h"),
        (Self::Minute, "m"),
        (Self::Second, "s"),
        (Self::Millisecond, "ms"),
        (Self::Microsecond, "us"),
        (Self::Nanosecond, "ns"),
        (Self::Picosecond, "ps"),
        (Self::Femtosecond, "fs"),
        (Self::Attosecond, "as"),
        (Self::Generic, "generic"),
    ];

    /// The unit as NumPy and Zarr spell it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The inverse of [`name`](Self::name). `μs` is accepted for `us`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = if name == "μs" { "us" } else { name };
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|(unit, _)| *unit)
    }
}

/// The byte order of stored numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Endian {
    /// Least significant byte first.
    #[default]
    Little,
    /// Most significant byte first.
    Big,
}

impl Endian {
    /// This machine's byte order.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

impl Real {
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Int8 | Int16 | Int32 | Int64 => Self::Signed(8 * data_type.size() as u32),
            UInt8 | UInt16 | UInt32 | UInt64 => Self::Unsigned(8 * data_type.size() as u32),
            Float16 => Self::Float(Float::ieee(5, 10)),
            BFloat16 => Self::Float(Float::ieee(8, 7)),
            Float32 => Self::Float(Float::SINGLE),
            Float64 => Self::Float(Float::DOUBLE),
            Narrow(narrow) => narrow.real(),
            _ => return None,
        })
    }
}
