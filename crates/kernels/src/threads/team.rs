//! The calling thread with its helpers, and the ways in which they share work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::cores::{allowed_cores, fast_core_count, threads_from_environment, usable_core_count};
use super::crew::{Crew, MOST_PIECES};
use super::domains::Domains;
use super::openmp::OpenMp;
use super::pool::{Pool, STACK_BYTES};
use super::recording::{self, Event};
use super::sync::{Mutex, lock};
use super::tasks::Tasks;
use crate::IsaError;
use crate::memory::{self, MemoryError};
use crate::os::fork::without_fork;

/// More than any machine has cores. A larger count is a typing error that would stall the machine.
const MOST_THREADS: usize = 1024;
/// Idle pools kept for the next call.
const KEPT_POOLS: usize = 4;

/// The kernels or the threads that were asked for cannot be had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum MachineError {
    #[error(transparent)]
    Isa(#[from] IsaError),
    #[error("threads must be from 1 to {MOST_THREADS}, not {0}")]
    ThreadCount(usize),
    #[error("cannot start {0} threads: {1}")]
    ThreadStart(usize, String),
    #[error("starting {0} threads {1}")]
    ThreadMemory(usize, MemoryError),
}

/// The calling thread and any workers that help it. Outside a crew, [`for_each`](Self::for_each) allocates nothing.
#[derive(Clone, Debug)]
pub struct Team(Workers);

#[derive(Clone, Debug)]
enum Workers {
    None,
    Pool(Arc<Pool>),
    Crew(Arc<Crew>),
    OpenMp { runtime: OpenMp, threads: usize },
    Recorded { threads: usize },
}

impl Team {
    /// The calling thread alone.
    pub const SERIAL: Self = Self(Workers::None);

    /// A team of `threads`. By default the environment gives their number, or else each usable core gets one.
    pub fn new(threads: Option<usize>) -> Result<Self, MachineError> {
        Self::with_openmp(threads, None)
    }

    /// As [`new`](Self::new), with the threads of `runtime` where they can be had.
    pub fn with_openmp(threads: Option<usize>, runtime: Option<OpenMp>) -> Result<Self, MachineError> {
        let threads = threads.unwrap_or_else(default_threads);
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(MachineError::ThreadCount(threads));
        }
        if threads == 1 {
            return Ok(Self::SERIAL);
        }
        match runtime {
            Some(runtime) if runtime.is_usable() => Ok(Self(Workers::OpenMp { runtime, threads })),
            _ => Ok(Self(Workers::Pool(without_fork(|| shared_pool(threads))?))),
        }
    }

    /// A team whose workers are its own, and stay on `cores`. The caller should be [pinned](super::Pinned) there too.
    pub fn on_cores(cores: &[usize]) -> Result<Self, MachineError> {
        if cores.len() <= 1 {
            return Ok(Self::SERIAL);
        }
        Ok(Self(Workers::Pool(new_pool(cores.len(), cores)?)))
    }

    /// The calling thread alone, cutting its work as for so many `threads`. See [`recording`].
    pub fn recorded(threads: usize) -> Self {
        Self(Workers::Recorded { threads })
    }

    /// The number of threads.
    pub fn size(&self) -> usize {
        match &self.0 {
            Workers::None => 1,
            Workers::Pool(pool) => pool.threads,
            Workers::Crew(crew) => crew.size(),
            Workers::OpenMp { threads, .. } | Workers::Recorded { threads } => *threads,
        }
    }

    /// How many of its threads can run at the same moment. A crew gains nothing from more members than that.
    pub fn concurrency(&self) -> usize {
        match &self.0 {
            Workers::None => 1,
            Workers::Recorded { threads } => *threads,
            _ => self.size().min(usable_core_count()),
        }
    }

    /// Calls `work` on each item, in any order and on any member.
    pub fn for_each<I: Send>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(I) + Sync,
    ) {
        let items = items.into_iter().fuse();
        let (_, most_items) = items.size_hint();
        let threads = self.size().min(most_items.unwrap_or(usize::MAX));
        if threads <= 1 {
            return items.for_each(work);
        }
        match &self.0 {
            Workers::Recorded { .. } => recording::run_pieces(items, work),
            Workers::Crew(crew) => {
                let items: Vec<_> = items.map(|item| Mutex::new(std::iter::once(item))).collect();
                for round in items.chunks(MOST_PIECES) {
                    crew.run_round(round.len(), &|index| work_off(&round[index], &work));
                }
            }
            _ => {
                let items = Mutex::new(items);
                self.run_on(threads, &|_| work_off(&items, &work));
            }
        }
    }

    /// As [`for_each`](Self::for_each), on at most one member for each of `scratch`, which that member may use.
    pub fn for_each_with<S: Send, I>(
        &self,
        scratch: &mut [S],
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(&mut S, I) + Sync,
    ) {
        assert!(!scratch.is_empty());
        let items = Mutex::new(items.into_iter().fuse());
        self.for_each(scratch, |scratch| work_off(&items, |item| work(scratch, item)));
    }

    /// Calls `work` on each item, on any member, and returns the results in order.
    pub fn map<I: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> R + Sync,
    ) -> Vec<R> {
        if self.size() == 1 {
            return items.into_iter().map(work).collect();
        }
        let items: Vec<I> = items.into_iter().collect();
        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        self.for_each(items.into_iter().zip(&mut results), |(item, result)| *result = Some(work(item)));
        results.into_iter().flatten().collect()
    }

    /// Runs `rounds` with a team of up to `size` threads that do nothing else meanwhile.
    ///
    /// Workers join it before they take any further task. In each of its `for_each` calls, the member with a number
    /// begins with the item of that number.
    pub fn with_crew<R>(&self, size: usize, rounds: impl FnOnce(Self) -> R) -> R {
        let size = size.min(self.size());
        if size <= 1 {
            return rounds(Self::SERIAL);
        }
        match &self.0 {
            Workers::Pool(pool) => {
                let Some(host) = pool.claim() else {
                    return rounds(Self::SERIAL);
                };
                let crew = Arc::new(Crew::new(size));
                crew.lead(&host, || rounds(Self(Workers::Crew(Arc::clone(&crew)))))
            }
            Workers::Recorded { .. } => {
                recording::note(Event::CrewBegins(size));
                let result = rounds(Self::recorded(size));
                recording::note(Event::CrewEnds);
                result
            }
            _ => rounds(self.clone()),
        }
    }

    /// Runs `body`, which spawns tasks. Those that have not begun when it returns are dropped.
    pub fn with_tasks<'env, R>(&self, body: impl FnOnce(&Tasks<'_, 'env>) -> R) -> R {
        match &self.0 {
            Workers::Pool(pool) => Tasks::run(pool.claim().as_ref(), &pool.domains, body),
            Workers::Recorded { .. } => Tasks::record(body),
            _ => Tasks::run(None, &Domains::ONE, body),
        }
    }

    /// Calls `work` on the calling thread, and on up to `threads` − 1 others that are free in time.
    fn run_on(&self, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        if let Workers::Pool(pool) = &self.0
            && let Some(host) = pool.claim()
        {
            host.lend(work, || {
                host.offer(threads - 1);
                work(0);
            });
        } else if let Workers::OpenMp { runtime, threads } = self.0
            && runtime.is_usable()
        {
            runtime.run(threads, work);
        } else {
            work(0);
        }
    }
}

