//! Idle threads, lent to whichever loop asks.
//!
//! The pool belongs to the process, so a forked child starts its own. It grows on demand, and a thread
//! that stays idle ends. An invitation that no thread has taken up is simply withdrawn: on a busy
//! machine a loop never waits for help that did not come.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use zarr_store::PerProcess;

use super::sync::lock;

/// Waking a thread takes a good part of a small read, so one that expects work soon waits this long awake.
const SPIN: Duration = Duration::from_micros(150);

/// How long an idle thread lives.
const LINGER: Duration = Duration::from_millis(500);

/// How often a loop's owner looks up while it waits for its helpers.
const POLL: Duration = Duration::from_millis(50);

static POOL: PerProcess<Pool> = PerProcess::new();

#[derive(Default)]
struct Pool {
    queue: Mutex<Queue>,
    invited: Condvar,
    /// Counts invitations, for threads that wait awake.
    sent: AtomicUsize,
}

#[derive(Default)]
struct Queue {
    invitations: VecDeque<Team>,
    idle: usize,
}

type Help<'a> = dyn Fn(&Team) + Sync + 'a;

/// The helpers of one loop. It is only ever lent, so none can be invited once [`Team::scope`] returns.
pub(super) struct Team(Arc<Shared>);

struct Shared {
    /// Valid while `pending` is above 0.
    help: *const Help<'static>,
    /// Invitations that are queued, or being followed.
    pending: AtomicUsize,
    spins: bool,
    owner: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the pointer is a shared reference to a `Sync` value.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Team {
    /// Runs `lead`, while a thread of the pool runs `help` for each [`invite`](Self::invite). Returns when
    /// all have ended. `spins` says that there is a core for each of them.
    pub(super) fn scope(spins: bool, help: &Help<'_>, lead: impl FnOnce(&Self)) {
        // SAFETY: only the lifetime changes, and this function waits for every use, also on a panic.
        let help = unsafe { std::mem::transmute::<*const Help<'_>, *const Help<'static>>(help) };
        let (pending, owner) = (AtomicUsize::new(0), thread::current());
        let team = Self(Arc::new(Shared { help, pending, spins, owner, panic: Mutex::new(None) }));
        let led = panic::catch_unwind(AssertUnwindSafe(|| lead(&team)));
        team.wait(|| _ = team.withdraw());
        if let Some(payload) = led.err().or_else(|| lock(&team.0.panic).take()) {
            panic::resume_unwind(payload);
        }
    }

    pub(super) fn invite(&self) {
        let pool = POOL.get();
        self.0.pending.fetch_add(1, Relaxed);
        let mut queue = lock(&pool.queue);
        queue.invitations.push_back(Self(Arc::clone(&self.0)));
        let short_of_threads = queue.invitations.len() > queue.idle;
        queue.idle += usize::from(short_of_threads);
        drop(queue);
        pool.sent.fetch_add(1, Relaxed);
        if !short_of_threads {
            pool.invited.notify_one();
        } else if thread::Builder::new().name("zshard".into()).spawn(|| pool.serve()).is_err() {
            // The loop is merely slower.
            lock(&pool.queue).idle -= 1;
        }
    }

    /// Takes back the invitations that no thread has taken up, and says how many.
    pub(super) fn withdraw(&self) -> usize {
        let invitations = &mut lock(&POOL.get().queue).invitations;
        let before = invitations.len();
        invitations.retain(|team| !Arc::ptr_eq(&team.0, &self.0));
        self.0.pending.fetch_sub(before - invitations.len(), AcqRel);
        before - invitations.len()
    }

    /// Whether no invitation is queued or being followed.
    pub(super) fn is_alone(&self) -> bool {
        self.0.pending.load(Acquire) == 0
    }

    /// Waits until the owner is alone, and calls `meanwhile` now and then.
    pub(super) fn wait(&self, mut meanwhile: impl FnMut()) {
        if self.0.spins {
            spin_until(|| self.is_alone());
        }
        while !self.is_alone() {
            meanwhile();
            thread::park_timeout(POLL);
        }
    }
}

impl Pool {
    /// The life of a thread. It begins counted as idle.
    fn serve(&self) {
        while let Some(team) = self.next() {
            // SAFETY: this invitation is still pending, so `Team::scope` has not returned.
            let help = unsafe { &*team.0.help };
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| help(&team))) {
                *lock(&team.0.panic) = Some(payload);
            }
            let mut queue = lock(&self.queue);
            queue.idle += 1;
            let (sent, more) = (self.sent.load(Relaxed), !queue.invitations.is_empty());
            drop(queue);
            if team.0.pending.fetch_sub(1, AcqRel) == 1 {
                team.0.owner.unpark();
            }
            if team.0.spins && !more {
                spin_until(|| self.sent.load(Relaxed) != sent);
            }
        }
    }

    fn next(&self) -> Option<Team> {
        let waited =
            self.invited.wait_timeout_while(lock(&self.queue), LINGER, |queue| queue.invitations.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        queue.invitations.pop_front()
    }
}

fn spin_until(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < SPIN {
        std::hint::spin_loop();
    }
}
