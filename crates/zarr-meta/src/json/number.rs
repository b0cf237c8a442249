//! Numbers that are written back exactly as they were read.

use std::fmt;

/// A JSON number of any size and precision, or `NaN`, `Infinity` or `-Infinity`.
///
/// Two numbers are equal when their values are, and `NaN` equals itself. Printing gives the text that was read.
#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    /// Most numbers in metadata, held without an allocation.
    Small(i64),
    Text(Box<str>),
}

impl Number {
    /// `text` must be a number in JSON's grammar, or one of Python's three extra words.
    pub(super) fn from_token(text: &str) -> Self {
        match text.parse() {
            Ok(value) if text != "-0" => Self(Repr::Small(value)),
            _ => Self(Repr::Text(text.into())),
        }
    }

    /// Whether it is written without a fraction or an exponent, so that Python reads an `int`.
    pub fn is_integer(&self) -> bool {
        match &self.0 {
            Repr::Small(_) => true,
            Repr::Text(text) => text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()),
        }
    }

    /// The value, if it is whole and fits. `3.0` and `1e3` count as whole.
    pub fn as_i128(&self) -> Option<i128> {
        let text = match &self.0 {
            Repr::Small(value) => return Some(i128::from(*value)),
            Repr::Text(text) => text,
        };
        // Worked out on the digits: going through f64 would round 9007199254740993.0.
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0');
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let shift = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        let power = 10i128.checked_pow(shift.unsigned_abs())?;
        if shift >= 0 { digits.checked_mul(power) } else { (digits % power == 0).then(|| digits / power) }
    }

    /// The nearest `f64`.
    pub fn as_f64(&self) -> f64 {
        match &self.0 {
            Repr::Small(value) => *value as f64,
            Repr::Text(text) => text.parse().unwrap_or(f64::NAN),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (self.as_i128(), other.as_i128()) {
            (Some(a), Some(b)) => a == b,
            _ if self.is_integer() && other.is_integer() => self.to_string() == other.to_string(),
            _ => self.as_f64().total_cmp(&other.as_f64()).is_eq(),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Small(value) => write!(f, "{value}"),
            Repr::Text(text) => f.write_str(text),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self(Repr::Text(match value {
            f64::INFINITY => "Infinity".into(),
            f64::NEG_INFINITY => "-Infinity".into(),
            // Unlike Display, Debug keeps the ".0" and uses an exponent for very large and small values.
            _ => format!("{value:?}").into(),
        }))
    }
}

impl From<f32> for Number {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl From<i128> for Number {
    fn from(value: i128) -> Self {
        Self(value.try_into().map_or_else(|_| Repr::Text(value.to_string().into()), Repr::Small))
    }
}

macro_rules! from_integer {
    ($($source:ty),*) => {$(
        impl From<$source> for Number {
            fn from(value: $source) -> Self {
                (value as i128).into()
            }
        }
    )*};
}
from_integer!(i8, i16, i32, i64, u8, u16, u32, u64, usize);
