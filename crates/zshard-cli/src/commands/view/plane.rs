//! A plane of one array, as numbers.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use zshard::ndarray::{Array3, ArrayD, Axis, Ix3};
use zshard::{Array, DataType, Element, Selection};

use crate::args::View;
use crate::failure::Failure;
use crate::parse::{self, Pick};
use crate::picture;

const MAX_PIXELS: u64 = 1 << 26;

/// A picture that is ready to be encoded.
pub(super) struct Drawn {
    /// The array that it shows.
    pub(super) path: String,
    /// Rows of pixels of one or three channels, and their values of black and white.
    pub(super) pixels: Array3<f64>,
    pub(super) span: (f64, f64),
    /// The array's values of black and white, for each channel that has its own.
    pub(super) ranges: Vec<(f64, f64)>,
}

pub(super) fn draw(path: &str, array: &Array, args: &View) -> Result<Drawn, Failure> {
    let picks = args.at.as_ref().map_or_else(|| middle_plane(&array.shape()), |picks| picks.0.clone());
    let selection = parse::selection(&picks);
    let colours = colour_axis(&selection.shape(&array.shape()).map_err(zshard::Error::from)?)?;
    let pixels = pixels(numbers(array, &selection)?, colours);
    let span = args.range.unwrap_or_else(|| picture::contrast(pixels.view()));
    Ok(Drawn { path: path.to_owned(), pixels, span, ranges: vec![span] })
}

/// The last two axes, or three if the last has the length of red, green and blue.
fn middle_plane(shape: &[u64]) -> Vec<Pick> {
    let kept = if matches!(shape, [.., _, _, 3]) { 3 } else { 2 };
    let middles = shape[..shape.len() - kept].iter().map(|&length| Pick::Index((length / 2) as i64));
    middles.chain(std::iter::repeat_n(Pick::WHOLE, kept)).collect()
}

/// Checks that a selection of this shape is a picture, and says which axis holds its colours.
pub(super) fn colour_axis(shape: &[u64]) -> Result<Option<Axis>, Failure> {
    let refuse = |hint| Err(Failure::wrong_call(format!("the selection has shape {shape:?}")).hint(hint));
    let (colours, height, width) = match *shape {
        [height, width] => (None, height, width),
        [height, width, 1 | 3] => (Some(Axis(2)), height, width),
        [1 | 3, height, width] => (Some(Axis(0)), height, width),
        _ => return refuse("leave two axes, as in --at '100,:,:'"),
    };
    match height.saturating_mul(width) {
        0 => refuse("a picture needs at least one pixel"),
        1..=MAX_PIXELS => Ok(colours),
        _ => refuse("a picture has at most 2^26 pixels: crop it, or take steps as in --at '100,::8,::8'"),
    }
}

/// Rows of pixels of channels.
fn pixels(values: ArrayD<f64>, colours: Option<Axis>) -> Array3<f64> {
    let values = if colours.is_none() { values.insert_axis(Axis(2)) } else { values };
    let values = values.into_dimensionality::<Ix3>().expect("`colour_axis` checked the shape");
    if colours == Some(Axis(0)) { values.permuted_axes([1, 2, 0]) } else { values }
}

pub(super) fn numbers(array: &Array, selection: &Selection) -> Result<ArrayD<f64>, Failure> {
    fn read<T: Element + Copy>(
        array: &Array,
        selection: &Selection,
        convert: fn(T) -> f64,
    ) -> zshard::Result<ArrayD<f64>> {
        Ok(array.read::<T>(selection)?.mapv(convert))
    }
    Ok(match array.data_type() {
        DataType::Bool => read::<bool>(array, selection, f64::from),
        DataType::Int8 => read::<i8>(array, selection, f64::from),
        DataType::Int16 => read::<i16>(array, selection, f64::from),
        DataType::Int32 => read::<i32>(array, selection, f64::from),
        DataType::Int64 => read::<i64>(array, selection, |value| value as f64),
        DataType::UInt8 => read::<u8>(array, selection, f64::from),
        DataType::UInt16 => read::<u16>(array, selection, f64::from),
        DataType::UInt32 => read::<u32>(array, selection, f64::from),
        DataType::UInt64 => read::<u64>(array, selection, |value| value as f64),
        DataType::Float16 => read::<f16>(array, selection, f64::from),
        DataType::BFloat16 => read::<bf16>(array, selection, f64::from),
        DataType::Float32 => read::<f32>(array, selection, f64::from),
        DataType::Float64 => array.read(selection),
        DataType::Complex64 => read::<Complex32>(array, selection, |value| value.norm().into()),
        DataType::Complex128 => read(array, selection, Complex64::norm),
        DataType::DateTime { .. } | DataType::TimeDelta { .. } => {
            read::<i64>(array, selection, |value| if value == i64::MIN { f64::NAN } else { value as f64 })
        }
        other => {
            return Err(Failure::wrong_call(format!(
                "only numbers can be shown, and the array holds {other}"
            )));
        }
    }?)
}
