//! Cholesky's factors of the Gram matrix. Every rank makes them for itself.

use halfstep_comm::Grid;
use halfstep_kernels::{Machine, MatMut, MatRef, Order, Precision, Wide, copy, subtract_product};

use super::gram::gram;
use super::inverse::{GramInverse, Spectrum};
use super::tall::Tall;
use crate::factor::{Context, FactorOptions, Factors, factor};
use crate::matrix::{BlockMatrix, Layout};
use crate::{Error, Method};

/// Sums in `f32` can make G indefinite by about this much for each root of its order.
const NARROW_NOISE: f64 = 1e-7;

pub(super) struct Cholesky<'a, W> {
    machine: &'a Machine,
    factors: Factors<W>,
}

impl<'a, W: Wide> Cholesky<'a, W> {
    /// Forms G in `precision`, and factors it in `f64`. There are no factors if a pivot is not positive.
    pub(super) fn new(
        tall: &Tall<'a, W>,
        precision: Precision,
        block: usize,
    ) -> Result<Option<(Self, Spectrum)>, Error> {
        let n = tall.n();
        let machine = tall.machine;
        let mut values = gram(tall, precision)?;
        let mut gram = MatMut::new(&mut values, n, n, Order::RowMajor);
        let mut factors = Self::of(tall, gram.view(), block)?;
        if factors.is_none() && precision != Precision::F64 {
            for index in 0..n {
                gram[(index, index)] += W::from_f64(NARROW_NOISE * (n as f64).sqrt());
            }
            factors = Self::of(tall, gram.view(), block)?;
        }
        let Some(factors) = factors else { return Ok(None) };

        let multiply = |vector: &mut [W]| {
            let negated: Vec<W> = vector.iter().map(|&entry| -entry).collect();
            vector.fill(W::ZERO);
            let product = MatMut::new(vector, n, 1, Order::ColumnMajor);
            subtract_product(machine, gram.view(), MatRef::new(&negated, n, 1, Order::ColumnMajor), product);
        };
        let spectrum = Spectrum::estimate(machine.cpu, n, multiply, &factors)?;
        Ok(Some((factors, spectrum)))
    }

    fn of(tall: &Tall<'a, W>, gram: MatRef<'_, W>, block: usize) -> Result<Option<Self>, Error> {
        let Tall { machine, observer, .. } = *tall;
        let mut matrix = BlockMatrix::zeros(Layout::square(Grid::ALONE, gram.rows(), block))?;
        matrix.fill(&machine.team, |top, left, piece| {
            copy(machine.cpu, gram.part(top..top + piece.rows(), left..left + piece.columns()), piece);
        });
        let options = FactorOptions::new(Method::Cholesky, Precision::F64);
        let factors =
            factor(matrix, options, None, Context { grid: Grid::ALONE, machine, gpu: None, observer })?;
        Ok(if factors.bad_pivots.is_empty() { Some(Self { machine, factors }) } else { None })
    }
}

impl<W: Wide> GramInverse<W> for Cholesky<'_, W> {
    fn apply(&self, vectors: &mut [W]) -> Result<(), Error> {
        Ok(self.factors.solve(self.machine, Grid::ALONE, bytemuck::cast_slice_mut(vectors), false)?)
    }
}
