//! The least and the greatest value of each channel, and the display ranges that are made from them.

use std::sync::Mutex;

use zarr_codecs::{DataType, vectorised};
use zarr_meta::{ArrayMetadata, Attributes, Format, Json};
use zshard_engine::reduce::Real;
use zshard_engine::schedule::lock;
use zshard_engine::with_real;

use crate::block::Block;
use crate::ome::{Axis, AxisKind, Channel, Window};

/// With more channels than this, as in a spectrum, no viewer lists them.
const MAX_CHANNELS: u64 = 1024;

/// What has been seen of one channel. NaNs and infinities count as elements, but are no ends.
#[derive(Clone, Copy)]
struct Seen {
    min: f64,
    max: f64,
    elements: f64,
}

impl Seen {
    const NOTHING: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY, elements: 0.0 };

    fn and(self, other: Self) -> Self {
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        Self { min, max, elements: self.elements + other.elements }
    }

    fn of<T: Real>(values: &[u8]) -> Self {
        let values: &[T] = bytemuck::cast_slice(values);
        let (min, max) = vectorised(
            #[inline(always)]
            || finite_ends(values),
        );
        Self { min, max, elements: values.len() as f64 }
    }
}

#[inline(always)]
fn finite_ends<T: Real>(values: &[T]) -> (f64, f64) {
    const LANES: usize = 32;
    let is_finite = |value: T| !T::IS_FLOAT || value.to_f64().is_finite();
    let Some(first) = values.iter().copied().find(|&value| is_finite(value)) else {
        return (Seen::NOTHING.min, Seen::NOTHING.max);
    };
    let less = |least: T, value: T| if (value < least) & is_finite(value) { value } else { least };
    let more = |most: T, value: T| if (value > most) & is_finite(value) { value } else { most };
    let (mut least, mut most, (rows, rest)) = ([first; LANES], [first; LANES], values.as_chunks::<LANES>());
    for row in rows {
        for lane in 0..LANES {
            (least[lane], most[lane]) = (less(least[lane], row[lane]), more(most[lane], row[lane]));
        }
    }
    let rest = rest.iter().copied();
    let (min, max) = (rest.clone().chain(least).fold(first, less), rest.chain(most).fold(first, more));
    (min.to_f64(), max.to_f64())
}

pub(crate) struct Ranges {
    channel_axis: Option<usize>,
    look: fn(&[u8]) -> Seen,
    fill: Seen,
    /// The display range of a channel without values.
    unknown: Window,
    channels: Mutex<Vec<Seen>>,
}

impl Ranges {
    /// `None` for an image that gets no display ranges.
    pub(crate) fn new(axes: &[Axis], finest: &ArrayMetadata) -> Option<Self> {
        let channel_axis = axes.iter().position(|axis| axis.kind == AxisKind::Channel);
        let count = channel_axis.map_or(1, |axis| finest.shape()[axis]);
        let (look, fill) = with_real!(finest.data_type(), T => {
            let fill: T = bytemuck::pod_read_unaligned(finest.fill_bytes());
            (Seen::of::<T> as fn(&[u8]) -> Seen, Seen::of::<T>(bytemuck::bytes_of(&fill)))
        })?;
        let unknown = match finest.data_type() {
            DataType::UInt8 => Window::new(0.0, 255.0),
            DataType::UInt16 => Window::new(0.0, 65535.0),
            _ => Window::new(0.0, 1.0),
        };
        let channels = || Mutex::new(vec![Seen::NOTHING; count as usize]);
        (1..=MAX_CHANNELS).contains(&count).then(|| Self {
            channel_axis,
            look,
            fill,
            unknown,
            channels: channels(),
        })
    }

    /// Looks at a block of the finest level, which begins at `origin(axis)`.
    pub(crate) fn see(&self, block: &Block, origin: impl Fn(usize) -> u64) {
        let (first, count, runs) = self.channel_axis.map_or((0, 1, 1), |axis| {
            (origin(axis) as usize, block.shape()[axis], block.shape()[..=axis].iter().product())
        });
        for (number, run) in block.bytes().chunks((block.bytes().len() / runs).max(1)).enumerate() {
            let seen = (self.look)(run);
            let channel = &mut lock(&self.channels)[first + number % count];
            *channel = channel.and(seen);
        }
    }

    /// Takes all of an array of `shape` that has not been seen to be the fill value.
    pub(crate) fn see_rest(&self, shape: &[u64]) {
        let mut channels = lock(&self.channels);
        let each = shape.iter().map(|&length| length as f64).product::<f64>() / channels.len() as f64;
        channels.iter_mut().filter(|seen| seen.elements < each).for_each(|seen| *seen = seen.and(self.fill));
    }

    /// Takes the display ranges in `attributes` to stand for values that are there already.
    pub(crate) fn see_windows(&self, attributes: &Attributes) {
        for (seen, channel) in lock(&self.channels).iter_mut().zip(Channel::read(attributes)) {
            *seen = channel
                .window
                .map_or(*seen, |Window { min, max, .. }| seen.and(Seen { min, max, elements: 0.0 }));
        }
    }

    /// What has been seen so far, for [`restore`](Self::restore).
    pub(crate) fn to_json(&self) -> Json {
        let finite = |number: f64| Json::from(number.is_finite().then_some(number));
        Json::array(
            lock(&self.channels)
                .iter()
                .map(|seen| Json::array([seen.min, seen.max, seen.elements].map(finite))),
        )
    }

    pub(crate) fn restore(&self, json: &Json) {
        for (seen, json) in lock(&self.channels).iter_mut().zip(json.as_array().unwrap_or_default()) {
            let number = |place: usize| json.as_array()?.get(place)?.as_f64();
            let (min, max) = (number(0).unwrap_or(seen.min), number(1).unwrap_or(seen.max));
            *seen = Seen { min, max, elements: number(2).unwrap_or(0.0) };
        }
    }

    /// Gives each channel in `attributes` its display range. One that someone has narrowed stays.
    pub(crate) fn write(&self, attributes: &mut Attributes, format: Format) {
        let mut channels = Channel::read(attributes);
        let seen = lock(&self.channels);
        if channels.len() < seen.len() {
            channels.resize(seen.len(), Channel::default());
        }
        for (channel, seen) in channels.iter_mut().zip(seen.iter()) {
            let found = (seen.min <= seen.max).then(|| {
                // Viewers divide by the width.
                Window::new(seen.min, if seen.min < seen.max { seen.max } else { seen.min + 1.0 })
            });
            let chosen = channel.window.filter(|window| *window != Window::new(window.min, window.max));
            channel.window = chosen.or(found).or(channel.window).or(Some(self.unknown));
        }
        Channel::write(&channels, attributes, format);
    }
}
