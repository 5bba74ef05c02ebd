//! The kernels, threads and GPU that a caller has asked for.

use halfstep_gpu::Gpu;
use halfstep_kernels::{Isa, Machine, MachineError};

/// Each call resolves it anew, since the threads of an earlier call are gone once the process has forked.
#[derive(Clone, Debug, Default)]
pub(super) struct MachineChoice {
    pub(super) threads: Option<usize>,
    pub(super) isa: Option<Isa>,
    /// The kernels and threads of a device, in the place of `threads` and `isa`.
    pub(super) device: Option<Machine>,
    pub(super) gpu: Option<Gpu>,
}

impl MachineChoice {
    pub(super) fn resolve(&self) -> Result<Machine, MachineError> {
        match &self.device {
            Some(machine) => Ok(machine.clone()),
            None => Machine::new(self.isa, self.threads),
        }
    }
}
