//! Halving a block of values along some of its axes.
//!
//! At an odd edge the last row or column stands in for its missing neighbour too. No method's result changes by that,
//! so one loop serves whole cells and cut ones.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use zarr_codecs::{DataType, vectorised};
use zshard_engine::reduce::Real;
use zshard_engine::{Error, Result, with_real};

/// How an element is made from the two, four or eight that it covers in the level below.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Method {
    /// Their mean. Integers are rounded to the nearest, and to the even one of two. A NaN spreads.
    #[default]
    Mean,
    /// The most frequent, and the least of several. It is the one for labels.
    Mode,
    /// The first.
    Nearest,
    /// The greatest. A NaN spreads.
    Max,
}

impl Method {
    const NAMES: [(Self, &str); 4] =
        [(Self::Mean, "mean"), (Self::Mode, "mode"), (Self::Nearest, "nearest"), (Self::Max, "max")];

    /// The method to use for labels, whose mean would be another label.
    pub(crate) fn for_labels(self) -> Self {
        if self == Self::Mean { Self::Mode } else { self }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|&(method, _)| method).ok_or_else(|| {
            Error::InvalidArgument(format!("the method must be mean, mode, nearest or max, not {text:?}"))
        })
    }
}

/// Where a block's halved values go: into a larger one in C order, from `origin` on.
pub(crate) struct Place<'a> {
    pub(crate) values: &'a mut [u8],
    pub(crate) shape: &'a [usize],
    pub(crate) origin: &'a [usize],
}

/// The loops for one type and method.
#[derive(Clone, Copy)]
pub(crate) struct Shrink {
    method: Method,
    block: fn(Method, &[u8], &[usize], &[u64], Place<'_>),
}

impl Shrink {
    pub(crate) fn new(data_type: &DataType, method: Method) -> Result<Self> {
        with_real!(data_type, T => Self { method, block: block::<T> }).ok_or_else(|| {
            Error::InvalidArgument(format!("an image holds integers, floats or booleans, not {data_type}"))
        })
    }

    /// Shrinks `values`, which have `shape` in C order and are aligned, by `factors`. Those are 1, or 2 on the last
    /// three axes.
    pub(crate) fn apply(&self, values: &[u8], shape: &[usize], factors: &[u64], to: Place<'_>) {
        (self.block)(self.method, values, shape, factors, to);
    }
}

trait Value: Real {
    /// `N` is a power of two from 2 to 8.
    fn mean<const N: usize>(cell: [Self; N]) -> Self;
}

macro_rules! integers {
    ($($type:ty: $wide:ty),*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn mean<const N: usize>(cell: [Self; N]) -> Self {
                let sum = cell.into_iter().fold(0, |sum: $wide, value| sum + <$wide>::from(value));
                // Rounding halves up would brighten each level a little more than the last.
                let is_odd = (sum >> N.ilog2()) & 1;
                ((sum + (N / 2 - 1) as $wide + is_odd) >> N.ilog2()) as Self
            }
        }
    )*};
}

integers!(u8: i16, i8: i16, u16: i32, i16: i32, u32: i64, i32: i64, u64: i128, i64: i128);

macro_rules! floats {
    ($($type:ty: $narrow:expr),*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn mean<const N: usize>(cell: [Self; N]) -> Self {
                // Dividing first cannot overflow, and adding in pairs keeps equal values exact.
                let (mut parts, mut count) = (cell.map(|value| Real::to_f64(value) / N as f64), N);
                while count > 1 {
                    count /= 2;
                    (0..count).for_each(|part| parts[part] += parts[part + count]);
                }
                $narrow(parts[0])
            }
        }
    )*};
}

floats!(f16: f16::from_f64, bf16: bf16::from_f64, f32: |mean| mean as f32, f64: std::convert::identity);

/// A [`Method`] as a type, so that each gets loops of its own.
trait Rule {
    fn of<T: Value, const N: usize>(cell: [T; N]) -> T;
}

struct Mean;
struct Mode;
struct Nearest;
struct Max;

