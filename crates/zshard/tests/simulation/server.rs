//! An object store in memory, and the network in front of it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use zshard::store::protocol::History;

use crate::model::{Contents, FILL, Model, SHARD, parse_metadata, parse_shard};

const METADATA: &str = "zarr.json";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Service {
    /// A version is a hash of the value, as on S3.
    Hashed,
    /// The same, but a delete's condition is ignored, as on MinIO, and the writers have found that out.
    HashedWithoutDeletes,
    /// No version comes twice, as on Google and Azure.
    Numbered,
}

/// A part of the protocol that is taken out behind the writers' backs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Flaw {
    IgnoresReplace,
    IgnoresCreate,
    IgnoresDelete,
    NoStamps,
    NoRestamps,
    NoPins,
}

#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub(crate) bytes: Arc<[u8]>,
    pub(crate) tag: u64,
    pub(crate) history: History,
}

/// A request to change a key.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    /// The number of the call that sent it, unless that is part of the set-up.
    pub(crate) call: Option<usize>,
    pub(crate) key: String,
    /// The version that it replaces, or `None` if it creates the key.
    pub(crate) base: Option<u64>,
    /// `None` deletes.
    pub(crate) value: Option<(Arc<[u8]>, History)>,
}

/// What the network does with a request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Busy,
    RequestLost,
    AnswerLost,
    /// The writer stops waiting, and it arrives later.
    Late,
    /// It is answered, and a copy arrives later.
    RepeatedLater,
    /// A copy arrives first, and the writer gets the second answer.
    RepeatedAtOnce,
    /// The writer's process ends, and it arrives later.
    Kill,
}

pub(crate) struct World {
    pub(crate) random: fastrand::Rng,
    pub(crate) service: Service,
    pub(crate) flaw: Option<Flaw>,
    /// The chance that a change meets a fault.
    pub(crate) fault_rate: f32,
    pub(crate) objects: BTreeMap<String, Stored>,
    pub(crate) pins: BTreeSet<String>,
    pub(crate) on_their_way: Vec<Change>,
    pub(crate) model: Model,
    pub(crate) report: Report,
    generation: u64,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) violation: Option<String>,
    pub(crate) trace: Vec<String>,
    pub(crate) requests: u64,
    pub(crate) faults: u64,
    pub(crate) acknowledged: u64,
    pub(crate) failed: u64,
}

impl World {
    pub(crate) fn new(random: fastrand::Rng, service: Service, flaw: Option<Flaw>) -> Self {
        let (objects, pins, on_their_way, model, report) = Default::default();
        Self {
            random,
            service,
            flaw,
            fault_rate: 0.0,
            objects,
            pins,
            on_their_way,
            model,
            report,
            generation: 0,
        }
    }

    pub(crate) fn read_fails(&mut self) -> bool {
        self.report.requests += 1;
        let fails = self.random.f32() < self.fault_rate / 50.0;
        self.report.faults += u64::from(fails);
        fails
    }

    pub(crate) fn fault(&mut self, change: &Change) -> Option<Fault> {
        use Fault::*;
        self.report.requests += 1;
        if self.random.f32() >= self.fault_rate {
            return None;
        }
        let all = [
            Busy,
            RequestLost,
            AnswerLost,
            AnswerLost,
            Late,
            Late,
            Late,
            RepeatedLater,
            RepeatedAtOnce,
            Kill,
        ];
        // The stated limit: a writer cannot pin a key against a copy of its request that it knows nothing of.
        let fault =
            self.random.choice(all).filter(|&fault| fault != RepeatedLater || change.base.is_some())?;
        self.report.faults += 1;
        self.report.trace.push(format!("  {:?} {}: {fault:?}", change.call, change.key));
        Some(fault)
    }

    /// Carries out `change` if its condition holds, and checks what readers then find.
    pub(crate) fn apply(&mut self, change: &Change) -> bool {
        let Change { call, key, base, value } = change;
        let now = self.objects.get(key).map(|stored| stored.tag);
        let is_ignored = match (value, base) {
            (None, _) => {
                self.flaw == Some(Flaw::IgnoresDelete) || self.service == Service::HashedWithoutDeletes
            }
            (_, None) => self.flaw == Some(Flaw::IgnoresCreate),
            _ => self.flaw == Some(Flaw::IgnoresReplace),
        };
        if now != *base && !is_ignored {
            return value.is_none() && now.is_none();
        }
        match value.clone() {
            Some((bytes, history)) => {
                self.generation += 1;
                let mut hasher = DefaultHasher::new();
                bytes.hash(&mut hasher);
                let tag = if self.service == Service::Numbered { self.generation } else { hasher.finish() };
                self.objects.insert(key.clone(), Stored { bytes, tag, history })
            }
            None => self.objects.remove(key),
        };
        if let Some(call) = *call {
            let (shard, found) =
                (key.strip_prefix("c/").map(|number| number.parse().unwrap()), self.contents());
            let verb = if value.is_some() { "stores" } else { "deletes" };
            self.report.trace.push(format!("  {call} {verb} {key}: {:?}", found.values));
            let outcome = self.model.step(call, shard, found);
            self.check(outcome);
            shard.into_iter().filter(|_| value.is_none()).for_each(|shard| self.model.deleted(shard));
        }
        true
    }

    pub(crate) fn deliver_one(&mut self) {
        let change = self.on_their_way.swap_remove(self.random.usize(..self.on_their_way.len()));
        self.apply(&change);
    }

    pub(crate) fn check(&mut self, outcome: Result<(), String>) {
        self.report.violation = self.report.violation.take().or(outcome.err());
    }

    pub(crate) fn contents(&self) -> Contents {
        let (length, count) = parse_metadata(&self.objects[METADATA].bytes);
        let shard = |number| {
            self.objects.get(&format!("c/{number}")).map_or([FILL; SHARD], |s| parse_shard(&s.bytes))
        };
        Contents { values: (0..length.div_ceil(SHARD)).flat_map(shard).take(length).collect(), count }
    }
}
