//! Starts a command alone, or as one rank of a job that `mpirun` or `srun` has launched.

use std::sync::atomic::{AtomicBool, Ordering};

use halfstep_comm::Ranks;
use halfstep_kernels::memory::{self, MemoryError};

use crate::failure::Failure;

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// The processes that run the command together.
#[derive(Clone, Default)]
pub(crate) struct Job {
    pub(crate) ranks: Ranks,
    /// The other ranks on this machine.
    neighbours: usize,
    /// This rank's share of its cores, if others may run there too.
    pub(crate) threads: Option<usize>,
}

impl Job {
    pub(crate) fn size(&self) -> usize {
        self.ranks.all().size()
    }

    /// Checks that this machine has `bytes` for each of its ranks. Each alone would find the same memory free.
    pub(crate) fn require(&self, bytes: u128) -> Result<(), Failure> {
        let refuse =
            |error: MemoryError| Failure::bad_input(format!("the job's part on this machine {error}"));
        if self.size() > 1 {
            memory::require(bytes.saturating_mul(self.neighbours as u128 + 1)).map_err(refuse)?;
        }
        Ok(self.ranks.all().barrier()?)
    }
}

/// Whether another rank speaks for this one.
pub(crate) fn is_silent() -> bool {
    IS_SILENT.load(Ordering::Relaxed)
}

/// Does `work`, tells of its failure once for the whole job, and returns the exit code.
pub(crate) fn around(work: impl FnOnce(Job) -> Result<(), Failure>) -> u8 {
    let number =
        |names: [&str; 3]| names.into_iter().find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
    let rank = number(["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]);
    let size = number(["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]);
    let is_alone = size == Some(1) || std::env::var_os("HALFSTEP_ALONE").is_some_and(|value| value == "1");
    match rank.filter(|_| !is_alone) {
        Some(rank) => together(rank, size, work),
        None => work(Job::default()).map_or_else(Failure::announce, |()| 0),
    }
}

#[cfg(not(feature = "mpi"))]
fn together(rank: usize, _: Option<usize>, _: impl FnOnce(Job) -> Result<(), Failure>) -> u8 {
    let failure =
        Failure::bad_input("this halfstep was built without MPI, so each rank would do the whole job");
    refuse(rank, failure.with_hint("build it with --features mpi, or set HALFSTEP_ALONE=1 for separate jobs"))
}

#[cfg(feature = "mpi")]
fn together(rank: usize, size: Option<usize>, work: impl FnOnce(Job) -> Result<(), Failure>) -> u8 {
    use halfstep_comm::Communicator;

    let world = match halfstep_mpi::World::start() {
        Ok(world) if size.is_none_or(|size| size == world.size()) => std::sync::Arc::new(world),
        Ok(_) => {
            return refuse(
                rank,
                Failure::bad_input("the launcher is not that of the MPI that halfstep was built with"),
            );
        }
        Err(error) => return refuse(rank, error.into()),
    };
    IS_SILENT.store(world.rank() > 0, Ordering::Relaxed);
    match meet(Ranks(world.clone()), &world.node()).and_then(work).and_then(|()| Ok(world.finish()?)) {
        Ok(()) => 0,
        Err(failure) => world.fail(failure.exit_code(), failure.message(), crate::failure::say_error),
    }
}

/// Finds out which ranks share a machine, and which share its cores.
#[cfg(feature = "mpi")]
fn meet(ranks: Ranks, node: &[u8]) -> Result<Job, Failure> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    let (hasher, cores) = (BuildHasherDefault::<DefaultHasher>::default(), halfstep_kernels::allowed_cores());
    let own = [hasher.hash_one(node), hasher.hash_one((node, cores))];
    let all = ranks.all().all_gather(&[own])?;
    let [on_node, on_cores] =
        [0, 1].map(|index| all.iter().filter(|other| other[index] == own[index]).count());
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / on_cores).max(1));
    Ok(Job { ranks, neighbours: on_node - 1, threads: Some(threads) })
}

/// For ranks that cannot reach each other.
fn refuse(rank: usize, failure: Failure) -> u8 {
    if rank == 0 {
        return failure.announce();
    }
    // The launcher kills all ranks when one fails, and the first must have spoken by then.
    std::thread::sleep(std::time::Duration::from_secs(2));
    failure.exit_code()
}