impl Rule for Mean {
    #[inline(always)]
    fn of<T: Value, const N: usize>(cell: [T; N]) -> T {
        T::mean(cell)
    }
}

impl Rule for Mode {
    #[inline(always)]
    fn of<T: Value, const N: usize>(cell: [T; N]) -> T {
        // A value's first place has its whole count, and its later ones less. There is no branch to mispredict.
        let (mut best, mut most) = (cell[0], 0);
        for first in 0..N {
            let count = (first..N).fold(0u8, |count, other| count + u8::from(cell[other] == cell[first]));
            let wins = (count > most) | ((count == most) & (cell[first] < best));
            (best, most) = if wins { (cell[first], count) } else { (best, most) };
        }
        best
    }
}

impl Rule for Nearest {
    #[inline(always)]
    fn of<T: Value, const N: usize>(cell: [T; N]) -> T {
        cell[0]
    }
}

impl Rule for Max {
    #[inline(always)]
    fn of<T: Value, const N: usize>(cell: [T; N]) -> T {
        let is_nan = |value: T| T::IS_FLOAT && value.to_f64().is_nan();
        cell.into_iter()
            .fold(cell[0], |most, value| if (value > most) | is_nan(value) { value } else { most })
    }
}

fn block<T: Value>(method: Method, values: &[u8], shape: &[usize], factors: &[u64], to: Place<'_>) {
    let row = match method {
        Method::Mean => row::<T, Mean>,
        Method::Mode => row::<T, Mode>,
        Method::Nearest => row::<T, Nearest>,
        Method::Max => row::<T, Max>,
    };
    let (values, out): (&[T], &mut [T]) = (bytemuck::cast_slice(values), bytemuck::cast_slice_mut(to.values));
    let last = shape.len() - 1;
    let halved = |axis: usize| shape[axis].div_ceil(factors[axis] as usize);
    let mut index = vec![0; last];
    for _ in 0..(0..last).map(halved).product() {
        let (mut start, mut target) = (0, 0);
        // How far it is to the neighbour along each of the two axes before the last.
        let mut hops = [0, 0];
        for axis in 0..last {
            let first = index[axis] * factors[axis] as usize;
            let has_neighbour = factors[axis] == 2 && first + 1 < shape[axis];
            start = (start + first) * shape[axis + 1];
            target = (target + to.origin[axis] + index[axis]) * to.shape[axis + 1];
            hops = [hops[1] * shape[axis + 1], usize::from(has_neighbour) * shape[axis + 1]];
        }
        let rows = [0, hops[1], hops[0], hops[0] + hops[1]].map(|hop| &values[start + hop..][..shape[last]]);
        row(rows, factors[last], &mut out[target + to.origin[last]..][..halved(last)]);
        for axis in (0..last).rev() {
            index[axis] = if index[axis] + 1 < halved(axis) { index[axis] + 1 } else { 0 };
            if index[axis] > 0 {
                break;
            }
        }
    }
}

/// Makes one row from four, which are pairs from two planes and may repeat each other.
fn row<T: Value, R: Rule>(rows: [&[T]; 4], factor: u64, out: &mut [T]) {
    vectorised(
        #[inline(always)]
        || {
            if factor == 1 {
                let [a, b, c, d] = rows.map(|row| &row[..out.len()]);
                return (0..out.len()).for_each(|x| out[x] = R::of([a[x], b[x], c[x], d[x]]));
            }
            let (whole, edge) = out.split_at_mut(rows[0].len() / 2);
            let [a, b, c, d] = rows.map(|row| &row.as_chunks::<2>().0[..whole.len()]);
            if std::ptr::eq(a, c) {
                (0..whole.len()).for_each(|x| whole[x] = R::of([a[x][0], a[x][1], b[x][0], b[x][1]]));
            } else {
                for x in 0..whole.len() {
                    whole[x] =
                        R::of([a[x][0], a[x][1], b[x][0], b[x][1], c[x][0], c[x][1], d[x][0], d[x][1]]);
                }
            }
            edge.iter_mut().for_each(|edge| *edge = R::of(rows.map(|row| row[row.len() - 1])));
        },
    );
}