/// Calls `work` on shared `items` until none is left.
fn work_off<I: Iterator>(items: &Mutex<I>, mut work: impl FnMut(I::Item)) {
    loop {
        // A statement of its own, so that the lock is released before the item is used.
        let next = lock(items).next();
        match next {
            Some(item) => work(item),
            None => return,
        }
    }
}

/// The number that [`set_default_threads`] has set, or zero.
static CHOSEN_THREADS: AtomicUsize = AtomicUsize::new(0);

/// The threads of a call that names no number.
pub fn default_threads() -> usize {
    match CHOSEN_THREADS.load(Ordering::Relaxed) {
        0 => natural_threads(),
        chosen => chosen,
    }
}

/// Sets the threads of all later calls that name no number, within what is allowed. Zero, or the number that they would
/// have anyway, leaves it to the environment and the cores again.
pub fn set_default_threads(threads: usize) {
    let chosen = if threads == natural_threads() { 0 } else { threads.min(MOST_THREADS) };
    CHOSEN_THREADS.store(chosen, Ordering::Relaxed);
}

fn natural_threads() -> usize {
    threads_from_environment().unwrap_or_else(|| fast_core_count().min(MOST_THREADS))
}

fn new_pool(threads: usize, cores: &[usize]) -> Result<Arc<Pool>, MachineError> {
    // A thread that starts with no room left for its first allocation ends the process.
    memory::require_address_space(((threads - 1) * STACK_BYTES) as u128)
        .map_err(|error| MachineError::ThreadMemory(threads, error))?;
    let pool =
        Pool::new(threads, cores).map_err(|error| MachineError::ThreadStart(threads, error.to_string()))?;
    Ok(Arc::new(pool))
}

/// Calls with the same number of threads share one pool.
fn shared_pool(threads: usize) -> Result<Arc<Pool>, MachineError> {
    static POOLS: Mutex<Vec<Arc<Pool>>> = Mutex::new(Vec::new());
    let mut pools = lock(&POOLS);
    pools.retain(|pool| pool.has_its_threads());
    if let Some(pool) = pools.iter().find(|pool| pool.threads == threads) {
        return Ok(Arc::clone(pool));
    }
    let pool = new_pool(threads, &allowed_cores())?;
    pools.insert(0, Arc::clone(&pool));
    pools.truncate(KEPT_POOLS);
    Ok(pool)
}
