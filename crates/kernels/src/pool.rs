//! Worker threads that help a caller with its work.
//!
//! The caller starts at once and the workers join as they wake, so a short job never waits for a hand-over. A job
//! lives on its caller's stack, so nothing is allocated. Jobs may start other jobs.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::fork::generation;

/// How long an idle thread stays awake. It bridges the gaps between the operations of a program.
const SPIN: Duration = Duration::from_micros(200);

/// Does one piece of a job, or returns false if none is left.
pub(crate) type Piece<'a> = &'a (dyn Fn() -> bool + Sync);

struct Job<'a> {
    piece: Piece<'a>,
    /// Threads that are inside `piece`, other than the caller. It changes only under the pool's lock.
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    /// Keeps a panic for the caller, who must not unwind while helpers use its stack.
    fn guard<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|panic| *lock(&self.panic) = Some(panic)).ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
struct OpenJob(*const Job<'static>);

// SAFETY: a `Job` is `Sync`, and the pointer is followed only as `Shared::help` explains.
unsafe impl Send for OpenJob {}

#[derive(Default)]
struct State {
    open: Vec<OpenJob>,
    sleepers: usize,
    /// Sleepers that wait for their helpers, and not only for work.
    sleeping_callers: usize,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// The length of `State::open`, for threads that spin.
    open: AtomicUsize,
    /// One while the pool exists.
    alive: AtomicUsize,
}

pub(crate) struct Pool {
    shared: Arc<Shared>,
    threads: usize,
    generation: u32,
}

impl Pool {
    /// `threads` counts the caller.
    pub(crate) fn new(threads: usize) -> std::io::Result<Self> {
        let state = Mutex::new(State { open: Vec::with_capacity(4 * threads), ..State::default() });
        let pool = Self {
            shared: Arc::new(Shared { state, alive: 1.into(), ..Shared::default() }),
            threads,
            generation: generation(),
        };
        for number in 1..threads {
            let (shared, builder) = (Arc::clone(&pool.shared), std::thread::Builder::new());
            builder
                .name(format!("halfstep-{number}"))
                .spawn(move || shared.help_until_zero(&shared.alive))?;
        }
        Ok(pool)
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// In a forked child it has not, and even its lock may be lost.
    pub(crate) fn has_its_threads(&self) -> bool {
        self.generation == generation()
    }

    /// Offers `piece` to the workers, runs `own`, and then joins them until no piece is left.
    pub(crate) fn share<R>(&self, piece: Piece<'_>, own: impl FnOnce() -> R) -> R {
        let (shared, job) = (&self.shared, Job { piece, helpers: 0.into(), panic: Mutex::new(None) });
        let open = OpenJob(std::ptr::from_ref(&job).cast());
        shared.publish(open);
        let result = job.guard(|| {
            let result = own();
            while piece() {}
            result
        });
        shared.withdraw(&mut lock(&shared.state), open);
        shared.help_until_zero(&job.helpers);
        if let Some(panic) = lock(&job.panic).take() {
            resume_unwind(panic);
        }
        result.expect("only a panic leaves no result")
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pool({})", self.threads)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if !self.has_its_threads() {
            return;
        }
        let _state = lock(&self.shared.state);
        self.shared.alive.store(0, Ordering::Release);
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn publish(&self, job: OpenJob) {
        let mut state = lock(&self.state);
        state.open.push(job);
        self.open.store(state.open.len(), Ordering::Relaxed);
        let sleepers = state.sleepers;
        drop(state);
        if sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn withdraw(&self, state: &mut State, job: OpenJob) {
        state.open.retain(|&open| open != job);
        self.open.store(state.open.len(), Ordering::Relaxed);
    }

    /// Does one piece of a job, if there is one. Workers take the oldest, whose pieces tend to be the largest. A
    /// caller takes the newest, to be back soon.
    fn help(&self, is_caller: bool) {
        let state = lock(&self.state);
        let Some(&open) = (if is_caller { state.open.last() } else { state.open.first() }) else { return };
        // SAFETY: `Pool::share` keeps the job alive until it has withdrawn it and `helpers` is zero. It is still
        // open, this thread counts itself before the lock is released, and uses the job no more after uncounting.
        let (job, helpers) = unsafe { (&*open.0, &(*open.0).helpers) };
        helpers.fetch_add(1, Ordering::Relaxed);
        drop(state);

        let has_more = job.guard(job.piece) == Some(true);
        let mut state = lock(&self.state);
        if !has_more {
            self.withdraw(&mut state, open);
        }
        if helpers.fetch_sub(1, Ordering::Release) == 1 && state.sleeping_callers > 0 {
            self.changed.notify_all();
        }
    }

    fn help_until_zero(&self, count: &AtomicUsize) {
        let (is_caller, mut idle_since) = (usize::from(!std::ptr::eq(count, &self.alive)), None);
        while count.load(Ordering::Acquire) > 0 {
            if self.open.load(Ordering::Relaxed) > 0 {
                self.help(is_caller == 1);
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN {
                // Not a busy loop, since there may be more threads than cores.
                std::thread::yield_now();
            } else {
                let mut state = lock(&self.state);
                (state.sleepers, state.sleeping_callers) =
                    (state.sleepers + 1, state.sleeping_callers + is_caller);
                if state.open.is_empty() && count.load(Ordering::Acquire) > 0 {
                    state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                }
                (state.sleepers, state.sleeping_callers) =
                    (state.sleepers - 1, state.sleeping_callers - is_caller);
                idle_since = None;
            }
        }
    }
}

/// No lock here is held while an invariant is broken, so poisoning means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
