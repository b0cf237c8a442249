//! A stream of frames into every level of an image.
//!
//! Each frame is halved as it arrives, and each level has an [`Appender`] of its own. Where the growing axis shrinks
//! too, a frame waits for the next. Closing makes the odd edge from one that is left alone, and the next stream takes
//! that edge off again.

use std::fmt;
use std::sync::Mutex;

use ndarray::{ArrayRef, Dimension};
use ndslice::{Selection, View};
use zshard_engine::element::heap_for;
use zshard_engine::schedule::lock;
use zshard_engine::{Appender, AppenderOptions, Element, Error, Result};
use zshard_source::grid::{self, Coords};

use crate::block::Block;
use crate::image::Image;
use crate::ome::{self, AxisKind};
use crate::ranges::Ranges;
use crate::shrink::{Method, Place, Shrink};

/// Takes frames, and adds them to every level of an image in the background. See [`Image::appender`].
///
/// Dropping it does what [`close`](Self::close) does, but cannot report a failure.
pub struct ImageAppender {
    image: Image,
    /// The finest first.
    levels: Vec<Appender>,
    shrink: Shrink,
    ranges: Option<Ranges>,
    /// One for each level but the finest. `None` while another call has them.
    stages: Mutex<Option<Vec<Stage>>>,
}

/// What makes one level from the one below.
struct Stage {
    factors: Coords,
    /// As many frames of the level below as make one, and how many are there.
    input: Block,
    frames: usize,
    output: Block,
    /// Whether the level's appender has yet to take `output`. A call that is cancelled leaves that to the next.
    is_due: bool,
}

impl Image {
    /// Starts a stream of frames along the first axis, which is of time or of space. Nothing else may write meanwhile.
    ///
    /// The levels share [`AppenderOptions::memory`].
    ///
    /// # Errors
    /// If the image is read-only, `options` name another axis, its first is of channels, or its levels are not halves
    /// of each other.
    pub fn appender(&self, options: &AppenderOptions) -> Result<ImageAppender> {
        self.group.folder().require_writable()?;
        self.levels.iter().try_for_each(|level| level.refresh())?;
        let (steps, finest, attributes) =
            (self.steps()?, self.levels[0].metadata(), self.group.attributes()?);
        if options.axis != 0 || self.axes()[0].kind == AxisKind::Channel {
            return Err(Error::InvalidArgument(
                "an image grows along its first axis, which must not be of channels".into(),
            ));
        }
        let shapes = steps.shapes(finest.shape());
        if self
            .levels
            .iter()
            .zip(&shapes)
            .any(|(level, shape)| level.shape() != *shape || level.data_type() != *finest.data_type())
        {
            return Err(self.needs_pyramid());
        }
        let method =
            self.multiscale.method.as_deref().and_then(|name| name.parse().ok()).unwrap_or(Method::Mean);
        let is_labels = ome::is_labels(&attributes);
        let shrink = Shrink::new(finest.data_type(), if is_labels { method.for_labels() } else { method })?;
        let ranges = Ranges::new(self.axes(), &finest).filter(|_| !is_labels);
        ranges.iter().filter(|_| shapes[0][0] > 0).for_each(|ranges| ranges.see_windows(&attributes));

        let frames = |level: usize, count: u64| {
            let shape = [count].into_iter().chain(shapes[level][1..].iter().copied());
            Block::default()
                .reshaped(shape.map(|length| length as usize).collect(), finest.data_type().size())
        };
        let (mut stages, mut settled) = (Vec::new(), vec![shapes[0][0]]);
        for (level, factors) in steps.0.into_iter().enumerate() {
            let (input, output) = (frames(level, factors[0])?, frames(level + 1, 1)?);
            let mut stage = Stage { factors, input, frames: 0, output, is_due: false };
            if settled[level] % stage.factors[0] == 1 {
                let (mut last, end) = (frames(level, 1)?, settled[level]);
                self.levels[level]
                    .read_into(&mut [(Selection::all().range(end - 1..end), last.view_mut()?)])?;
                stage.take(&last.view()?)?;
            }
            settled.push(settled[level] / stage.factors[0]);
            stages.push(stage);
        }
        let elements = |level: usize| grid::product(shapes[level][1..].iter().copied()).max(1) as f64;
        let all: f64 = (0..shapes.len()).map(elements).sum();
        let own =
            stages.iter().map(|stage| (stage.input.bytes().len() + stage.output.bytes().len()) as u64).sum();
        let start = |level: usize| {
            let share = options
                .memory
                .map(|memory| (memory.saturating_sub(own) as f64 * elements(level) / all) as u64);
            self.levels[level]
                .appender(&share.into_iter().fold(AppenderOptions::new().alone(), AppenderOptions::memory))
        };
        // What can refuse the stream does so before an edge is taken off.
        let mut levels = vec![start(0)?];
        for level in 1..shapes.len() {
            if settled[level] < shapes[level][0] {
                self.levels[level].resize(&[&settled[level..=level], &shapes[level][1..]].concat())?;
            }
            levels.push(start(level)?);
        }
        Ok(ImageAppender { image: self.clone(), levels, shrink, ranges, stages: Mutex::new(Some(stages)) })
    }
}

