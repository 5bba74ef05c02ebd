//! The threads of one rank. Parallelism is passed in, never taken from a global pool.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::fork::{generation, without_fork};
use crate::pool::{Piece, Pool, lock};
use crate::{Cpu, Isa, IsaError, OpenMp, Pinned};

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

/// The calling thread and any workers that help it. Only [`map`](Self::map) allocates.
#[derive(Clone, Debug)]
pub struct Team(Workers);

#[derive(Clone, Debug)]
enum Workers {
    None,
    Own(Arc<Pool>),
    Lent(OpenMp, usize),
}

impl Team {
    /// The calling thread alone.
    pub const SERIAL: Self = Self(Workers::None);

    /// A team of `threads`, or of one for each core that the process may use.
    pub fn new(threads: Option<usize>) -> Result<Self, MachineError> {
        Self::with_openmp(threads, None)
    }

    /// As [`new`](Self::new), with the threads of `runtime` where they can be had.
    pub fn with_openmp(threads: Option<usize>, runtime: Option<OpenMp>) -> Result<Self, MachineError> {
        match (threads.unwrap_or_else(cores), runtime) {
            (1, _) => Ok(Self::SERIAL),
            (count @ 2..=MOST_THREADS, Some(runtime)) if runtime.is_usable() => {
                Ok(Self(Workers::Lent(runtime, count)))
            }
            (count @ 2..=MOST_THREADS, _) => Ok(Self(Workers::Own(without_fork(|| shared_pool(count))?))),
            (count, _) => Err(MachineError::ThreadCount(count)),
        }
    }

    /// A team whose workers are its own, and stay on `cores`. The caller should be [`Pinned`] to them too.
    pub fn on_cores(cores: &[usize]) -> Result<Self, MachineError> {
        let _pinned = Pinned::to(cores);
        Ok(if cores.len() <= 1 { Self::SERIAL } else { Self(Workers::Own(new_pool(cores.len())?)) })
    }

    /// The number of threads.
    pub fn size(&self) -> usize {
        match &self.0 {
            Workers::None => 1,
            Workers::Own(pool) => pool.threads(),
            Workers::Lent(_, threads) => *threads,
        }
    }

    /// Calls `work` on each item, in any order and on any member.
    pub fn for_each<I>(&self, items: impl IntoIterator<Item = I, IntoIter: Send>, work: impl Fn(I) + Sync) {
        let items = items.into_iter().fuse();
        if self.size() == 1 || items.size_hint().1.is_some_and(|most| most <= 1) {
            return items.for_each(work);
        }
        self.alongside(items, work, |_| ());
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
        self.for_each(scratch, |own| std::iter::from_fn(|| next(&items)).for_each(|item| work(own, item)));
    }

    /// Calls `work` on each item, on any member, and returns the results in order.
    pub fn map<I: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> R + Sync,
    ) -> Vec<R> {
        let items: Vec<I> = items.into_iter().collect();
        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        self.for_each(items.into_iter().zip(&mut results), |(item, result)| *result = Some(work(item)));
        results.into_iter().flatten().collect()
    }

    /// As [`for_each`](Self::for_each), but the calling thread first runs `own`. That gets a function which works on
    /// one item, and returns false if none is left.
    pub fn alongside<I, R>(
        &self,
        items: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(I) + Sync,
        own: impl FnOnce(&dyn Fn() -> bool) -> R,
    ) -> R {
        let items = Mutex::new(items.into_iter().fuse());
        let piece = || next(&items).map(&work).is_some();
        self.share(&piece, || own(&piece))
    }

    fn share<R>(&self, piece: Piece<'_>, own: impl FnOnce() -> R) -> R {
        if let Workers::Own(pool) = &self.0
            && pool.has_its_threads()
        {
            return pool.share(piece, own);
        }
        let result = own();
        match self.0 {
            Workers::Lent(runtime, threads) if runtime.is_usable() => runtime.share(threads, piece),
            _ => while piece() {},
        }
        result
    }
}

/// A function of its own, so that the lock is released before the item is used.
fn next<I: Iterator>(items: &Mutex<I>) -> Option<I::Item> {
    lock(items).next()
}

/// Asking takes longer than a small call does, so it is done once in each process.
fn cores() -> usize {
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let (known, process) = (KNOWN.load(Ordering::Relaxed), u64::from(generation()) + 1);
    if known >> 32 == process {
        return known as u32 as usize;
    }
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    KNOWN.store(process << 32 | cores as u64, Ordering::Relaxed);
    cores
}

fn new_pool(threads: usize) -> Result<Arc<Pool>, MachineError> {
    Pool::new(threads).map(Arc::new).map_err(|error| MachineError::ThreadStart(threads, error.to_string()))
}

fn shared_pool(threads: usize) -> Result<Arc<Pool>, MachineError> {
    static POOLS: Mutex<Vec<Arc<Pool>>> = Mutex::new(Vec::new());
    let mut pools = lock(&POOLS);
    pools.retain(|pool| pool.has_its_threads());
    if let Some(pool) = pools.iter().find(|pool| pool.threads() == threads) {
        return Ok(Arc::clone(pool));
    }
    let pool = new_pool(threads)?;
    pools.insert(0, Arc::clone(&pool));
    pools.truncate(KEPT_POOLS);
    Ok(pool)
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn many_callers_nest_their_jobs_in_one_pool() {
        let team = Team::new(Some(3)).unwrap();
        let sum_below = |end: u64| team.map(0..end, |value| value).into_iter().sum::<u64>();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        let bulk = AtomicU64::new(0);
                        let add = |end| assert!(bulk.fetch_add(sum_below(end), Ordering::Relaxed) <= 10);
                        let urgent = team.alongside(0..5, add, |_| sum_below(9));
                        assert_eq!((urgent, bulk.into_inner()), (36, 10));
                    }
                });
            }
        });
    }

    #[test]
    fn sleeping_workers_wake_and_their_panic_reaches_the_caller() {
        let (team, meeting, caller) =
            (Team::new(Some(5)).unwrap(), Barrier::new(5), std::thread::current().id());
        for fails in [true, false] {
            std::thread::sleep(std::time::Duration::from_millis(20));
            let work = |_| {
                meeting.wait();
                assert!(!fails || std::thread::current().id() == caller);
            };
            assert_eq!(catch_unwind(AssertUnwindSafe(|| team.for_each(0..5, work))).is_err(), fails);
        }
    }

    #[test]
    fn each_item_meets_one_scratch() {
        let mut sums = [0; 3];
        Team::new(Some(2)).unwrap().for_each_with(&mut sums, 1..=1000, |sum, item| *sum += item);
        assert_eq!(sums.iter().sum::<u32>(), 500_500);
    }
}
