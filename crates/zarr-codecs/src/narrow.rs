//! The numbers of machine learning that take a byte or less.

use crate::real::{Float, OutOfRange, Real, Rounding, Specials, Value};

/// An integer of fewer than 8 bits, or a float of up to 8.
///
/// In memory an element is one byte with its unused upper bits clear, as in Python's `ml_dtypes`. In the name
/// of a float, `E` and `M` count the bits of exponent and mantissa, and `Fn` means that it has no infinity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NarrowType {
    /// `int2`.
    Int2,
    /// `int4`.
    Int4,
    /// `uint2`.
    UInt2,
    /// `uint4`.
    UInt4,
    /// `float4_e2m1fn`, without NaN.
    Float4E2M1Fn,
    /// `float6_e2m3fn`, without NaN.
    Float6E2M3Fn,
    /// `float6_e3m2fn`, without NaN.
    Float6E3M2Fn,
    /// `float8_e3m4`.
    Float8E3M4,
    /// `float8_e4m3`.
    Float8E4M3,
    /// `float8_e4m3fn`.
    Float8E4M3Fn,
    /// `float8_e4m3fnuz`, without a negative zero.
    Float8E4M3Fnuz,
    /// `float8_e4m3b11fnuz`, without a negative zero.
    Float8E4M3B11Fnuz,
    /// `float8_e5m2`.
    Float8E5M2,
    /// `float8_e5m2fnuz`, without a negative zero.
    Float8E5M2Fnuz,
    /// `float8_e8m0fnu`: positive powers of two.
    Float8E8M0Fnu,
}

const fn float(exponent: u32, mantissa: u32, bias: i32, specials: Specials) -> Real {
    Real::Float(Float { exponent, mantissa, bias, specials })
}

impl NarrowType {
    /// In the order of the variants.
    const ALL: [(Self, &str, Real); 15] = [
        (Self::Int2, "int2", Real::Signed(2)),
        (Self::Int4, "int4", Real::Signed(4)),
        (Self::UInt2, "uint2", Real::Unsigned(2)),
        (Self::UInt4, "uint4", Real::Unsigned(4)),
        (Self::Float4E2M1Fn, "float4_e2m1fn", float(2, 1, 1, Specials::None)),
        (Self::Float6E2M3Fn, "float6_e2m3fn", float(2, 3, 1, Specials::None)),
        (Self::Float6E3M2Fn, "float6_e3m2fn", float(3, 2, 3, Specials::None)),
        (Self::Float8E3M4, "float8_e3m4", float(3, 4, 3, Specials::Ieee)),
        (Self::Float8E4M3, "float8_e4m3", float(4, 3, 7, Specials::Ieee)),
        (Self::Float8E4M3Fn, "float8_e4m3fn", float(4, 3, 7, Specials::NanAtTop)),
        (Self::Float8E4M3Fnuz, "float8_e4m3fnuz", float(4, 3, 8, Specials::NanAtNegativeZero)),
        (Self::Float8E4M3B11Fnuz, "float8_e4m3b11fnuz", float(4, 3, 11, Specials::NanAtNegativeZero)),
        (Self::Float8E5M2, "float8_e5m2", float(5, 2, 15, Specials::Ieee)),
        (Self::Float8E5M2Fnuz, "float8_e5m2fnuz", float(5, 2, 16, Specials::NanAtNegativeZero)),
        (Self::Float8E8M0Fnu, "float8_e8m0fnu", float(8, 0, 127, Specials::NanAtTop)),
    ];

    /// The type as Zarr and `ml_dtypes` spell it.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The inverse of [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|known| known.1 == name).map(|known| known.0)
    }

    /// Whether it is a float.
    pub fn is_float(self) -> bool {
        matches!(self.real(), Real::Float(_))
    }

    /// The value of an element.
    pub fn decode(self, element: u8) -> f64 {
        match self.real().value(element.into()) {
            Value::Int(value) => value as f64,
            Value::Float(value) => value,
        }
    }

    /// The nearest element, with ties to even; `None` if `value` lies outside the type's range.
    pub fn encode(self, value: f64) -> Option<u8> {
        let bits = self.real().cast(Value::Float(value), Rounding::NearestEven, OutOfRange::Refuse)?;
        Some(bits as u8)
    }

    pub(crate) fn real(self) -> Real {
        Self::ALL[self as usize].2
    }
}