impl Stage {
    /// Copies one frame, which has the axis.
    fn take(&mut self, frame: &View<'_>) -> Result<()> {
        let sides = frame
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, &length)| if axis == 0 { self.frames..self.frames + 1 } else { 0..length });
        ndslice::copy(frame, &mut self.input.view_mut()?.part(sides))?;
        self.frames += 1;
        Ok(())
    }

    /// Makes `output` from the frames that there are.
    fn make(&mut self, shrink: &Shrink) {
        let (mut shape, depth) = (self.input.shape().to_vec(), self.input.shape()[0]);
        shape[0] = std::mem::take(&mut self.frames);
        let values = &self.input.bytes()[..self.input.bytes().len() / depth * shape[0]];
        let (bytes, to) = self.output.parts_mut();
        shrink.apply(
            values,
            &shape,
            &self.factors,
            Place { values: bytes, shape: to, origin: &vec![0; to.len()] },
        );
        self.is_due = true;
    }
}

impl ImageAppender {
    /// Copies one frame, which lacks the first axis, or several that lie along it.
    ///
    /// # Errors
    /// As [`Appender::append`], and if another thread is in a call.
    pub fn append<T: Element, D: Dimension>(&self, frames: &ArrayRef<T, D>) -> Result<()> {
        let heap = heap_for::<T>(&self.image.levels[0].metadata())?;
        T::with_view(frames, heap.as_ref(), |view| self.append_from(view))
    }

    /// As [`append`](Self::append), from elements in native byte order.
    ///
    /// # Errors
    /// As [`append`](Self::append).
    pub fn append_from(&self, frames: View<'_>) -> Result<()> {
        let mut one: Vec<_> = self.image.levels[0].shape().iter().map(|&length| length as usize).collect();
        one[0] = 1;
        let frames = if frames.shape() == &one[1..] { frames.broadcast(&one)? } else { frames };
        if frames.shape().get(1..) != Some(&one[1..]) {
            let cause =
                format!("frames of shape {:?} do not fit the image's, {:?}", frames.shape(), &one[1..]);
            return Err(Error::InvalidArgument(cause));
        }
        self.with_stages(|stages| {
            (0..frames.shape()[0]).try_for_each(|number| {
                let sides = one
                    .iter()
                    .enumerate()
                    .map(|(axis, &length)| if axis == 0 { number..number + 1 } else { 0..length });
                let frame = frames.clone().part(sides);
                self.drain(stages)?;
                self.levels[0].append_from(frame.clone())?;
                self.accept(stages, &frame)?;
                self.drain(stages)
            })
        })
    }

