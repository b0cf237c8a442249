//! Numbers as a PNG picture.

use png::{ColorType, Encoder, EncodingError};
use zshard::ndarray::{ArrayView3, Axis};

/// The share of values at each end that automatic contrast lets saturate.
const CLIPPED: f64 = 0.005;

/// Enough values to find the ends of their range.
const SAMPLES: usize = 1 << 20;

/// The values of black and white.
pub(crate) fn contrast(values: ArrayView3<'_, f64>) -> (f64, f64) {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    // An odd step does not fall on the same columns of every row.
    let mut sample: Vec<f64> = finite().step_by((values.len() / SAMPLES) | 1).collect();
    sample.sort_unstable_by(f64::total_cmp);
    let clipped = (sample.len() as f64 * CLIPPED) as usize;
    match sample[clipped..sample.len() - clipped] {
        [low, .., high] if low < high => (low, high),
        // A few marks on a plain ground are the picture, not its outliers.
        _ => finite()
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or((0.0, 1.0)),
    }
}

/// Encodes rows of pixels of one or three channels. NaN is transparent.
pub(crate) fn encode(
    values: ArrayView3<'_, f64>,
    (black, white): (f64, f64),
) -> Result<Vec<u8>, EncodingError> {
    let (height, width, channels) = values.dim();
    let has_holes = values.iter().any(|value| value.is_nan());
    let mut pixels = Vec::with_capacity(height * width * (channels + usize::from(has_holes)));
    for pixel in values.lanes(Axis(2)) {
        // The cast saturates, and takes the NaN of an empty range to 0.
        pixels.extend(pixel.iter().map(|value| ((value - black) / (white - black) * 255.0).round() as u8));
        pixels.extend(has_holes.then(|| if pixel.iter().any(|value| value.is_nan()) { 0 } else { 255 }));
    }
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(match (channels, has_holes) {
        (1, false) => ColorType::Grayscale,
        (1, true) => ColorType::GrayscaleAlpha,
        (_, false) => ColorType::Rgb,
        (_, true) => ColorType::Rgba,
    });
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(file)
}
