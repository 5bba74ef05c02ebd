//! The kernels and the threads of a computation, as one value.

use super::team::{MachineError, Team};
use crate::memory::{self, MemoryError};
use crate::{Cpu, Isa};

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

    /// Runs `rounds` with the same kernels on a [crew](Team::with_crew).
    pub fn with_crew<R>(&self, size: usize, rounds: impl FnOnce(&Self) -> R) -> R {
        self.team.with_crew(size, |team| rounds(&Self { cpu: self.cpu, team }))
    }

    /// Checks that a `ulimit` leaves room for `bytes`, and beside them for the scratch that each thread allocates,
    /// unchecked, when it multiplies matrices of order `n`.
    pub fn require_scratch(&self, n: usize, bytes: usize) -> Result<(), MemoryError> {
        const MOST_SCRATCH: usize = 4 << 20;
        let for_one_thread = n.saturating_mul(n).saturating_mul(32).min(MOST_SCRATCH);
        memory::require_address_space((bytes + self.team.size() * for_one_thread) as u128)
    }
}
