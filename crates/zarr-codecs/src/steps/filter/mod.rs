//! numcodecs' filters on numbers. Each rounds where NumPy does, so the results agree bit for bit.

mod number;

use number::Number;

use super::{Context, Size, Step, corrupt, in_range, invalid};
use crate::buffer::append_zeros;
use crate::{DataType, Error, Filter, Result, StoredType};

/// How many numbers are widened at a time.
const BATCH: usize = 256;

#[derive(Debug, Clone, Copy)]
enum Operation {
    Cast,
    Delta,
    ScaleOffset { offset: f64, scale: f64 },
    Quantize { scale: f64 },
    BitRound { dropped: u32 },
}

#[derive(Debug)]
pub(crate) struct NumberFilter {
    name: &'static str,
    operation: Operation,
    decoded: Number,
    encoded: Number,
}

impl Filter {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Delta { .. } => "delta",
            Self::FixedScaleOffset { .. } => "fixedscaleoffset",
            Self::Quantize { .. } => "quantize",
            Self::BitRound { .. } => "bitround",
            Self::AsType { .. } => "astype",
            Self::PackBits => "packbits",
            Self::ScaleOffset { .. } => "scale_offset",
            Self::CastValue(_) => "cast_value",
        }
    }

    /// The decoded and the encoded type, given the elements that arrive.
    pub(crate) fn types(&self, arriving: &StoredType) -> [StoredType; 2] {
        match self {
            Self::BitRound { .. } | Self::ScaleOffset { .. } => [arriving.clone(), arriving.clone()],
            Self::PackBits => [(DataType::Bool, arriving.1), (DataType::UInt8, arriving.1)],
            Self::CastValue(cast) => [arriving.clone(), (cast.data_type.clone(), arriving.1)],
            Self::Delta { decoded, encoded }
            | Self::FixedScaleOffset { decoded, encoded, .. }
            | Self::Quantize { decoded, encoded, .. }
            | Self::AsType { decoded, encoded } => [decoded.clone(), encoded.clone()],
        }
    }
}

impl NumberFilter {
    pub(crate) fn new(filter: &Filter, types: &[StoredType; 2]) -> Result<Self> {
        let name = filter.name();
        let Some((decoded, encoded)) = numbers(filter, types) else {
            return Err(Error::Unsupported(format!("{name} cannot turn {} into {}", types[0].0, types[1].0)));
        };
        let operation = match *filter {
            Filter::PackBits | Filter::ScaleOffset { .. } | Filter::CastValue(_) => {
                return Err(invalid(name, "it cannot come after the array has become bytes"));
            }
            Filter::AsType { .. } => Operation::Cast,
            Filter::Delta { .. } => Operation::Delta,
            Filter::FixedScaleOffset { offset, scale, .. } => {
                if !offset.is_finite() || !scale.is_finite() || scale == 0.0 {
                    return Err(invalid(
                        name,
                        format_args!("offset {offset} and scale {scale} cannot be undone"),
                    ));
                }
                Operation::ScaleOffset { offset, scale }
            }
            Filter::Quantize { digits, .. } => {
                let digits = in_range(name, "digits", digits, -307..=307)?;
                Operation::Quantize { scale: (f64::from(digits) * std::f64::consts::LOG2_10).ceil().exp2() }
            }
            Filter::BitRound { keep_bits } => {
                let mantissa = [10, 23, 52][decoded.precision() as usize];
                Operation::BitRound {
                    dropped: mantissa - in_range(name, "keepbits", keep_bits, 0..=mantissa)?,
                }
            }
        };
        Ok(Self { name, operation, decoded, encoded })
    }

    /// A fill value in the encoded type. As in zarr-python it is converted, not filtered.
    pub(crate) fn encoded_fill(&self, fill: &[u8]) -> Vec<u8> {
        let mut encoded = vec![0; fill.len() / self.decoded.size * self.encoded.size];
        Pass { from: self.decoded, input: fill, to: self.encoded, out: &mut encoded }.cast();
        encoded
    }

    fn count(&self, len: usize, number: Number) -> Result<usize, String> {
        if !len.is_multiple_of(number.size) {
            return Err(format!("{len} bytes are not a whole number of {}-byte elements", number.size));
        }
        Ok(len / number.size)
    }
}

/// The two types as numbers, if the filter is defined for them.
fn numbers(filter: &Filter, [decoded, encoded]: &[StoredType; 2]) -> Option<(Number, Number)> {
    let part = |(data_type, endian): &StoredType| match data_type {
        DataType::Complex64 => Number::new(&(DataType::Float32, *endian)),
        DataType::Complex128 => Number::new(&(DataType::Float64, *endian)),
        _ => None,
    };
    if let (Filter::AsType { .. }, Some(from), Some(to)) = (filter, part(decoded), part(encoded)) {
        return Some((from, to));
    }
    let is_time =
        |data_type: &DataType| matches!(data_type, DataType::DateTime { .. } | DataType::TimeDelta { .. });
    let (from, to) = (Number::new(decoded)?, Number::new(encoded)?);
    let defined = match filter {
        // NumPy would convert between the units.
        _ if is_time(&decoded.0) && is_time(&encoded.0) && decoded.0 != encoded.0 => false,
        Filter::Quantize { .. } | Filter::BitRound { .. } => from.is_float() && to.is_float(),
        Filter::Delta { .. } => !from.is_bool() && !to.is_bool(),
        _ => true,
    };
    defined.then_some((from, to))
}

