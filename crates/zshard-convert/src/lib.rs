//! Copying a hierarchy into another layout.
//!
//! A `design` says what each new array looks like, and up to three `passes` take it there,
//! each of which `pack`s or `recode`s. The `plan` cuts the passes into parts that write
//! distinct shards, and the `journal` keeps them in the target, so any process can run any part.

mod claim;
mod design;
mod fingerprint;
mod journal;
mod options;
mod overlap;
mod pack;
mod part;
mod passes;
mod plan;
mod recode;
mod roles;
mod rounding;
mod run;
mod sample;
mod shapes;
mod target;
mod work;

use std::fmt;
use std::ops::ControlFlow;

use self::claim::{Claim, claim};
use self::journal::{Phase, State};
pub use self::options::{ConvertOptions, parse_size};
pub use self::passes::Method;
use self::plan::Plan;
use self::target::Target;
use zshard_engine::node::{Replacement, Room};
use zshard_engine::{Changed, Error, Location, Monitor, Result};
use zshard_image::PyramidOptions;
use zshard_source::source::Source;

/// Copies an array or a group, with all below it, and gives each array's path and how it was copied.
///
/// Either side may be a `.npy` file or a `.zip` store. The source is never changed. The target does
/// not open until it is complete, and an old one stays until then. The same call resumes it after a kill or a failure.
///
/// OME-Zarr metadata is restated for the target's format. A target named `*.ome.zarr` is an image with a pyramid, and
/// may open as soon as its finest level is complete.
///
/// ```
/// # mod zshard { pub use {ndarray, zarr_codecs::DataType, zshard_convert::*, zshard_engine::*}; }
/// use zshard::{Array, ArrayBuilder, ConvertOptions, DataType, Location, Options};
///
/// let (planes, columns) = (Location::memory(), Location::memory());
/// let array = ArrayBuilder::new(&[8, 16], DataType::UInt8).chunks(&[1, 16]).create(&planes, &Options::new())?;
/// array.write(.., &zshard::ndarray::arr0(7u8))?;
///
/// zshard::convert(&planes, &columns, &ConvertOptions::new().chunks(&[8, 2]))?;
/// assert_eq!(Array::open(&columns, &Options::new())?.read::<u8>(..)?, array.read::<u8>(..)?);
/// # Ok::<(), zshard::Error>(())
/// ```
///
/// # Errors
/// As [`Conversion::begin`], and if the source is damaged or a store fails.
pub fn convert(
    source: impl Into<Location>,
    target: impl Into<Location>,
    options: &ConvertOptions,
) -> Result<Vec<(String, Method)>> {
    let conversion = Conversion::begin(source, target, options)?;
    conversion.complete()?;
    Ok(conversion.state.arrays)
}

/// [`convert`](convert()) in steps that different processes can run.
///
/// One process [begins](Self::begin). Any number [open](Self::open) it and [run](Self::run) parts:
/// those of one stage in any order and at once, but stage after stage. Then one
/// [finishes](Self::finish). Every step can be repeated after a failure.
pub struct Conversion {
    source: Box<dyn Source>,
    target: Target,
    state: State,
    resumed: bool,
    /// For an image's pyramid, which no part makes.
    memory: Option<u64>,
    monitor: Option<Monitor>,
}

impl Conversion {
    /// Plans a conversion and claims its target, or takes up an unfinished one.
    ///
    /// # Errors
    /// If the settings do not suit the source, if that has keys that look like chunks but that its metadata
    /// does not account for, or if the target overlaps it. Without
    /// [`overwrite`](ConvertOptions::overwrite), also if the target exists, or is unfinished but had
    /// other settings or a source that has changed since. Nothing is changed then.
    pub fn begin(
        source: impl Into<Location>,
        target: impl Into<Location>,
        options: &ConvertOptions,
    ) -> Result<Self> {
        Self::begin_from(zshard_source::open(source.into(), &options.source)?, target, options)
    }

    /// As [`begin`](Self::begin), from a source in any format.
    #[doc(hidden)]
    pub fn begin_from(
        source: Box<dyn Source>,
        target: impl Into<Location>,
        options: &ConvertOptions,
    ) -> Result<Self> {
        let target = Target::new(target.into(), &options.target)?;
        let source = target.adapt(source)?;
        let plan = Plan::new(&*source, &target, options)?;
        let Plan { settings, contents, .. } = plan;
        let fresh = State {
            phase: Phase::Claimed,
            room: Room::Vacant,
            settings,
            contents,
            stages: Vec::new(),
            work: 0,
            arrays: plan.methods(),
        };
        let (state, resumed) = match claim(&target, fresh, options.existing)? {
            Claim::Fresh(state) => (start(&target, &plan, state)?, false),
            Claim::Resumed(state) => (state, true),
        };
        Ok(Self { source, target, state, resumed, memory: options.memory, monitor: options.monitor.clone() })
    }

    /// Joins a conversion that has begun. Of `options`, only the memory, the monitor and the two sides' options count.
    ///
    /// # Errors
    /// If the target has no conversion under way.
    pub fn open(
        source: impl Into<Location>,
        target: impl Into<Location>,
        options: &ConvertOptions,
    ) -> Result<Self> {
        Self::open_from(zshard_source::open(source.into(), &options.source)?, target, options)
    }

