//! The factors of the scaled matrix as a preconditioner.

use std::cell::{Cell, RefCell};

use halfstep_kernels::{Wide, vector};

use super::condition::Estimator;
use super::operator::Preconditioner;
use crate::Error;
use crate::scale::{ScaledFactors, ScaledSystem};

#[derive(Clone, Copy)]
pub(crate) struct Inverse<'a, W> {
    pub(crate) system: &'a ScaledSystem<'a, W>,
    pub(crate) factors: &'a ScaledFactors,
    /// Whether the system's matrix is the transpose of the one that was factored.
    pub(crate) is_transposed: bool,
    /// Whether each solve is corrected once from its residual. Unknowns that are small in the scaled system get their
    /// digits from that, and no norm would show the need.
    pub(crate) corrects: bool,
}

impl<W: Wide> Inverse<'_, W> {
    /// Runs a `method` that estimates the condition. It gets the factors as they are, without any correction.
    pub(crate) fn estimate<R>(self, method: impl FnOnce(&Estimator<'_, W>) -> R) -> R {
        let system = self.system;
        let inverse = &Self { corrects: false, ..self };
        method(&Estimator {
            cpu: system.machine.cpu,
            n: system.n(),
            norm: system.equilibration.norm,
            inverse,
        })
    }
}

impl<W: Wide> Preconditioner<W> for Inverse<'_, W> {
    fn solve(&self, vectors: &mut [W]) -> Result<(), Error> {
        let Self { system, factors, is_transposed, corrects } = *self;
        if !corrects {
            return Ok(factors.solve(system, vectors, is_transposed)?);
        }
        let mut corrections = vectors.to_vec();
        factors.solve(system, vectors, is_transposed)?;
        system.subtract_compensated_product(vectors, &mut corrections)?;
        factors.solve(system, &mut corrections, is_transposed)?;
        vector::add_multiple(system.machine.cpu, vectors, W::ONE, &corrections);
        Ok(())
    }

    fn solve_transposed(&self, vectors: &mut [W]) -> Result<(), Error> {
        Ok(self.factors.solve(self.system, vectors, !self.is_transposed)?)
    }
}

/// Factors whose next solve also takes one vector of another caller, which saves that vector a pass of its own.
pub(super) struct WithPassenger<'a, W> {
    factors: &'a dyn Preconditioner<W>,
    passenger: RefCell<Vec<W>>,
    is_solved: Cell<bool>,
}

impl<'a, W: Wide> WithPassenger<'a, W> {
    pub(super) fn new(factors: &'a dyn Preconditioner<W>, passenger: Vec<W>) -> Self {
        Self { factors, passenger: RefCell::new(passenger), is_solved: Cell::new(false) }
    }

    /// The passenger's solution, if there was a solve.
    pub(super) fn into_solution(self) -> Option<Vec<W>> {
        self.is_solved.get().then_some(self.passenger.into_inner())
    }
}

impl<W: Wide> Preconditioner<W> for WithPassenger<'_, W> {
    fn solve(&self, vectors: &mut [W]) -> Result<(), Error> {
        if self.is_solved.replace(true) {
            return self.factors.solve(vectors);
        }
        let mut passenger = self.passenger.borrow_mut();
        let mut all = [&vectors[..], &passenger[..]].concat();
        self.factors.solve(&mut all)?;
        let (solutions, of_passenger) = all.split_at(vectors.len());
        vectors.copy_from_slice(solutions);
        passenger.copy_from_slice(of_passenger);
        Ok(())
    }

    fn solve_transposed(&self, vectors: &mut [W]) -> Result<(), Error> {
        self.factors.solve_transposed(vectors)
    }
}