impl Step for NumberFilter {
    fn name(&self) -> &str {
        self.name
    }

    fn check(&self, _: &[usize], decoded: Size) -> Result<()> {
        if let Size::Exact(len) = decoded {
            self.count(len as usize, self.decoded).map_err(|cause| invalid(self.name, cause))?;
        }
        Ok(())
    }

    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        decoded.map(|len| (len / self.decoded.size as u64).saturating_mul(self.encoded.size as u64))
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let count = self.count(input.len(), self.decoded).map_err(|cause| invalid(self.name, cause))?;
        let out = append_zeros(out, count.saturating_mul(self.encoded.size))?;
        let pass = Pass { from: self.decoded, input, to: self.encoded, out };
        let precision = self.decoded.precision();
        let round = move |value| precision.round(value);
        match self.operation {
            Operation::Cast => pass.cast(),
            Operation::Delta => pass.differences(),
            Operation::ScaleOffset { offset, scale } => {
                let (offset, scale) = (round(offset), round(scale));
                pass.floats(|value| round(round(value - offset) * scale).round_ties_even());
            }
            Operation::Quantize { scale } => {
                let scale = round(scale);
                pass.floats(|value| round(round(value * scale).round_ties_even() / scale));
            }
            Operation::BitRound { dropped: 0 } => pass.cast(),
            Operation::BitRound { dropped } => pass.ints(|bits| {
                let half = (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
                bits.wrapping_add(half) >> dropped << dropped
            }),
        }
        Ok(())
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let count = self.count(input.len(), self.encoded).map_err(|cause| corrupt(self.name, cause))?;
        let len = count.saturating_mul(self.decoded.size);
        let Some(out) = out.get_mut(..len) else { return Ok(None) };
        let pass = Pass { from: self.encoded, input, to: self.decoded, out };
        match self.operation {
            Operation::Delta => pass.sums(),
            Operation::ScaleOffset { offset, scale } => {
                let precision = self.encoded.precision();
                let (offset, scale) = (precision.round(offset), precision.round(scale));
                pass.floats(|value| precision.round(precision.round(value / scale) + offset));
            }
            Operation::Cast | Operation::Quantize { .. } | Operation::BitRound { .. } => pass.cast(),
        }
        Ok(Some(len))
    }
}

/// One walk over numbers of one type that writes as many of another.
struct Pass<'a> {
    from: Number,
    input: &'a [u8],
    to: Number,
    out: &'a mut [u8],
}

impl Pass<'_> {
    fn is_integral(&self) -> bool {
        !self.from.is_float() && !self.to.is_float()
    }

    fn cast(self) {
        if self.from == self.to {
            self.out.copy_from_slice(self.input);
        } else if self.is_integral() {
            self.ints(|value| value);
        } else {
            self.floats(|value| value);
        }
    }

    /// Differences are taken in the decoded type, and then converted.
    fn differences(self) {
        let from = self.from;
        if self.is_integral() {
            let mut last = 0;
            return self.ints(|value| from.wrap(value.wrapping_sub(std::mem::replace(&mut last, value))));
        }
        let mut last = None;
        self.floats(|value| match last.replace(value) {
            None => value,
            Some(last) if from.is_float() => from.precision().round(value - last),
            Some(last) if from.size < 8 => from.wrap((value - last) as i64) as f64,
            Some(last) => value - last,
        });
    }

    /// Sums are kept in the type that holds both, and then converted.
    fn sums(self) {
        if self.is_integral() {
            let mut sum = 0i64;
            return self.ints(|value| {
                sum = sum.wrapping_add(value);
                sum
            });
        }
        let precision = self.from.exact_precision().max(self.to.exact_precision());
        let mut sum = -0.0;
        self.floats(|value| {
            sum = precision.round(sum + value);
            sum
        });
    }

    fn ints(self, map: impl FnMut(i64) -> i64) {
        self.run(Number::read_ints, map, Number::write_ints);
    }

    fn floats(self, map: impl FnMut(f64) -> f64) {
        self.run(Number::read_floats, map, Number::write_floats);
    }

    fn run<V: Copy + Default>(
        self,
        read: fn(Number, &[u8], &mut [V]),
        mut map: impl FnMut(V) -> V,
        write: fn(Number, &[V], &mut [u8]),
    ) {
        let mut batch = [V::default(); BATCH];
        for (input, out) in
            self.input.chunks(BATCH * self.from.size).zip(self.out.chunks_mut(BATCH * self.to.size))
        {
            let values = &mut batch[..input.len() / self.from.size];
            read(self.from, input, values);
            values.iter_mut().for_each(|value| *value = map(*value));
            write(self.to, values, out);
        }
    }
}