    /// Returns once every frame so far is stored, with all that can be made of them yet.
    ///
    /// # Errors
    /// As [`Appender::flush`].
    pub fn flush(&self) -> Result<()> {
        self.with_stages(|stages| self.drain(stages))?;
        self.levels.iter().try_for_each(Appender::flush)?;
        self.store_ranges()
    }

    /// Makes the odd edges, flushes, and takes no more frames. It may be called again.
    ///
    /// # Errors
    /// As [`Appender::close`].
    pub fn close(&self) -> Result<()> {
        self.levels[0].close()?;
        self.with_stages(|stages| {
            (0..stages.len()).try_for_each(|number| {
                self.drain(stages)?;
                if stages[number].frames > 0 {
                    stages[number].make(&self.shrink);
                }
                self.drain(stages)
            })
        })?;
        self.levels.iter().try_for_each(Appender::close)?;
        self.store_ranges()
    }

    /// How many frames it has taken.
    pub fn accepted(&self) -> u64 {
        self.levels[0].accepted()
    }

    /// How many of them are stored in the finest level. They are the first ones.
    pub fn stored(&self) -> u64 {
        self.levels[0].stored()
    }

    /// As [`Appender::abandon`].
    #[doc(hidden)]
    pub fn abandon(&self) {
        self.levels.iter().for_each(Appender::abandon);
    }

    /// Whether closing may still store frames: some level is open, and none has failed.
    #[doc(hidden)]
    pub fn is_open(&self) -> bool {
        self.levels.iter().any(Appender::is_open)
            && self.levels.iter().all(|level| level.is_open() || level.close().is_ok())
    }

    /// Lends the stages to `work`. Waiting for them could be for a call that this one, a signal handler's, interrupted.
    fn with_stages(&self, work: impl FnOnce(&mut [Stage]) -> Result<()>) -> Result<()> {
        let busy = || Error::InvalidArgument("an image's appender takes one call at a time".into());
        let mut stages = lock(&self.stages).take().ok_or_else(busy)?;
        let outcome = work(&mut stages);
        *lock(&self.stages) = Some(stages);
        outcome
    }

    /// Takes a frame that the finest level has accepted.
    fn accept(&self, stages: &mut [Stage], frame: &View<'_>) -> Result<()> {
        let Some(first) = stages.first_mut() else {
            let mut copy = Block::default().reshaped(frame.shape().to_vec(), frame.item_size())?;
            ndslice::copy(frame, &mut copy.view_mut()?)?;
            self.ranges.iter().for_each(|ranges| ranges.see(&copy, |_| 0));
            return Ok(());
        };
        first.take(frame)?;
        if first.frames == 1 && first.factors[0] == 2 {
            // The other half must not show values that were never appended.
            let (bytes, _) = first.input.parts_mut();
            bytes.copy_within(..bytes.len() / 2, bytes.len() / 2);
        }
        self.ranges.iter().for_each(|ranges| ranges.see(&first.input, |_| 0));
        Ok(())
    }

    /// Passes up whatever is complete.
    fn drain(&self, stages: &mut [Stage]) -> Result<()> {
        for number in 0..stages.len() {
            let (stage, above) = stages[number..].split_first_mut().expect("the number is a stage's");
            if stage.frames as u64 == stage.factors[0] {
                stage.make(&self.shrink);
            }
            if stage.is_due {
                self.levels[number + 1].append_from(stage.output.view()?)?;
                stage.is_due = false;
                above.first_mut().map_or(Ok(()), |next| next.take(&stage.output.view()?))?;
            }
        }
        Ok(())
    }

    fn store_ranges(&self) -> Result<()> {
        let group = &self.image.group;
        let store =
            |ranges: &Ranges| group.update_attributes(|attributes| ranges.write(attributes, group.format()));
        self.ranges.iter().try_for_each(store)
    }
}

impl Drop for ImageAppender {
    fn drop(&mut self) {
        if self.is_open() {
            _ = self.close();
        }
    }
}

impl fmt::Debug for ImageAppender {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ImageAppender").field("levels", &self.levels).finish_non_exhaustive()
    }
}
