//! One part of a conversion: some blocks of one step of one array, and all that it takes to run them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zarr_meta::{ArrayMetadata, Json, Registry};
use zarr_store::IndexCache;

use super::blocks::Block;
use super::chunks::Chunks;
use super::grid::Coords;
use super::source::Source;
use super::target::Target;
use super::{pack, recode};
use crate::{Monitor, Place, Result};

/// Where a step reads or writes.
#[derive(Clone)]
pub(super) struct End {
    /// The name of an intermediate array; `None` for the source or the target.
    pub(super) scratch: Option<String>,
    pub(super) metadata: ArrayMetadata,
}

pub(super) struct Part {
    /// The array's path in the hierarchy.
    pub(super) path: String,
    pub(super) from: End,
    pub(super) to: End,
    pub(super) packs: bool,
    pub(super) memory: u64,
    /// About the bytes that it decodes and encodes.
    pub(super) weight: u64,
    pub(super) blocks: Vec<Block>,
}

/// A part, opened.
pub(super) struct Work<'a> {
    pub(super) from: &'a Chunks,
    pub(super) to: &'a Chunks,
    pub(super) memory: u64,
    pub(super) monitor: Option<&'a Monitor>,
    /// To call between reading and writing. It fails if what was read may have been cleaned up,
    /// as happens to a worker that was given up for dead and then goes on.
    pub(super) check: &'a dyn Fn() -> Result<()>,
}

impl Part {
    pub(super) fn run(
        &self,
        (source, target): (&Source, &Target),
        monitor: Option<&Monitor>,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let from = match &self.from.scratch {
            Some(name) => target.scratch(name)?,
            None => source.place(&self.path)?,
        };
        let mut to = match &self.to.scratch {
            Some(name) => target.scratch(name)?,
            None => target.place(&self.path, &self.to.metadata)?,
        };
        // Handle 0 stands for the source's fill value, which the target would take for its own.
        let (old, new) = (&self.from.metadata, &self.to.metadata);
        Arc::make_mut(&mut to.options).write_empty_chunks |=
            old.data_type().is_variable() && old.fill_value() != new.fill_value();
        let indexes = Arc::new(IndexCache::new(usize::try_from(self.memory / 8).unwrap_or(usize::MAX)));
        let (from, to) =
            (Chunks::new(Place { indexes, ..from }, old.clone())?, Chunks::new(to, new.clone())?);

        let left = Arc::new(AtomicU64::new(self.weight));
        let capped = monitor.map(|monitor| capped(monitor.clone(), Arc::clone(&left)));
        let check = if self.from.scratch.is_some() { check } else { &|| Ok(()) };
        let work = Work { from: &from, to: &to, memory: self.memory, monitor: capped.as_ref(), check };
        if self.packs {
            pack::pack(&work, &self.blocks)?
        } else {
            recode::recode(&work, &self.blocks)?
        }
        monitor.map_or(Ok(()), |monitor| monitor.report(left.load(Relaxed)))
    }

    pub(super) fn to_json(&self) -> Json {
        let end = |end: &End| {
            let mut document = end.metadata.document();
            if let Json::Object(fields) = &mut document {
                fields.shift_remove("attributes");
            }
            Json::array([end.scratch.clone().into(), document])
        };
        let block = |block: &Block| {
            let region = Json::array(block.region.iter().map(|side| [side.start, side.end]));
            let cells = block.cells.as_ref().map(|cells| Json::array(cells.iter().map(|cell| cell.to_vec())));
            Json::array([region, cells.into()])
        };
        Json::object([
            ("path", self.path.as_str().into()),
            ("from", end(&self.from)),
            ("to", end(&self.to)),
            ("packs", self.packs.into()),
            ("memory", self.memory.into()),
            ("weight", self.weight.into()),
            ("blocks", Json::array(self.blocks.iter().map(block))),
        ])
    }

    pub(super) fn from_json(json: &Json, registry: &Registry) -> Option<Self> {
        let end = |key| {
            let [scratch, document] = json.get(key)?.as_array()? else { return None };
            let metadata = ArrayMetadata::parse(document, registry).ok()?;
            Some(End { scratch: scratch.as_str().map(str::to_owned), metadata })
        };
        let numbers = |json: &Json| json.as_array()?.iter().map(Json::as_u64).collect::<Option<Coords>>();
        let block = |json: &Json| {
            let [region, cells] = json.as_array()? else { return None };
            let side = |side| numbers(side).and_then(|ends| Some(*ends.first()?..*ends.get(1)?));
            let cells = match cells.as_array() {
                Some(cells) => Some(cells.iter().map(numbers).collect::<Option<_>>()?),
                None => None,
            };
            Some(Block { region: region.as_array()?.iter().map(side).collect::<Option<_>>()?, cells })
        };
        Some(Self {
            path: json.get("path")?.as_str()?.to_owned(),
            from: end("from")?,
            to: end("to")?,
            packs: json.get("packs")?.as_bool()?,
            memory: json.get("memory")?.as_u64()?,
            weight: json.get("weight")?.as_u64()?,
            blocks: json.get("blocks")?.as_array()?.iter().map(block).collect::<Option<_>>()?,
        })
    }
}

/// Passes on reports until `left` is used up, since a part's weight is only an estimate.
fn capped(monitor: Monitor, left: Arc<AtomicU64>) -> Monitor {
    Monitor::new(move |bytes| {
        let before =
            left.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(bytes))).unwrap_or(0);
        if monitor.report(bytes.min(before)).is_ok() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })
}
