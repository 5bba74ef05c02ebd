//! The dense solver's instructions. The solver owns its workspace and its fallback.

use halfstep_dense::{Factorization, Report, Solver};
use halfstep_kernels::{MatMut, Matrix, Order, copy, memory};

use super::memory::Sources;
use super::replica::Run;
use crate::Error;
use crate::plan::Region;

pub(super) struct Solving<'a, 'h> {
    pub(super) run: &'a Run<'a>,
    pub(super) sources: &'a Sources<'a, 'h>,
    pub(super) slot: usize,
    pub(super) factors: &'a mut Option<(Factorization<'h>, Report)>,
}

impl<'h> Solving<'_, 'h> {
    pub(super) fn factor(mut self, a: &Region) -> Result<(), Error> {
        let (solver, a) = self.start_anew(a)?;
        let factors = solver.factor_observed(a, self.run.observer)?;
        let report = factors.report().clone();
        *self.factors = Some((factors, report));
        Ok(())
    }

    /// With `a`, factors that first. `x` is row-major.
    pub(super) fn solve(
        mut self,
        a: Option<&Region>,
        b: &Region,
        x: Option<&mut [f64]>,
    ) -> Result<(), Error> {
        let slot = &self.run.plan.declared.factors[self.slot];
        let (values, order) = self.sources.lent(b).unwrap_or((self.sources.values(b), Order::RowMajor));
        let b = Matrix::new(values, slot.n, values.len() / slot.n, order).expect("the plan was checked");
        let solution = match (a, &mut *self.factors) {
            (None, None) => return Err(Error::NotFactored(slot.name.clone())),
            (None, Some((factors, report))) => factors
                .solve_observed(&b, self.run.observer)
                .inspect(|solution| report.clone_from(&solution.report))?,
            (Some(a), _) => {
                let (solver, a) = self.start_anew(a)?;
                let (factors, solution) = solver.factor_and_solve(a, &b, self.run.observer)?;
                *self.factors = Some((factors, solution.report.clone()));
                solution
            }
        };
        x.into_iter().for_each(|x| {
            copy(
                self.run.machine.cpu,
                (&solution.x).into(),
                MatMut::new(x, b.rows(), b.columns(), Order::RowMajor),
            )
        });
        Ok(())
    }

    /// Drops the old factors, so that a failure cannot leave them to pass for the new matrix's.
    fn start_anew(&mut self, a: &Region) -> Result<(Solver, Matrix<'h>), Error> {
        *self.factors = None;
        let slot = &self.run.plan.declared.factors[self.slot];
        // Refinement needs A for as long as the factors last.
        let a = match self.sources.lent(a) {
            Some((values, order)) => Matrix::new(values, slot.n, slot.n, order),
            None => {
                let mut values = memory::zeros(slot.n, slot.n)?;
                values.copy_from_slice(self.sources.values(a));
                Matrix::new(values, slot.n, slot.n, Order::RowMajor)
            }
        };
        Ok((Solver::on_device(slot.settings, self.run.machine.clone()), a.expect("the plan was checked")))
    }
}