    /// As [`open`](Self::open), from a source in any format.
    #[doc(hidden)]
    pub fn open_from(
        source: Box<dyn Source>,
        target: impl Into<Location>,
        options: &ConvertOptions,
    ) -> Result<Self> {
        let target = Target::new(target.into(), &options.target)?;
        let source = target.adapt(source)?;
        let state = target.journal().state()?.filter(|state| state.phase > Phase::Claimed);
        let state = state.ok_or_else(|| not_under_way(&target))?;
        Ok(Self {
            source,
            target,
            state,
            resumed: true,
            memory: options.memory,
            monitor: options.monitor.clone(),
        })
    }

    /// How many parts each stage has.
    pub fn stages(&self) -> Vec<u64> {
        self.state.stages.clone()
    }

    /// What the monitor's reports add up to when each part is run once: about the bytes handled.
    pub fn work(&self) -> u64 {
        self.state.work
    }

    /// The path of each array, empty for the root, and how it is copied.
    pub fn arrays(&self) -> &[(String, Method)] {
        &self.state.arrays
    }

    /// Whether it was under way before this handle was made.
    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    /// Runs one part, unless it is done.
    ///
    /// # Errors
    /// If there is no such part, an earlier stage is not done, the source is damaged or a store fails.
    pub fn run(&self, stage: usize, part: u64) -> Result<()> {
        if self.state.stages.get(stage).is_none_or(|&parts| part >= parts) {
            return Err(Error::InvalidArgument(format!(
                "the conversion has no part {part} in stage {stage}"
            )));
        }
        if self.phase()? > Phase::Running {
            return Ok(());
        }
        let journal = self.target.journal();
        let work = journal.part(&self.state, stage, part, &self.source.options().registry)?;
        if journal.is_done(stage, part)? {
            return self.monitor.as_ref().map_or(Ok(()), |monitor| monitor.report(work.weight));
        }
        journal.require_before(&self.state, stage)?;
        let running =
            || if self.phase()? == Phase::Running { Ok(()) } else { Err(not_under_way(&self.target)) };
        work.run((&*self.source, &self.target), self.state.room, self.monitor.as_ref(), &running)?;
        running()?;
        journal.set_done(stage, part)
    }

    /// Stores the target's metadata, and removes all that was temporary.
    ///
    /// # Errors
    /// If a part has not run, or a store fails.
    pub fn finish(&self) -> Result<()> {
        let journal = self.target.journal();
        if journal.state()?.is_none() && self.target.is_published()? {
            return Ok(());
        }
        let (phase, enter) =
            (self.phase()?, |phase| journal.set_state(&State { phase, ..self.state.clone() }));
        if phase < Phase::Stored {
            journal.require_before(&self.state, self.state.stages.len())?;
            enter(Phase::Stored)?;
        }
        let replacement = (self.state.room == Room::Taken).then(|| self.target.replacement());
        if phase < Phase::Vacated {
            journal.remove_scratch()?;
            self.target.publish(&journal.nodes()?, self.state.room, &self.pyramid())?;
            if let Some(replacement) = &replacement {
                replacement.vacate()?;
                enter(Phase::Vacated).map_err(|error| error.after(Changed::Removed))?;
            }
        }
        if phase < Phase::Published {
            replacement.iter().try_for_each(Replacement::occupy)?;
            enter(Phase::Published)?;
        }
        replacement.iter().try_for_each(Replacement::unmark)?;
        overlap::remove_marks(&self.target.folder)?;
        self.target.clean()
    }

    /// Runs every part in this process, and finishes.
    ///
    /// # Errors
    /// As [`run`](Self::run) and [`finish`](Self::finish).
    pub fn complete(&self) -> Result<()> {
        for (stage, &parts) in self.state.stages.iter().enumerate() {
            (0..parts).try_for_each(|part| self.run(stage, part))?;
        }
        self.finish()
    }

    fn pyramid(&self) -> PyramidOptions {
        // The parts' reports have added up to the whole work already.
        let asks = |monitor: Monitor| {
            Monitor::new(move |_| monitor.report(0).map_or(ControlFlow::Break(()), ControlFlow::Continue))
        };
        let options = self.memory.into_iter().fold(PyramidOptions::new(), PyramidOptions::memory);
        self.monitor.clone().map(asks).into_iter().fold(options, PyramidOptions::monitor)
    }

    /// The stored phase, if the target is still this conversion's.
    fn phase(&self) -> Result<Phase> {
        let ours = |state: &State| state.phase > Phase::Claimed && state.is_same_conversion(&self.state);
        self.target
            .journal()
            .state()?
            .filter(ours)
            .map(|state| state.phase)
            .ok_or_else(|| not_under_way(&self.target))
    }
}

impl fmt::Debug for Conversion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Conversion")
            .field("source", &format_args!("{}", self.source.name()))
            .field("target", self.target.location())
            .field("stages", &self.state.stages)
            .finish_non_exhaustive()
    }
}

fn not_under_way(target: &Target) -> Error {
    Error::InvalidArgument(format!("no such conversion is under way at {}", target.location()))
}

fn start(target: &Target, plan: &Plan, mut state: State) -> Result<State> {
    target.prepare(plan.arrays.first().map(|array| array.target()))?;
    plan.files.iter().try_for_each(|file| target.put(&file.path, &file.name, &file.bytes, state.room))?;
    target.journal().set_parts(|add| plan.for_each_part(add), &mut state)?;
    target.journal().set_nodes(&plan.nodes)?;
    state.phase = Phase::Running;
    target.journal().set_state(&state)?;
    Ok(state)
}
