//! What every instruction of a run is given.

use halfstep_comm::Communicator;
use halfstep_dense::Observer;
use halfstep_gpu::Gpu;
use halfstep_kernels::Machine;

use crate::plan::Plan;

/// What stays the same throughout one replica's run of a program.
pub(super) struct Run<'a> {
    pub(super) plan: &'a Plan,
    pub(super) machine: &'a Machine,
    pub(super) gpu: Option<&'a Gpu>,
    pub(super) communicator: &'a dyn Communicator,
    pub(super) observer: &'a dyn Observer,
}
