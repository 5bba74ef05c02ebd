//! Starts a command alone, or as one rank of a job that `mpirun` or `srun` has launched.

use std::env;

use halfstep_comm::Ranks;
use halfstep_kernels::memory::{self, MemoryError};

use crate::failure::Failure;
use crate::terminal;

/// The processes that run the command together.
#[derive(Clone, Default)]
pub(crate) struct Job {
    pub(crate) ranks: Ranks,
    /// The other ranks on this machine.
    neighbours: usize,
    /// Its number among the ranks on this machine.
    pub(crate) rank_on_node: usize,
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
            memory::require_for_each(bytes, self.neighbours + 1).map_err(refuse)?;
        }
        Ok(self.ranks.all().barrier()?)
    }
}

/// Does `work`, tells of its failure once for the whole job, and returns the exit code.
pub(crate) fn around(work: impl FnOnce(Job) -> Result<(), Failure>) -> u8 {
    match Launch::from_environment() {
        Launch::Alone => work(Job::default()).map_or_else(announce, |()| 0),
        Launch::Rank { rank, size } => together(rank, size, work),
        Launch::SlurmTask { task, tasks } => {
            let remedy = if cfg!(feature = "mpi") {
                "give srun --mpi=pmix"
            } else {
                "build halfstep with --features mpi and give srun --mpi=pmix"
            };
            let message = format!("srun started {tasks} tasks without MPI, so each would do the whole job");
            let hint = format!("{remedy}, or set HALFSTEP_ALONE=1 for separate jobs");
            refuse(task, Failure::bad_input(message).with_hint(&hint))
        }
    }
}

/// How this process was started.
enum Launch {
    Alone,
    /// By an MPI launcher, which may not tell the size of the job.
    Rank {
        rank: usize,
        size: Option<usize>,
    },
    /// By `srun`, as one of several tasks that have no way to reach each other.
    SlurmTask {
        task: usize,
        tasks: usize,
    },
}

impl Launch {
    fn from_environment() -> Self {
        // A batch script has SLURM_PROCID and SLURM_NTASKS too, but only the tasks of srun have a step's size.
        let size = first_number(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]);
        if size == Some(1) || env::var_os("HALFSTEP_ALONE").is_some_and(|value| value == "1") {
            return Self::Alone;
        }
        if let Some(rank) = first_number(&["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]) {
            return Self::Rank { rank, size };
        }
        match (first_number(&["SLURM_PROCID"]), size) {
            // The first task of `srun --pty` is an interactive shell, whose commands run once.
            (Some(0), _) if env::var_os("SLURM_PTY_PORT").is_some() => Self::Alone,
            (Some(task), Some(tasks)) => Self::SlurmTask { task, tasks },
            _ => Self::Alone,
        }
    }
}

/// The value of the first of these environment variables that holds a number.
fn first_number(names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| env::var(name).ok()?.parse().ok())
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

    let world = match halfstep_mpi::World::start(|text| terminal::say("note", text)) {
        Ok(world) if size.is_none_or(|size| size == world.size()) => std::sync::Arc::new(world),
        Ok(_) => {
            return refuse(
                rank,
                Failure::bad_input("the launcher is not that of the MPI that halfstep was built with"),
            );
        }
        Err(error) => return refuse(rank, error.into()),
    };
    if world.rank() > 0 {
        terminal::silence();
    }
    match meet(Ranks(world.clone()), &world.node()).and_then(work).and_then(|()| Ok(world.finish()?)) {
        Ok(()) => 0,
        Err(failure) => world.fail(failure.exit_code(), &failure.text(), terminal::say_error),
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
    let share_of_cores = (halfstep_kernels::usable_core_count() / on_cores).max(1);
    let threads = halfstep_kernels::threads_from_environment().unwrap_or(share_of_cores);
    let rank_on_node = all[..ranks.all().member()].iter().filter(|other| other[0] == own[0]).count();
    Ok(Job { ranks, neighbours: on_node - 1, rank_on_node, threads: Some(threads) })
}

/// Prints the message of a failure, and returns its exit code.
fn announce(failure: Failure) -> u8 {
    terminal::say_error(&failure.text());
    failure.exit_code()
}

/// For ranks that cannot reach each other.
fn refuse(rank: usize, failure: Failure) -> u8 {
    if rank == 0 {
        return announce(failure);
    }
    // The launcher kills all ranks when one fails, and the first must have spoken by then.
    std::thread::sleep(std::time::Duration::from_secs(2));
    failure.exit_code()
}
