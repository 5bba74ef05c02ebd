//! The dense solver's instructions. The solver owns its workspace and its fallback.

use bytemuck::cast_slice;
use halfstep_comm::Grid;
use halfstep_dense::matrix::part_on;
use halfstep_dense::{Factorization, Report, Solution, Solver};
use halfstep_hpl::Benchmark;
use halfstep_kernels::{Matrix, Order};

use super::memory::Sources;
use super::run::Run;
use super::warnings::Warnings;
use crate::plan::{FactorSlot, Region};
use crate::{DType, Error};

pub(super) struct Solving<'a, 'h> {
    pub(super) run: &'a Run<'a>,
    pub(super) sources: &'a Sources<'a, 'h>,
    pub(super) slot: usize,
    pub(super) factors: &'a mut Option<(Factorization<'h>, Report)>,
    pub(super) warnings: &'a mut Warnings,
}

impl<'a, 'h> Solving<'a, 'h> {
    pub(super) fn factor(mut self, a: &Region) -> Result<(), Error> {
        let solution = self.factor_and_solve(a, &Matrix::without_columns(self.slot().n))?;
        self.warnings.add(&solution.report.warnings);
        Ok(())
    }

    /// With `a`, factors that first. `x` is row-major.
    pub(super) fn solve(
        mut self,
        a: Option<&Region>,
        b: &Region,
        x: Option<&mut [f64]>,
    ) -> Result<(), Error> {
        let (slot, grid) = (self.slot(), self.grid()?);
        let (values, order) = self.sources.lent(b).unwrap_or((self.sources.values(b), Order::RowMajor));
        if grid.all().size() > 1 && !grid.all().agree(cast_slice(values))? {
            let reason = "is solved on a grid, whose replicas must all have the same B".to_owned();
            return Err(Error::Binding { name: slot.name.clone(), reason });
        }
        let b = matrix(b, slot.n, values, order);
        let kept_is_complex =
            || self.factors.as_ref().is_some_and(|(factors, _)| factors.matrix().is_complex());
        if !b.is_complex() && a.map_or_else(kept_is_complex, |a| a.dtype == DType::C128) {
            let reason = "holds the factors of a complex matrix, so B and X must be c128".to_owned();
            return Err(Error::Binding { name: slot.name.clone(), reason });
        }
        let solution = match (a, &mut *self.factors) {
            (None, None) => return Err(Error::NotFactored(slot.name.clone())),
            (None, Some((factors, report))) => factors
                .solve_on(grid, &b, self.run.observer)
                .inspect(|solution| report.clone_from(&solution.report))?,
            (Some(a), _) => self.factor_and_solve(a, &b)?,
        };
        self.warnings.add(&solution.report.warnings);
        if let Some(x) = x {
            solution.x.copy_by_rows(self.run.machine.cpu, x);
        }
        Ok(())
    }

    /// Drops the old factors first, so that a failure cannot leave them to pass for the new matrix's.
    fn factor_and_solve(&mut self, a: &Region, b: &Matrix<'_>) -> Result<Solution, Error> {
        *self.factors = None;
        let solver =
            Solver::on_device(self.slot().settings, self.run.machine.clone()).gpu(self.run.gpu.cloned());
        let grid = self.grid()?;
        let (factors, solution) =
            solver.factor_and_solve_on(grid, self.share(grid, a)?, b, self.run.observer)?;
        *self.factors = Some((factors, solution.report.clone()));
        Ok(solution)
    }

    /// This replica's part of A, which refinement needs for as long as the factors last.
    fn share(&self, grid: Grid<'_>, a: &Region) -> Result<Matrix<'h>, Error> {
        let FactorSlot { n, settings, .. } = *self.slot();
        if let Some(share) = self.sources.share(a) {
            return Ok(share);
        }
        let whole = match self.sources.lent(a) {
            Some((values, order)) if grid.all().size() == 1 => return Ok(matrix(a, n, values, order)),
            Some((values, order)) => matrix(a, n, values, order),
            None => matrix(a, n, self.sources.values(a), Order::RowMajor),
        };
        Ok(part_on(grid, n, settings.block_for(n)).of(&whole)?)
    }

    fn slot(&self) -> &'a FactorSlot {
        &self.run.plan.declared.factors[self.slot]
    }

    fn grid(&self) -> Result<Grid<'a>, Error> {
        let shared =
            self.slot().settings.grid.map(|(rows, columns)| Grid::new(self.run.communicator, rows, columns));
        Ok(shared.unwrap_or(Ok(Grid::ALONE))?)
    }
}

fn matrix<'v>(region: &Region, rows: usize, values: &'v [f64], order: Order) -> Matrix<'v> {
    let shape = (rows, region.view.len() / rows);
    Matrix::from_parts(values, region.dtype == DType::C128, shape, order).expect("the plan was checked")
}

/// A replica outside the benchmark's grid gets zeros.
pub(super) fn benchmark(run: &Run<'_>, benchmark: &Benchmark, out: &mut [f64]) -> Result<(), Error> {
    match benchmark.run(run.communicator, run.machine, run.gpu, run.observer)? {
        Some((x, outcome)) => {
            out[..x.len()].copy_from_slice(&x);
            out[x.len()..].copy_from_slice(cast_slice(&[outcome]));
        }
        None => out.fill(0.0),
    }
    Ok(())
}
