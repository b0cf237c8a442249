//! What an unfinished conversion keeps in the store, for other processes and for a later try.
//!
//! | Key | Holds |
//! |---|---|
//! | `.zshard-convert.json` | The [`State`]. It comes first and goes last, so what is beside it is ours |
//! | `.zshard-convert/parts` | Each part as JSON, then where each begins |
//! | `.zshard-convert/nodes` | The target's documents |
//! | `.zshard-convert/done/` | A key for each finished part, and for each finished stage |
//! | `.zshard-convert/scratch/` | Intermediate arrays |
//! | `.zshard-convert/new/` | The result, while an old target is still in its place |

use zarr_meta::{Document, Json};

use super::part::{NewNode, Part};
use super::passes::Method;
use zshard_engine::folder::Folder;
use zshard_engine::node::{self, Room};
use zshard_engine::{Error, Result};

pub(super) const STATE: &str = ".zshard-convert.json";
pub(super) const FOLDER: &str = ".zshard-convert";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// The folder is claimed. Nothing else in it is of value, but an old target.
    Claimed,
    /// Parts can run.
    Running,
    /// Every chunk is stored; the intermediates may be gone.
    Stored,
    /// The result is whole, and the old target that it replaces is gone.
    Vacated,
    /// The target is complete.
    Published,
}

const PHASES: [Phase; 5] = [Phase::Claimed, Phase::Running, Phase::Stored, Phase::Vacated, Phase::Published];

#[derive(Debug, Clone)]
pub(super) struct State {
    pub(super) phase: Phase,
    /// Whether there was an old target, so that the result is made beside it.
    pub(super) room: Room,
    pub(super) settings: u64,
    pub(super) contents: Option<u64>,
    /// How many parts each stage has.
    pub(super) stages: Vec<u64>,
    pub(super) work: u64,
    pub(super) arrays: Vec<(String, Method)>,
}

impl State {
    pub(super) fn is_same_conversion(&self, other: &Self) -> bool {
        (self.settings, self.contents, self.room) == (other.settings, other.contents, other.room)
    }

    fn to_json(&self) -> Json {
        let array = |(path, method): &(String, Method)| Json::array([path.clone(), method.to_string()]);
        Json::object([
            ("about", "An unfinished conversion. The same `zshard convert` command resumes it.".into()),
            ("phase", format!("{:?}", self.phase).into()),
            ("replaces", (self.room == Room::Taken).into()),
            ("settings", self.settings.into()),
            ("contents", self.contents.into()),
            ("stages", self.stages.clone().into()),
            ("work", self.work.into()),
            ("arrays", Json::array(self.arrays.iter().map(array))),
        ])
    }

    fn from_json(json: &Json) -> Option<Self> {
        let array = |json: &Json| {
            let [path, name] = json.as_array()? else { return None };
            let method =
                Method::ALL.into_iter().find(|method| Some(&*method.to_string()) == name.as_str())?;
            Some((path.as_str()?.to_owned(), method))
        };
        let phase = json.get("phase")?.as_str()?;
        Some(Self {
            phase: PHASES.into_iter().find(|known| format!("{known:?}") == phase)?,
            room: if json.get("replaces").and_then(Json::as_bool) == Some(true) {
                Room::Taken
            } else {
                Room::Vacant
            },
            settings: json.get("settings")?.as_u64()?,
            contents: json.get("contents")?.as_u64(),
            stages: json.get("stages")?.as_array()?.iter().map(Json::as_u64).collect::<Option<_>>()?,
            work: json.get("work")?.as_u64()?,
            arrays: json.get("arrays")?.as_array()?.iter().map(array).collect::<Option<_>>()?,
        })
    }
}

pub(super) struct Journal<'a>(pub(super) &'a Folder);

