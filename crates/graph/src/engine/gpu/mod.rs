//! Runs a replica's steps on a GPU.
//!
//! Loading places each instruction, and turns each block into tasks. A step then records kernels until it is about to
//! change a variable. There the host waits once, for the outputs and for a status that tells whether a check has failed.
//! So a refused step changes nothing, and the changes of any other run while the host prepares the next.

mod buffers;
mod placement;
mod step;
mod tables;
mod tasks;

use halfstep_dense::factor::check_gpu_precision;
use halfstep_gpu::table::Storage;
use halfstep_gpu::{Buffer, Commands, Gpu};
use halfstep_kernels::memory;

use self::buffers::Buffers;
use self::placement::{Placement, Site};
pub(super) use self::step::Step;
use self::tasks::{Planner, Tasks};
use super::memory::Memory;
use crate::plan::Plan;
use crate::{Error, Executable};

/// One replica's part on a GPU.
pub(super) struct Offload {
    commands: Commands,
    /// By the blocks' numbers.
    blocks: Vec<Tasks>,
    /// For each variable that the device keeps, where it does, and the bytes of this replica's part.
    variables: Vec<Option<(Storage, usize)>>,
    /// One word, which is zero until a check fails.
    status: Buffer,
    /// For each stream, the address of the values that this run last sent.
    sent_inputs: Vec<Option<usize>>,
    steps_since_wait: usize,
}

impl Offload {
    /// Compiles the kernels for one of so many `replicas`, and moves its variables from `memory` to the device.
    pub(super) fn new(
        gpu: &Gpu,
        executable: &Executable,
        replicas: usize,
        memory: &mut Memory,
    ) -> Result<Self, Error> {
        check_solvers(executable)?;
        let plan = executable.plan();
        let is_shared = replicas > 1;
        let placement = Placement::new(plan, is_shared);
        let status = gpu.allocate("the status", size_of::<u32>())?;
        let buffers = Buffers::new(gpu, plan, &placement, replicas)?;
        let mut planner = Planner { gpu, plan, placement: &placement, buffers, status: &status, is_shared };
        let blocks = tasks_of_all_blocks(plan, &mut planner)?;

        let mut commands = Commands::new(gpu);
        let mut variables = Vec::new();
        for (variable, &site) in placement.variables.iter().enumerate() {
            if site == Site::Host {
                variables.push(None);
                continue;
            }
            let storage = planner.buffers.of_variable(variable)?;
            let first_values = std::mem::take(&mut memory.variables[variable]);
            storage.write(&mut commands, &first_values)?;
            variables.push(Some((storage, first_values.len())));
        }
        commands.finish()?;
        let sent_inputs = vec![None; plan.declared.streams.len()];
        Ok(Self { commands, blocks, variables, status, sent_inputs, steps_since_wait: 0 })
    }

    /// The host may have changed its inputs in place since the last run.
    pub(super) fn begin_run(&mut self) -> Result<(), Error> {
        self.sent_inputs.fill(None);
        Ok(self.commands.gpu().check()?)
    }

    /// This replica's part of a variable, if the device keeps it.
    pub(super) fn read_variable(&self, variable: usize) -> Result<Option<Vec<u8>>, Error> {
        let Some((storage, len)) = &self.variables[variable] else { return Ok(None) };
        let mut bytes = memory::zeros(*len, 1)?;
        // Every step has submitted its work, so these commands come after it.
        storage.read(&mut Commands::new(self.commands.gpu()), &mut bytes)?;
        Ok(Some(bytes))
    }

    /// The bytes in this replica's part of a variable, if the device keeps it.
    pub(super) fn len_of_variable(&self, variable: usize) -> Option<usize> {
        self.variables[variable].as_ref().map(|&(_, len)| len)
    }

    /// Sets this replica's part of a variable that the device keeps.
    pub(super) fn write_variable(&mut self, variable: usize, bytes: &[u8]) -> Result<(), Error> {
        let (storage, _) = self.variables[variable].as_ref().expect("the device keeps it");
        storage.write(&mut self.commands, bytes)?;
        Ok(self.commands.finish()?)
    }
}

fn check_solvers(executable: &Executable) -> Result<(), Error> {
    for slot in &executable.plan().declared.factors {
        check_gpu_precision(slot.settings.precision)?;
    }
    for benchmark in executable.benchmarks() {
        benchmark.check_for_gpu()?;
    }
    Ok(())
}

/// A refusal names its program.
fn tasks_of_all_blocks(plan: &Plan, planner: &mut Planner<'_>) -> Result<Vec<Tasks>, Error> {
    let mut blocks = Vec::new();
    for (name, program) in &plan.programs {
        for (_, block) in program.blocks() {
            blocks.push(planner.tasks_of(block).map_err(|error| match error {
                Error::Gpu(cause) if cause.is_bad_input() => {
                    Error::Program { program: name.clone(), reason: format!("cannot be loaded: {cause}") }
                }
                other => other,
            })?);
        }
    }
    Ok(blocks)
}
