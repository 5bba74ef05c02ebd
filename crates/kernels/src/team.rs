//! The threads of one rank. Parallelism is passed in, never taken from a global pool.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Cpu, Isa, IsaError};

/// More than any machine has cores. A larger count is a typing error that would stall the machine.
const MOST_THREADS: usize = 1024;
/// Idle pools kept for the next call.
const KEPT_POOLS: usize = 4;

/// The kernels and the threads that a computation may use.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The instruction set.
    pub cpu: Cpu,
    /// The threads.
    pub team: Team,
}

impl Machine {
    /// See [`Cpu::select`] and [`Team::new`] for the defaults.
    pub fn new(isa: Option<Isa>, threads: Option<usize>) -> Result<Self, MachineError> {
        Ok(Self { cpu: Cpu::select(isa)?, team: Team::new(threads)? })
    }

    /// These threads if the work `is_large`, or else the calling thread alone, since waking others takes time.
    pub fn parallel_if(&self, is_large: bool) -> Self {
        if is_large { self.clone() } else { self.serial() }
    }

    /// The same kernels on the calling thread alone, for work inside a task.
    pub fn serial(&self) -> Self {
        Self { cpu: self.cpu, team: Team::SERIAL }
    }
}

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
}

/// A set of worker threads, or the calling thread alone.
#[derive(Clone, Debug)]
pub struct Team {
    pool: Option<Arc<ThreadPool>>,
}

impl Team {
    /// The calling thread alone.
    pub const SERIAL: Self = Self { pool: None };

    /// A team of `threads`, or of one for each core that the process may use.
    pub fn new(threads: Option<usize>) -> Result<Self, MachineError> {
        match threads.unwrap_or_else(cores) {
            1 => Ok(Self::SERIAL),
            count @ 2..=MOST_THREADS => Ok(Self { pool: Some(shared_pool(count)?) }),
            count => Err(MachineError::ThreadCount(count)),
        }
    }

    /// The number of threads.
    pub fn size(&self) -> usize {
        self.pool.as_ref().map_or(1, |pool| pool.current_num_threads())
    }

    /// Runs `work` on a member of the team, from where parallel steps start without a hand-over.
    pub fn enter<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Calls `work` on each item, in any order and on any member.
    pub fn for_each<I: Send>(&self, items: impl IntoIterator<Item = I>, work: impl Fn(I) + Send + Sync) {
        self.map(items, work);
    }

    /// Calls `work` on each item, on any member, and returns the results in order.
    pub fn map<I: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> R + Send + Sync,
    ) -> Vec<R> {
        let items: Vec<I> = items.into_iter().collect();
        match &self.pool {
            Some(pool) if items.len() > 1 => {
                pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
            }
            _ => items.into_iter().map(work).collect(),
        }
    }

    /// Runs `urgent` on the calling thread while the others start on `bulk`. A team of one runs `urgent` first.
    pub fn overlap<R>(&self, urgent: impl FnOnce() -> R, bulk: impl FnOnce() + Send) -> R {
        let Some(pool) = &self.pool else {
            let result = urgent();
            bulk();
            return result;
        };
        pool.in_place_scope(|scope| {
            scope.spawn(|_| bulk());
            urgent()
        })
    }
}

/// Asking takes longer than a small call does, so it is done once in each process.
fn cores() -> usize {
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let (known, process) = (KNOWN.load(Ordering::Relaxed), u64::from(std::process::id()));
    if known >> 32 == process {
        return known as u32 as usize;
    }
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    KNOWN.store(process << 32 | cores as u64, Ordering::Relaxed);
    cores
}

fn shared_pool(threads: usize) -> Result<Arc<ThreadPool>, MachineError> {
    static POOLS: Mutex<(u32, Vec<Arc<ThreadPool>>)> = Mutex::new((0, Vec::new()));
    let mut guard = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let (process, pools) = &mut *guard;
    if *process != std::process::id() {
        // A forked child has its parent's pools without their threads: even shutting them down could hang.
        std::mem::forget(std::mem::take(pools));
        *process = std::process::id();
    }
    if let Some(pool) = pools.iter().find(|pool| pool.current_num_threads() == threads) {
        return Ok(Arc::clone(pool));
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("halfstep-{i}"));
    let pool =
        Arc::new(builder.build().map_err(|error| MachineError::ThreadStart(threads, error.to_string()))?);
    pools.insert(0, Arc::clone(&pool));
    pools.truncate(KEPT_POOLS);
    Ok(pool)
}