impl Journal<'_> {
    fn key(&self, name: &str) -> String {
        self.0.key(&format!("{FOLDER}/{name}"))
    }

    fn damaged(&self, key: String) -> Error {
        Error::corrupt(key, "the record of the conversion is damaged: delete the target".to_owned())
    }

    fn get<T>(&self, key: String, parse: impl FnOnce(&Json) -> Option<T>) -> Result<Option<T>> {
        let Some(bytes) = self.0.store.get(&key, zarr_meta::MAX_DOCUMENT_BYTES as u64)? else {
            return Ok(None);
        };
        Json::parse(bytes).ok().as_ref().and_then(parse).map(Some).ok_or_else(|| self.damaged(key))
    }

    pub(super) fn put(&self, key: String, bytes: &[u8]) -> Result<()> {
        let mut update = self.0.store.update(&key)?;
        update.write(bytes)?;
        self.commit(key, update)
    }

    fn commit(&self, key: String, update: Box<dyn zarr_store::Update + '_>) -> Result<()> {
        update.commit(self.0.options.sync)?;
        if self.0.options.sync {
            self.0.store.sync_folders(&[key])?;
        }
        Ok(())
    }

    pub(super) fn state(&self) -> Result<Option<State>> {
        self.get(self.0.key(STATE), State::from_json)
    }

    pub(super) fn set_state(&self, state: &State) -> Result<()> {
        self.put(self.0.key(STATE), format!("{:#}\n", state.to_json()).as_bytes())
    }

    /// Stores each part that `parts` hands over with its stage, and counts them into `state`.
    pub(super) fn set_parts(
        &self,
        parts: impl FnOnce(&mut dyn FnMut(usize, &Part) -> Result<()>) -> Result<()>,
        state: &mut State,
    ) -> Result<()> {
        let mut update = self.0.store.update(&self.key("parts"))?;
        let mut offsets = vec![0u64];
        parts(&mut |stage, part| {
            let line = format!("{}\n", part.to_json());
            offsets.push(offsets[offsets.len() - 1] + line.len() as u64);
            state.stages.resize(stage + 1, 0);
            state.stages[stage] += 1;
            state.work = state.work.saturating_add(part.weight);
            Ok(update.write(line.as_bytes())?)
        })?;
        update.write(&offsets.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
        self.commit(self.key("parts"), update)
    }

    pub(super) fn set_nodes(&self, nodes: &[NewNode]) -> Result<()> {
        let node = |node: &NewNode| {
            let mut document = node.document.to_json();
            if let Json::Object(fields) = &mut document {
                fields.insert("attributes".to_owned(), node.document.attributes().clone().into());
            }
            Json::array([node.path.as_str().into(), document, node.consolidated.into()])
        };
        self.put(self.key("nodes"), Json::array(nodes.iter().map(node)).to_string().as_bytes())
    }

    pub(super) fn nodes(&self) -> Result<Vec<NewNode>> {
        let node = |json: &Json| {
            let [path, document, consolidated] = json.as_array()? else { return None };
            let document = Document::from_json(document.clone()).ok()?;
            Some(NewNode { path: path.as_str()?.to_owned(), document, consolidated: consolidated.as_bool()? })
        };
        let nodes = self.get(self.key("nodes"), |json| json.as_array()?.iter().map(node).collect())?;
        nodes.ok_or_else(|| self.damaged(self.key("nodes")))
    }

    /// Reads one part, and none of the others.
    pub(super) fn part(
        &self,
        state: &State,
        stage: usize,
        part: u64,
        registry: &zarr_meta::Registry,
    ) -> Result<Part> {
        let damaged = || self.damaged(self.key("parts"));
        let object = self.0.store.open(&self.key("parts"))?.ok_or_else(damaged)?;
        let from_end = state.stages[stage..].iter().sum::<u64>() - part + 1;
        let mut ends = [[0; 8]; 2];
        object.read(object.size().checked_sub(8 * from_end).ok_or_else(damaged)?, ends.as_flattened_mut())?;
        let [start, end] = ends.map(u64::from_le_bytes);
        let mut line = Vec::new();
        object.read_append(start..end, &mut line).map_err(|error| match error {
            zarr_store::Error::Invalid(_) => damaged(),
            error => error.into(),
        })?;
        Json::parse(line).ok().and_then(|json| Part::from_json(&json, registry)).ok_or_else(damaged)
    }

    pub(super) fn is_done(&self, stage: usize, part: u64) -> Result<bool> {
        Ok(self.0.store.get(&self.key(&format!("done/{stage}/{part}")), 64)?.is_some())
    }

    pub(super) fn set_done(&self, stage: usize, part: u64) -> Result<()> {
        self.put(self.key(&format!("done/{stage}/{part}")), b"done")
    }

    /// Fails unless every part of the stages before `stage` is done.
    pub(super) fn require_before(&self, state: &State, stage: usize) -> Result<()> {
        for (stage, &parts) in state.stages[..stage].iter().enumerate() {
            // Saves each later part a listing.
            let summary = self.key(&format!("done/{stage}-all"));
            if self.0.store.get(&summary, 64)?.is_some() {
                continue;
            }
            let names = self.0.store.list_dir(&self.key(&format!("done/{stage}/")))?;
            let done =
                names.iter().filter(|name| name.parse().is_ok_and(|part: u64| part < parts)).count() as u64;
            if done < parts {
                return Err(Error::InvalidArgument(format!(
                    "only {done} of the {parts} parts of stage {stage} have run"
                )));
            }
            self.put(summary, b"done")?;
        }
        Ok(())
    }

    pub(super) fn remove_scratch(&self) -> Result<()> {
        Ok(self.0.store.delete_prefix(&self.key("scratch/"))?)
    }

    /// Removes the journal's folder.
    pub(super) fn remove_work(&self) -> Result<()> {
        Ok(self.0.store.delete_prefix(&self.key(""))?)
    }

    /// Removes the journal, its state last.
    pub(super) fn remove(&self) -> Result<()> {
        self.remove_work()?;
        Ok(self.0.store.delete(&self.0.key(STATE))?)
    }

    /// Removes all but the state, and first what would let the folder be opened.
    pub(super) fn discard_rest(&self) -> Result<()> {
        node::discard(self.0, &[STATE])
    }
}
