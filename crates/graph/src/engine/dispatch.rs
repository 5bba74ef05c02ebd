//! Hands the operands of one instruction to the code that does its work.

use bytemuck::cast_slice_mut;
use halfstep_comm::Group;
use halfstep_dense::{Factorization, Report};
use halfstep_hpl::Benchmark;
use halfstep_kernels::{ProductKernel, Real, Reduction};
use tracing::{Span, debug_span};

use super::formula::Formula;
use super::memory::{Sources, values_mut};
use super::product::{Scratch, multiply};
use super::run::Run;
use super::solver::Solving;
use super::tables::Tables;
use super::warnings::Warnings;
use super::{passes, solver};
use crate::Error;
use crate::dtype::{convert, with_real, with_type};
use crate::plan::{Bagging, FusedOptimizer, Instruction, Kind, Plan, Region, Term};

/// Why a dense update is refused.
pub(super) const BAD_LEARNING_RATE: &str = "its learning rate is not finite";
pub(super) const BAD_GRADIENT: &str = "its gradient is NaN, infinite, or so large that the update overflows";

/// One instruction, with all that it borrows from its replica.
pub(super) struct Execution<'a, 'h> {
    pub(super) run: &'a Run<'a>,
    pub(super) instruction: &'a Instruction,
    pub(super) sources: &'a Sources<'a, 'h>,
    /// The whole place of each region that the instruction writes. An output without a binding has an empty place.
    pub(super) places: [&'a mut [u8]; 3],
    /// One for each thread.
    pub(super) scratch: &'a mut [Scratch],
    pub(super) tables: &'a mut Tables,
    pub(super) factors: &'a mut [Option<(Factorization<'h>, Report)>],
    pub(super) warnings: &'a mut Warnings,
}

impl<'a, 'h> Execution<'a, 'h> {
    pub(super) fn dispatch(self) -> Result<(), Error> {
        match self.instruction.kind {
            Kind::Copy => self.copy(),
            Kind::Convert => self.convert(),
            Kind::Map(ref terms) => self.map(terms),
            Kind::Product { kernel, rows, ref terms } => self.product(kernel, rows, terms),
            Kind::Pairs => self.pair_products()?,
            Kind::Reduce(reduction) => self.reduce(reduction),
            Kind::LookUp(bagging) => self.look_up(bagging)?,
            Kind::Scatter(bagging) => self.scatter(bagging)?,
            Kind::Descend(bagging, settings) => self.descend(bagging, settings)?,
            Kind::CheckUpdate(variable) => self.check_update(variable)?,
            Kind::Factor(slot) => self.factor(slot)?,
            Kind::Solve(slot) => self.solve(slot)?,
            Kind::Benchmark(ref benchmark) => self.benchmark(benchmark)?,
            Kind::AllReduce => self.all_reduce()?,
            Kind::Replicas => self.count_replicas(),
        }
        Ok(())
    }

    fn copy(self) {
        if self.places[0].is_empty() {
            return;
        }
        let from = &self.reads()[0];
        let to = self.result();
        with_type!(to.dtype, T => {
            let source = self.sources.place::<T>(from);
            passes::copy(self.run.machine, source, from, cast_slice_mut(self.places[0]), to);
        });
    }

    fn convert(self) {
        let from = &self.reads()[0];
        let to = self.result();
        convert((from.dtype, self.sources.values(from)), (to.dtype, values_mut(self.places[0], to)));
    }

    fn map(self, terms: &'a [Term]) {
        let formula = self.formula(terms);
        let result = self.result();
        with_real!(result.dtype, T => {
            let out = values_mut::<T>(self.places[0], result);
            passes::map(self.run.machine, self.scratch, &formula, out);
        });
    }

    fn product(self, kernel: ProductKernel, rows: usize, terms: &'a [Term]) {
        with_real!(self.result().dtype, T => self.product_in::<T>(kernel, rows, terms));
    }

    fn product_in<T: Real>(self, kernel: ProductKernel, rows: usize, terms: &'a [Term]) {
        let formula = self.formula(terms);
        let reads = self.reads();
        let result = self.result();
        let a = reads[0].view.matrix::<T>(self.sources.place(&reads[0]));
        let b = reads[1].view.matrix::<T>(self.sources.place(&reads[1]));
        let c = values_mut(self.places[0], result);
        multiply(self.run.machine, self.scratch, (kernel, rows), a, b, c, |first, block, scratch| {
            formula.evaluate(first, block, scratch.registers());
        });
    }

