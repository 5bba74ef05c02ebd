//! Takes one replica through a program, instruction by instruction.

use halfstep_comm::Group;
use halfstep_kernels::Machine;

use super::dispatch::{Execution, span};
use super::memory::{Held, Memory};
use super::product::Scratch;
use super::run::Run;
use super::shard::Shard;
use super::tables::Tables;
use crate::error::check_cancelled;
use crate::plan::{Action, Block, Instruction, Kind};
use crate::{Binding, Error, Executable};

pub(super) struct Replica {
    pub(super) memory: Memory,
    scratch: Vec<Scratch>,
    tables: Tables,
}

impl Replica {
    pub(super) fn new(executable: &Executable, machine: &Machine, shard: Shard) -> Result<Self, Error> {
        Ok(Self {
            memory: Memory::new(executable, &machine.team, shard)?,
            scratch: Scratch::for_team(machine)?,
            tables: Tables::default(),
        })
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
        self.act(&run.plan.programs[program].1, run, bindings, held)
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
                for (number, instruction) in block.instructions.iter().enumerate() {
                    if block.first_change == Some(number) {
                        self.clear_changes(block, &block.instructions[number..], run, bindings, held)?;
                    }
                    self.execute(block, instruction, run, bindings, held)?;
                }
                self.memory.end_step(block);
                Ok(())
            }
        }
    }

    /// Returns once no replica can refuse its part of an optimizer's step, so that the `changes` are made everywhere or
    /// nowhere. The dense updates have been checked by now.
    fn clear_changes(
        &mut self,
        block: &Block,
        changes: &[Instruction],
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &Held<'_>,
    ) -> Result<(), Error> {
        let replicas = Group::of(run.communicator);
        // A table's update checks its own operands. That is early enough for the first change of a lone replica.
        let checks_itself = usize::from(replicas.size() == 1);
        for change in &changes[checks_itself..] {
            if let Kind::Descend(bagging, settings) = change.kind {
                self.memory.borrow(
                    (block, &run.plan.declared.streams),
                    (bindings, &held.lent),
                    &[],
                    |sources, _| self.tables.check_descent(run.machine, (bagging, settings), sources, change),
                )?;
            }
        }
        // A replica that has failed never arrives, which makes the barrier fail on all others.
        Ok(replicas.barrier()?)
    }

    fn execute(
        &mut self,
        block: &Block,
        instruction: &Instruction,
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &mut Held<'_>,
    ) -> Result<(), Error> {
        let _span = span(instruction).entered();
        let streams = &run.plan.declared.streams;
        self.memory.borrow(
            (block, streams),
            (bindings, &held.lent),
            &instruction.writes,
            |sources, places| {
                let execution = Execution {
                    run,
                    instruction,
                    sources,
                    places,
                    scratch: &mut self.scratch,
                    tables: &mut self.tables,
                    factors: &mut held.factors,
                    warnings: &mut held.warnings,
                };
                execution.dispatch()
            },
        )
    }
}
