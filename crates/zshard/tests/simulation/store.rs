//! One writer's connection to the simulated server. All that it decides, it leaves to the real protocol.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use zshard::store::protocol::{self, Answer, Goal, History, Key, Removal, Sending, Stamp};
use zshard::store::{Blob, Error, Object, Result, Store, Traits, Update};

use crate::server::{Change, Fault, Flaw, Service, Stored, World};

pub(crate) struct Connection {
    world: Arc<Mutex<World>>,
    retries: u32,
    pub(crate) process: Mutex<Process>,
}

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) call: Option<usize>,
    /// Nothing that it sends from here on arrives.
    pub(crate) is_killed: bool,
}

/// Lets the scheduler run other writers.
fn give_way() {
    if generator::is_generator() {
        #[expect(deprecated, reason = "the engine lies between here and the coroutine's scope")]
        generator::yield_with(());
    }
}

fn broken(key: &str) -> Error {
    Error::io(key, io::ErrorKind::ConnectionAborted)
}

impl Connection {
    pub(crate) fn new(world: &Arc<Mutex<World>>, retries: u32) -> Arc<Self> {
        Arc::new(Self { world: Arc::clone(world), retries, process: Mutex::default() })
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// A request that is safe to repeat, so that it either gets through or fails.
    fn ask<T>(&self, key: &str, request: impl FnOnce(&mut World) -> T) -> Result<T> {
        give_way();
        if self.process.lock().unwrap().is_killed || self.world().read_fails() {
            return Err(broken(key));
        }
        Ok(request(&mut self.world()))
    }

    fn get(&self, key: &str) -> Result<Option<Stored>> {
        self.ask(key, |world| world.objects.get(key).cloned())
    }

    fn send(&self, change: &Change) -> Answer {
        give_way();
        let (mut process, mut world) = (self.process.lock().unwrap(), self.world());
        if process.is_killed {
            return Answer::Failed(broken(&change.key));
        }
        let fault = world.fault(change);
        if matches!(fault, Some(Fault::AnswerLost | Fault::RepeatedAtOnce)) {
            world.apply(change);
        }
        if matches!(fault, Some(Fault::Late | Fault::RepeatedLater | Fault::Kill)) {
            world.on_their_way.push(change.clone());
        }
        process.is_killed = fault == Some(Fault::Kill);
        match fault {
            None | Some(Fault::RepeatedLater | Fault::RepeatedAtOnce) => {
                if world.apply(change) {
                    Answer::Done
                } else {
                    Answer::Refused
                }
            }
            Some(Fault::Busy) => Answer::TurnedAway(broken(&change.key)),
            Some(_) => Answer::Lost(broken(&change.key)),
        }
    }
}

fn object(stored: &Stored) -> Arc<dyn Object> {
    Arc::new(Blob::new(stored.bytes.to_vec()))
}

impl Store for Connection {
    fn open(&self, key: &str) -> Result<Option<Arc<dyn Object>>> {
        Ok(self.get(key)?.as_ref().map(object))
    }

    fn update(&self, key: &str) -> Result<Box<dyn Update + '_>> {
        Ok(Box::new(Draft {
            connection: self,
            key: key.to_owned(),
            seen: None,
            bytes: Vec::new(),
            stamp: None,
        }))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.ask(prefix, |world| {
            world.objects.keys().filter(|key| key.starts_with(prefix)).cloned().collect()
        })
    }

    fn traits(&self) -> Traits {
        Traits::remote().with_requests(1)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connection")
    }
}

struct Draft<'a> {
    connection: &'a Connection,
    key: String,
    seen: Option<Option<Stored>>,
    bytes: Vec<u8>,
    stamp: Option<Stamp>,
}

impl Draft<'_> {
    fn seen(&mut self) -> Result<Option<Stored>> {
        if self.seen.is_none() {
            self.seen = Some(self.connection.get(&self.key)?);
        }
        Ok(self.seen.clone().flatten())
    }

    fn change(&mut self, bytes: Option<Arc<[u8]>>) -> Result<()> {
        let (seen, call) = (self.seen()?, self.connection.process.lock().unwrap().call);
        let base = seen.as_ref().map_or_else(History::absent, |seen| seen.history.clone());
        let value = bytes.map(|bytes| (bytes, base.next()));
        let change = Change { call, key: self.key.clone(), base: seen.map(|seen| seen.tag), value };
        let goal = change.value.as_ref().map_or(Goal::Absence, |(_, history)| Goal::Value(history));
        protocol::change(self, &base, goal, |sending| {
            let mut change = change.clone();
            if let (Sending::Restamped, Some(stamp), Some((bytes, _))) =
                (sending, self.stamp, &mut change.value)
                && self.connection.world().flaw != Some(Flaw::NoRestamps)
            {
                protocol::restamp(Arc::make_mut(bytes), stamp);
            }
            self.connection.send(&change)
        })
    }
}

impl Key for Draft<'_> {
    fn name(&self) -> &str {
        &self.key
    }

    fn look(&self) -> Result<History> {
        Ok(self.connection.get(&self.key)?.map_or_else(History::absent, |stored| stored.history))
    }

    fn pin(&self) -> Result<()> {
        self.connection.ask(&self.key, |world| {
            world.pins.extend((world.flaw != Some(Flaw::NoPins)).then(|| self.key.clone()));
        })
    }

    fn pause(&self, spent: &mut u32, _: &Error) -> Result<bool> {
        *spent += 1;
        Ok(*spent <= self.connection.retries)
    }
}

impl Update for Draft<'_> {
    fn current(&mut self) -> Result<Option<Arc<dyn Object>>> {
        Ok(self.seen()?.as_ref().map(object))
    }

    fn stamp(&mut self) -> Option<Stamp> {
        let world = self.connection.world();
        self.stamp =
            (world.service != Service::Numbered && world.flaw != Some(Flaw::NoStamps)).then(protocol::stamp);
        self.stamp
    }

    fn removal(&mut self) -> Result<Removal> {
        if self.seen()?.is_none() {
            return Ok(Removal::Needless);
        }
        let is_unsafe = |world: &mut World| {
            world.service == Service::HashedWithoutDeletes || world.pins.contains(&self.key)
        };
        Ok(if self.connection.ask(&self.key, is_unsafe)? { Removal::Unsafe } else { Removal::Safe })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn copy(&mut self, range: Range<u64>) -> Result<()> {
        let old = self.seen()?.expect("there is a value to copy from");
        self.write(&old.bytes[range.start as usize..range.end as usize])
    }

    fn write_head(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn commit(mut self: Box<Self>, _sync: bool) -> Result<()> {
        let bytes = std::mem::take(&mut self.bytes);
        self.change(Some(bytes.into()))
    }

    fn delete(mut self: Box<Self>) -> Result<()> {
        if self.seen()?.is_none() { Ok(()) } else { self.change(None) }
    }
}
