//! Takes one replica through a program, instruction by instruction.

use bytemuck::cast_slice_mut;
use halfstep_comm::{Communicator, Group};
use halfstep_dense::Observer;
use halfstep_kernels::Machine;
use tracing::{Span, debug_span};

use super::formula::Formula;
use super::memory::{Held, Memory, values_mut};
use super::passes::{copy, pairs, reduce, shares};
use super::product::{Scratch, multiply};
use super::shard::Shard;
use super::solver::{Solving, benchmark};
use super::tables::Tables;
use crate::dtype::{convert, with_real, with_type};
use crate::plan::{Action, Block, Instruction, Kind, Plan};
use crate::{Binding, Error, Executable};

pub(super) struct Replica {
    pub(super) memory: Memory,
    scratch: Vec<Scratch>,
    tables: Tables,
}

/// What stays the same throughout a run.
pub(super) struct Run<'a> {
    pub(super) plan: &'a Plan,
    pub(super) machine: &'a Machine,
    pub(super) communicator: &'a dyn Communicator,
    pub(super) observer: &'a dyn Observer,
}

impl Replica {
    pub(super) fn new(executable: &Executable, machine: &Machine, shard: Shard) -> Result<Self, Error> {
        Ok(Self {
            memory: Memory::new(executable, &machine.team, shard)?,
            scratch: Scratch::for_team(machine),
            tables: Tables::default(),
        })
    }

    pub(super) fn run(
        &mut self,
        program: usize,
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &mut Held<'_>,
    ) -> Result<(), Error> {
        self.memory.begin_run(bindings);
        self.act(&run.plan.programs[program].1, run, bindings, held)
    }

    fn act(
        &mut self,
        action: &Action,
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &mut Held<'_>,
    ) -> Result<(), Error> {
        if run.observer.is_cancelled() {
            return Err(Error::Cancelled);
        }
        match action {
            Action::Repeat(_, body) if body.is_empty() => Ok(()),
            Action::Repeat(count, body) => {
                (0..*count).flat_map(|_| body).try_for_each(|action| self.act(action, run, bindings, held))
            }
            Action::Block(block) => {
                block
                    .instructions
                    .iter()
                    .try_for_each(|instruction| self.execute(block, instruction, run, bindings, held))?;
                self.memory.end_step(block);
                Ok(())
            }
        }
    }

    fn execute(
        &mut self,
        block: &Block,
        instruction: &Instruction,
        run: &Run<'_>,
        bindings: &mut [Binding<'_>],
        held: &mut Held<'_>,
    ) -> Result<(), Error> {
        let (_span, Instruction { kind, reads, writes }) = (span(instruction).entered(), instruction);
        let (Self { memory, scratch, tables }, machine) = (self, run.machine);
        memory.borrow((block, &run.plan.declared.streams), (bindings, &held.lent), writes, |sources, mut places| {
            let (out, formula) = (&mut *places[0], |terms| Formula { cpu: machine.cpu, terms, reads, sources });
            match *kind {
                Kind::Copy if out.is_empty() => {}
                Kind::Copy => with_type!(writes[0].dtype, T => copy::<T>(machine, sources.place(&reads[0]), &reads[0], cast_slice_mut(out), &writes[0])),
                Kind::Convert => convert((reads[0].dtype, sources.values(&reads[0])), (writes[0].dtype, values_mut(out, &writes[0]))),
                Kind::Map(ref terms) => with_real!(writes[0].dtype, T => {
                    let (out, formula) = (values_mut::<T>(out, &writes[0]), formula(terms));
                    let (threads, size) = shares(machine, out.len(), 1, 1);
                    machine.team.for_each_with(&mut scratch[..threads], (0..).step_by(size).zip(out.chunks_mut(size)), |scratch, (first, out)| {
                        formula.evaluate(first, out, scratch.registers());
                    });
                }),
                Kind::Product { kernel, rows, ref terms } => with_real!(writes[0].dtype, T => {
                    let ([a, b], formula) = ([0, 1].map(|read| reads[read].view.matrix::<T>(sources.place(&reads[read]))), formula(terms));
                    multiply(machine, scratch, (kernel, rows), a, b, values_mut(out, &writes[0]), |first, out, scratch| {
                        formula.evaluate(first, out, scratch.registers());
                    });
                }),
                Kind::Pairs => with_real!(writes[0].dtype, T => pairs::<T>(machine, scratch, sources, reads, values_mut(out, &writes[0]))),
                Kind::Reduce(reduction) => with_real!(writes[0].dtype, T => reduce::<T>(machine, reduction, sources, &reads[0], values_mut(out, &writes[0]))),
                Kind::LookUp(bagging) => tables.look_up(run, bagging, sources, reads, values_mut(out, &writes[0]))?,
                Kind::Scatter(bagging) => tables.scatter(machine, bagging, sources, instruction, out)?,
                Kind::Descend(bagging, settings) => tables.descend(run, (bagging, settings), sources, instruction, &mut places)?,
                Kind::Factor(slot) => Solving { run, sources, slot, factors: &mut held.factors[slot] }.factor(&reads[0])?,
                Kind::Solve(slot) => {
                    let x = (!out.is_empty()).then(|| values_mut(out, &writes[0]));
                    Solving { run, sources, slot, factors: &mut held.factors[slot] }.solve(reads.get(1), &reads[0], x)?;
                }
                Kind::Benchmark(ref own) => benchmark(run, own, values_mut(out, &writes[0]))?,
                Kind::AllReduce => with_real!(writes[0].dtype, T => {
                    let out = values_mut::<T>(out, &writes[0]);
                    out.copy_from_slice(sources.values(&reads[0]));
                    Group::of(run.communicator).all_reduce(out, |sum, more| sum + more)?;
                }),
                Kind::Replicas => values_mut(out, &writes[0])[0] = run.communicator.size() as f64,
            }
            Ok(())
        })
    }
}

fn span(instruction: &Instruction) -> Span {
    match instruction.kind {
        Kind::Copy => debug_span!("copy"),
        Kind::Convert => debug_span!("convert"),
        Kind::Map(_) => debug_span!("map"),
        Kind::Product { .. } => debug_span!("product"),
        Kind::Pairs => debug_span!("pair products"),
        Kind::Reduce(_) => debug_span!("reduce"),
        Kind::LookUp(_) => debug_span!("look-up"),
        Kind::Scatter(_) => debug_span!("scatter"),
        Kind::Descend(..) => debug_span!("descend"),
        Kind::Factor(_) => debug_span!("factor"),
        Kind::Solve(_) if instruction.reads.len() > 1 => debug_span!("factor and solve"),
        Kind::Solve(_) => debug_span!("solve"),
        Kind::Benchmark(_) => debug_span!("benchmark"),
        Kind::AllReduce => debug_span!("all-reduce"),
        Kind::Replicas => debug_span!("count replicas"),
    }
}
