//! The threads of one call.
//!
//! A loop borrows them from the pool when it has work to spare, so a small call stays on its own
//! thread. Loops nest: a thread that runs out of shards frees its place, and whoever is still
//! inside a shard invites a helper for that shard's chunks.
//!
//! A waiting thread never takes on other work, as it would in a work-stealing pool: it may hold
//! one shard's lock, and waiting for a second could deadlock with another process.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use zarr_store::PerProcess;
use zarr_store::patience::{self, Check, Wait, Watch};

use super::pool::{Demand, Lane, Pool};
use super::primitives::lock;
use super::sync::Gate;
use super::team::Team;
use crate::{Error, Monitor, Result};

/// Work, in decoded bytes, that pays for waking a thread.
pub(crate) const WORTH_A_THREAD: usize = 64 << 10;

/// More than any machine runs, and few enough to multiply by.
const MAX_THREADS: usize = 1 << 16;

/// The pool of this process. A forked child starts its own.
pub(crate) fn pool() -> &'static Pool {
    static POOL: PerProcess<Pool> = PerProcess::new();
    POOL.get()
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
    }
}

/// How many threads a call may use, its own included.
#[derive(Debug, Clone, Copy)]
pub struct Width {
    /// Those that compute at once.
    pub computing: usize,
    /// All of them, where more are started to wait for I/O.
    pub running: usize,
    /// The buffers of each.
    pub bytes: usize,
}

impl Width {
    /// `threads` compute, or one for each core, and `waiting` may wait for I/O.
    pub(crate) fn new(threads: Option<NonZeroUsize>, waiting: usize, bytes: usize) -> Self {
        let computing = threads.map_or_else(|| pool().cores(), NonZeroUsize::get).min(MAX_THREADS);
        Self { computing, running: waiting.clamp(computing, MAX_THREADS), bytes }
    }

    pub(crate) fn demand(&self) -> Demand {
        let lane = if self.running > self.computing { Lane::Waiting } else { Lane::Computing };
        Demand { lane, threads: self.running.max(pool().cores()), bytes: self.bytes }
    }
}

pub struct Workers {
    width: Width,
    /// How many more threads may start. It dips below 0 while a thread that lent its place resumes.
    vacancies: OnceLock<Arc<AtomicIsize>>,
    /// Lets only some compute at once, where more are started to wait for I/O.
    gate: Option<Gate>,
    /// `None` if nothing can stop the call.
    stop: Option<(Arc<Stop>, Watch)>,
}

/// Whether a call is to stop. Once one of its threads has learnt that, all know.
struct Stop {
    monitor: Option<Monitor>,
    /// What watched the calling thread's waits before the call began.
    outer: Option<Arc<dyn Check>>,
    cancelled: AtomicBool,
}

impl Stop {
    fn report(&self, bytes: usize) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        let reported = self.monitor.as_ref().map_or(Ok(()), |monitor| monitor.report(bytes as u64));
        reported.inspect_err(|_| self.cancelled.store(true, Relaxed))
    }
}

impl Check for Stop {
    fn go_on(&self, wait: Wait) -> ControlFlow<()> {
        if self.report(0).is_ok() && self.outer.as_ref().is_none_or(|outer| outer.go_on(wait).is_continue()) {
            return ControlFlow::Continue(());
        }
        self.cancelled.store(true, Relaxed);
        ControlFlow::Break(())
    }
}

impl Workers {
    /// While they live, `monitor` can also end the waits of this thread.
    pub fn new(width: Width, monitor: Option<Monitor>) -> Self {
        let outer = patience::innermost();
        let stop = (monitor.is_some() || outer.is_some()).then(|| {
            let stop = Arc::new(Stop { monitor, outer, cancelled: AtomicBool::new(false) });
            (Arc::clone(&stop), patience::watch(stop))
        });
        let gate = (width.running > width.computing).then(|| Gate::new(width.computing - 1));
        Self { width, vacancies: OnceLock::new(), gate, stop }
    }

    pub fn width(&self) -> Width {
        self.width
    }

    /// How many compute at once.
    pub fn threads(&self) -> usize {
        self.width.computing
    }

    /// Tells the monitor of `bytes` more done, and fails if the call is to stop.
    pub fn report(&self, bytes: usize) -> Result<()> {
        self.stop.as_ref().map_or(Ok(()), |(stop, _)| stop.report(bytes))
    }

    fn vacancies(&self) -> &Arc<AtomicIsize> {
        self.vacancies.get_or_init(|| Arc::new(AtomicIsize::new(self.width.running as isize - 1)))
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
        Team::scope(
            pool(),
            self.width.demand(),
            Arc::clone(self.vacancies()),
            &|team| shared.help(team),
            |team| shared.lead(team),
        );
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
        team.withdraw();
        // Its own place is free too, while it waits.
        workers.vacancies().fetch_add(1, Relaxed);
        // Only this thread may be able to learn that the call is to stop, as with a signal in Python.
        let look_up = || patience::check(Wait::Other).unwrap_or_else(|error| self.fail(error.into()));
        workers.blocking(|| team.wait(look_up));
        workers.vacancies().fetch_sub(1, Relaxed);
    }

    fn help(&self, team: &Team) {
        let Workers { gate, stop, .. } = self.workers;
        let _watch = stop.as_ref().map(|(stop, _)| patience::watch(stop.clone()));
        gate.iter().for_each(Gate::enter);
        let _gone = Finally(|| gate.iter().for_each(Gate::leave));
        self.work(team);
    }

    fn work(&self, team: &Team) {
        // A panic ends the loop for everyone.
        let _over = Finally(|| self.next.store(self.count, Relaxed));
        while let Ok(number) = self.next.fetch_update(Relaxed, Relaxed, |n| (n < self.count).then_some(n + 1))
        {
            if (self.count - number - 1).saturating_mul(self.cost) >= WORTH_A_THREAD {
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