    fn pair_products(self) -> Result<(), Error> {
        let reads = self.reads();
        let result = self.result();
        with_real!(result.dtype, T => {
            let out = values_mut::<T>(self.places[0], result);
            passes::pairs(self.run.machine, self.scratch, self.sources, reads, out)?;
        });
        Ok(())
    }

    fn reduce(self, reduction: Reduction) {
        let operand = &self.reads()[0];
        let result = self.result();
        with_real!(result.dtype, T => {
            let out = values_mut::<T>(self.places[0], result);
            passes::reduce(self.run.machine, reduction, self.sources, operand, out);
        });
    }

    fn look_up(self, bagging: Bagging) -> Result<(), Error> {
        let result = self.result();
        self.tables.look_up(
            self.run,
            bagging,
            self.sources,
            self.instruction,
            values_mut(self.places[0], result),
        )
    }

    fn scatter(self, bagging: Bagging) -> Result<(), Error> {
        self.tables.scatter(self.run.machine, bagging, self.sources, self.instruction, self.places[0])
    }

    fn descend(mut self, bagging: Bagging, settings: FusedOptimizer) -> Result<(), Error> {
        self.tables.descend(self.run, (bagging, settings), self.sources, self.instruction, &mut self.places)
    }

    fn check_update(self, variable: usize) -> Result<(), Error> {
        let reads = self.reads();
        let reason = if reads.get(1).is_some_and(|lr| !self.is_finite(lr)) {
            BAD_LEARNING_RATE
        } else if !self.is_finite(&reads[0]) {
            BAD_GRADIENT
        } else {
            return Ok(());
        };
        Err(refused_update(self.run.plan, variable, reason))
    }

    fn factor(self, slot: usize) -> Result<(), Error> {
        let a = &self.reads()[0];
        let Self { run, sources, factors, warnings, .. } = self;
        Solving { run, sources, slot, factors: &mut factors[slot], warnings }.factor(a)
    }

    fn solve(self, slot: usize) -> Result<(), Error> {
        let a = self.reads().get(1);
        let b = &self.reads()[0];
        let result = self.result();
        let Self { run, sources, places: [place, ..], factors, warnings, .. } = self;
        let x = if place.is_empty() { None } else { Some(values_mut(place, result)) };
        Solving { run, sources, slot, factors: &mut factors[slot], warnings }.solve(a, b, x)
    }

    fn benchmark(self, benchmark: &Benchmark) -> Result<(), Error> {
        let result = self.result();
        solver::benchmark(self.run, benchmark, values_mut(self.places[0], result))
    }

    fn all_reduce(self) -> Result<(), Error> {
        let operand = &self.reads()[0];
        let result = self.result();
        with_real!(result.dtype, T => {
            let out = values_mut::<T>(self.places[0], result);
            out.copy_from_slice(self.sources.values(operand));
            Group::of(self.run.communicator).all_reduce(out, |sum, more| sum + more)?;
        });
        Ok(())
    }

    fn count_replicas(self) {
        let result = self.result();
        values_mut(self.places[0], result)[0] = self.run.communicator.size() as f64;
    }

    fn reads(&self) -> &'a [Region] {
        &self.instruction.reads
    }

    /// The first region that the instruction writes.
    fn result(&self) -> &'a Region {
        &self.instruction.writes[0]
    }

    fn formula(&self, terms: &'a [Term]) -> Formula<'a, 'h> {
        Formula { cpu: self.run.machine.cpu, terms, reads: self.reads(), sources: self.sources }
    }

    fn is_finite(&self, read: &Region) -> bool {
        with_real!(read.dtype, T => passes::are_finite::<T>(self.run.machine, self.sources.values(read)))
    }
}

pub(super) fn refused_update(plan: &Plan, variable: usize, reason: &'static str) -> Error {
    Error::Update { variable: plan.declared.variables[variable].name.clone().unwrap_or_default(), reason }
}

/// The span that stands for an instruction in a trace.
pub(super) fn span(instruction: &Instruction) -> Span {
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
        Kind::CheckUpdate(_) => debug_span!("check update"),
        Kind::Factor(_) => debug_span!("factor"),
        Kind::Solve(_) if instruction.reads.len() > 1 => debug_span!("factor and solve"),
        Kind::Solve(_) => debug_span!("solve"),
        Kind::Benchmark(_) => debug_span!("benchmark"),
        Kind::AllReduce => debug_span!("all-reduce"),
        Kind::Replicas => debug_span!("count replicas"),
    }
}
