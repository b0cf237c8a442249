//! The threads of one call.
//!
//! A loop borrows them from the pool when it has work to spare, so a small call stays on its own
//! thread. Loops nest: a thread that runs out of shards frees its place, and whoever is still
//! inside a shard invites a helper for that shard's chunks.
//!
//! A waiting thread never takes on other work, as it would in a work-stealing pool: it may hold
//! one shard's lock, and waiting for a second could deadlock with another process.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use super::pool::Team;
use super::sync::{Gate, lock};
use crate::{Error, Monitor, Result};

/// Work, in decoded bytes, that pays for waking a thread.
pub(crate) const WORTH_A_THREAD: usize = 64 << 10;

pub struct Workers {
    threads: usize,
    /// How many more threads may start. It dips below 0 while a thread that lent its place resumes.
    vacancies: AtomicIsize,
    /// Lets only `threads` compute at once, where more are started to wait for I/O.
    gate: Option<Gate>,
    monitor: Option<Monitor>,
    cancelled: AtomicBool,
}

impl Workers {
    /// At most `threads` compute, and `width` run, the caller included.
    pub fn new(threads: usize, width: usize, monitor: Option<Monitor>) -> Self {
        Self {
            threads,
            vacancies: AtomicIsize::new(isize::try_from(width.max(threads) - 1).unwrap_or(isize::MAX)),
            gate: (width > threads).then(|| Gate::new(threads - 1)),
            monitor,
            cancelled: AtomicBool::new(false),
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Tells the monitor of `bytes` more done, and fails if the call is to stop.
    pub fn report(&self, bytes: usize) -> Result<()> {
        let Some(monitor) = &self.monitor else { return Ok(()) };
        if self.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        monitor.report(bytes as u64).inspect_err(|_| self.cancelled.store(true, Relaxed))
    }

    /// Runs `wait`, which blocks without computing, and lets another thread compute meanwhile.
    #[inline]
    pub fn blocking<T>(&self, wait: impl FnOnce() -> T) -> T {
        let Some(gate) = &self.gate else { return wait() };
        gate.leave();
        let _back = Finally(|| gate.enter());
        wait()
    }

    /// Runs `task` for each number below `count`, begun in order, until one fails. Each takes about
    /// as long as decoding `cost` bytes.
    #[inline]
    pub fn for_each(
        &self,
        count: usize,
        cost: usize,
        task: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        if count.saturating_sub(1).saturating_mul(cost) < WORTH_A_THREAD {
            return (0..count).try_for_each(task);
        }
        self.share(count, cost, &task)
    }

    fn share(&self, count: usize, cost: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        let shared =
            Loop { workers: self, task, count, cost, next: AtomicUsize::new(0), failure: Mutex::new(None) };
        Team::scope(self.gate.is_none(), &|team| shared.help(team), |team| shared.lead(team));
        lock(&shared.failure).take().map_or(Ok(()), Err)
    }
}

struct Loop<'a> {
    workers: &'a Workers,
    task: &'a (dyn Fn(usize) -> Result<()> + Sync),
    count: usize,
    cost: usize,
    next: AtomicUsize,
    failure: Mutex<Option<Error>>,
}

impl Loop<'_> {
    fn lead(&self, team: &Team) {
        // On a panic too: the helpers may need this thread's turn at the gate to finish.
        let _joined = Finally(|| self.join(team));
        self.work(team);
    }

    fn join(&self, team: &Team) {
        let workers = self.workers;
        if team.is_alone() {
            return;
        }
        // Its own place is free too, while it waits.
        workers.vacancies.fetch_add(team.withdraw() as isize + 1, Relaxed);
        workers.blocking(|| team.wait(|| workers.report(0).unwrap_or_else(|error| self.fail(error))));
        workers.vacancies.fetch_sub(1, Relaxed);
    }

    fn help(&self, team: &Team) {
        let Workers { vacancies, gate, .. } = self.workers;
        gate.iter().for_each(Gate::enter);
        let _gone = Finally(|| {
            gate.iter().for_each(Gate::leave);
            vacancies.fetch_add(1, Relaxed);
        });
        self.work(team);
    }

    fn work(&self, team: &Team) {
        // A panic ends the loop for everyone.
        let _over = Finally(|| self.next.store(self.count, Relaxed));
        let take_vacancy =
            || self.workers.vacancies.fetch_update(Relaxed, Relaxed, |free| (free > 0).then(|| free - 1));
        while let Ok(number) = self.next.fetch_update(Relaxed, Relaxed, |n| (n < self.count).then_some(n + 1))
        {
            if (self.count - number - 1).saturating_mul(self.cost) >= WORTH_A_THREAD && take_vacancy().is_ok()
            {
                team.invite();
            }
            if let Err(error) = (self.task)(number).and_then(|()| self.workers.report(0)) {
                self.fail(error);
            }
        }
    }

    /// Keeps the first real error: jobs that only followed a failed one report `Cancelled`.
    fn fail(&self, error: Error) {
        self.next.store(self.count, Relaxed);
        let mut failure = lock(&self.failure);
        if matches!(*failure, None | Some(Error::Cancelled)) {
            *failure = Some(error);
        }
    }
}

/// Runs a step when its scope ends, by a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
