//! Takes one replica through a program, step by step.

use std::borrow::Cow;

use halfstep_comm::Group;
use halfstep_gpu::Gpu;
use halfstep_kernels::{Machine, memory};

use super::dispatch::{Execution, span};
use super::gpu::{self, Offload};
use super::memory::{Held, Memory, Sources};
use super::product::Scratch;
use super::run::Run;
use super::shard::Shard;
use super::tables::Tables;
use crate::error::check_cancelled;
use crate::plan::{Action, Block, Instruction, Kind, Region};
use crate::{Binding, Error, Executable};

pub(super) struct Replica {
    memory: Memory,
    scratch: Vec<Scratch>,
    tables: Tables,
    offload: Option<Offload>,
}

impl Replica {
    pub(super) fn new(
        executable: &Executable,
        machine: &Machine,
        gpu: Option<&Gpu>,
        shard: Shard,
    ) -> Result<Self, Error> {
        let mut memory = Memory::new(executable, &machine.team, shard)?;
        let offload = gpu.map(|gpu| Offload::new(gpu, executable, shard.count, &mut memory)).transpose()?;
        Ok(Self { memory, scratch: Scratch::for_team(machine)?, tables: Tables::default(), offload })
    }

    pub(super) fn run(
        &mut self,
        executable: &Executable,
        program: usize,
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &mut Held<'_>,
    ) -> Result<(), Error> {
        self.memory.begin_run(executable.0.transfers[program].keys().copied(), bindings);
        if let Some(offload) = &mut self.offload {
            offload.begin_run()?;
        }
        self.act(&run.plan.programs[program].1, run, bindings, held)
    }

    /// This replica's part of a variable.
    pub(super) fn variable(&self, variable: usize) -> Result<Cow<'_, [u8]>, Error> {
        if let Some(offload) = &self.offload
            && let Some(bytes) = offload.read_variable(variable)?
        {
            return Ok(Cow::Owned(bytes));
        }
        Ok(Cow::Borrowed(&self.memory.variables[variable]))
    }

    /// Lets `set` write all of this replica's part of a variable.
    pub(super) fn set_variable(
        &mut self,
        variable: usize,
        set: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(offload) = &mut self.offload
            && let Some(len) = offload.len_of_variable(variable)
        {
            let mut bytes = memory::zeros(len, 1)?;
            set(&mut bytes)?;
            return offload.write_variable(variable, &bytes);
        }
        set(&mut self.memory.variables[variable])
    }

    fn act(
        &mut self,
        action: &Action,
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &mut Held<'_>,
    ) -> Result<(), Error> {
        check_cancelled(run.observer)?;
        match action {
            Action::Repeat(_, body) if body.is_empty() => Ok(()),
            Action::Repeat(count, body) => {
                (0..*count).flat_map(|_| body).try_for_each(|action| self.act(action, run, bindings, held))
            }
            Action::Block(block) => {
                let Self { memory, scratch, tables, offload } = self;
                let host = OnHost { run, block, memory, scratch, tables, bindings, held };
                match offload {
                    Some(offload) => gpu::Step::run(offload, host)?,
                    None => host.execute_all()?,
                }
                self.memory.end_step(block);
                Ok(())
            }
        }
    }
}

/// One step, with all that a replica has in the host's memory.
pub(super) struct OnHost<'a, 'b, 'h> {
    pub(super) run: &'a Run<'a>,
    pub(super) block: &'a Block,
    pub(super) memory: &'a mut Memory,
    scratch: &'a mut [Scratch],
    tables: &'a mut Tables,
    bindings: &'a mut [Binding<'b>],
    held: &'a mut Held<'h>,
}

impl<'h> OnHost<'_, '_, 'h> {
    fn execute_all(mut self) -> Result<(), Error> {
        let block = self.block;
        for (number, instruction) in block.instructions.iter().enumerate() {
            if block.first_change == Some(number) {
                self.clear_changes(&block.instructions[number..])?;
            }
            self.execute(instruction)?;
        }
        Ok(())
    }

    /// Returns once no replica can refuse its part of an optimizer's step, so that the `changes` are made everywhere or
    /// nowhere. The dense updates have been checked by now.
    fn clear_changes(&mut self, changes: &[Instruction]) -> Result<(), Error> {
        let replicas = Group::of(self.run.communicator);
        // A table's update checks its own operands. That is early enough for the first change of a lone replica.
        let checks_itself = usize::from(replicas.size() == 1);
        for change in &changes[checks_itself..] {
            self.check_descent(change)?;
        }
        // A replica that has failed never arrives, which makes the barrier fail on all others.
        Ok(replicas.barrier()?)
    }

    /// Fails if `instruction` is a table's update that would refuse its operands.
    pub(super) fn check_descent(&mut self, instruction: &Instruction) -> Result<(), Error> {
        let Kind::Descend(bagging, settings) = instruction.kind else { return Ok(()) };
        let machine = self.run.machine;
        self.borrow(&[], |sources, _, tables| {
            tables.check_descent(machine, (bagging, settings), sources, instruction)
        })
    }

    pub(super) fn execute(&mut self, instruction: &Instruction) -> Result<(), Error> {
        let _span = span(instruction).entered();
        let Self { run, block, memory, scratch, tables, bindings, held } = self;
        let streams = &run.plan.declared.streams;
        memory.borrow((block, streams), (bindings, &held.lent), &instruction.writes, |sources, places| {
            let factors = &mut held.factors;
            let warnings = &mut held.warnings;
            Execution { run, instruction, sources, places, scratch, tables, factors, warnings }.dispatch()
        })
    }

    /// As [`Memory::borrow`], with the scratch for tables.
    pub(super) fn borrow<R>(
        &mut self,
        writes: &[Region],
        work: impl FnOnce(&Sources<'_, 'h>, [&mut [u8]; 3], &mut Tables) -> R,
    ) -> R {
        let Self { run, block, memory, tables, bindings, held, .. } = self;
        let streams = &run.plan.declared.streams;
        memory.borrow((block, streams), (bindings, &held.lent), writes, |sources, places| {
            work(sources, places, tables)
        })
    }
}
