//! Solves with factors that have a head in `f64` and a tail in `f32`.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Machine, MatMut, Order, Wide, subtract_product, vector};

use crate::factor::Factors;
use crate::factor::substitution::Substitution;
use crate::factor::triangular::Triangle;
use crate::matrix::{BlockMatrix, Run};

/// One rank's share of both stages.
#[derive(Debug)]
pub(crate) struct SplitFactors<W: Wide> {
    pub(super) head: Factors<W>,
    /// The head's U₁₂, for LU. Cholesky's is the conjugate transpose of L₂₁.
    pub(super) upper: Option<BlockMatrix<W>>,
    /// Its pivots include those of the head.
    pub(crate) tail: Factors<W::Single>,
}

impl<W: Wide> SplitFactors<W> {
    /// As [`Factors::solve`].
    pub(crate) fn solve(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [W],
        transposed: bool,
    ) -> Result<(), CommError> {
        let n = self.tail.pivots.len();
        let split = self.tail.first_column;
        let solve = Solve { machine, grid, factors: self, n, split };
        match &self.upper {
            Some(upper) if transposed => solve.lu_transposed(upper, vectors),
            Some(upper) => solve.lu(upper, vectors),
            None => solve.cholesky(vectors, transposed),
        }
    }
}

struct Solve<'a, W: Wide> {
    machine: &'a Machine,
    grid: Grid<'a>,
    factors: &'a SplitFactors<W>,
    n: usize,
    /// The columns in the head.
    split: usize,
}

impl<W: Wide> Solve<'_, W> {
    fn lu(&self, upper: &BlockMatrix<W>, x: &mut [W]) -> Result<(), CommError> {
        self.sweep_head(x, |sweeps, x| sweeps.lower(Triangle::UNIT_LOWER, x))?;
        self.sum_over_ranks(x, self.split..self.n)?;
        self.solve_tail(x, false)?;
        self.subtract_upper(upper, x, false)?;
        self.sweep_head(x, |sweeps, x| sweeps.upper(x.part(..self.split, ..)))
    }

    fn lu_transposed(&self, upper: &BlockMatrix<W>, x: &mut [W]) -> Result<(), CommError> {
        self.sweep_head(x, |sweeps, x| sweeps.upper_transposed(x))?;
        self.subtract_upper(upper, x, true)?;
        self.solve_tail(x, true)?;
        self.sweep_head(x, |sweeps, x| sweeps.lower_transposed(Triangle::UNIT_LOWER, x))
    }

    /// A solve with Lᴴ is one with Lᵀ between two conjugations, and a solve with Aᵀ is one with A between two.
    fn cholesky(&self, x: &mut [W], transposed: bool) -> Result<(), CommError> {
        if transposed {
            vector::conjugate(x);
        }
        self.sweep_head(x, |sweeps, x| sweeps.lower(Triangle::LOWER, x))?;
        self.sum_over_ranks(x, self.split..self.n)?;
        self.solve_tail(x, false)?;
        vector::conjugate(x);
        self.sweep_head(x, |sweeps, x| sweeps.lower_transposed(Triangle::LOWER, x))?;
        if !transposed {
            vector::conjugate(x);
        }
        Ok(())
    }

    fn sweep_head(
        &self,
        x: &mut [W],
        sweep: impl FnOnce(&Substitution<'_, W>, MatMut<'_, W>) -> Result<(), CommError>,
    ) -> Result<(), CommError> {
        let count = x.len() / self.n;
        let x = MatMut::new(x, self.n, count, Order::ColumnMajor);
        Substitution::run(self.machine, self.grid, &self.factors.head, count, |sweeps| sweep(sweeps, x))
    }

    /// Applies the inverse of the tail's matrix to the entries after the head.
    fn solve_tail(&self, x: &mut [W], transposed: bool) -> Result<(), CommError> {
        let solved: Vec<W> = x.chunks(self.n).flat_map(|x| &x[..self.split]).copied().collect();
        self.factors.tail.solve(self.machine, self.grid, cast_slice_mut(x), transposed)?;
        for (x, solved) in x.chunks_mut(self.n).zip(solved.chunks(self.split)) {
            x[..self.split].copy_from_slice(solved);
        }
        Ok(())
    }

    /// x₁ ← x₁ − U₁₂·x₂, or if `transposed`, x₂ ← x₂ − U₁₂ᵀ·x₁.
    fn subtract_upper(&self, upper: &BlockMatrix<W>, x: &mut [W], transposed: bool) -> Result<(), CommError> {
        let changed = if transposed { self.split..self.n } else { 0..self.split };
        if self.grid.all().member() != 0 {
            x.chunks_mut(self.n).for_each(|x| x[changed.clone()].fill(W::ZERO));
        }
        let count = x.len() / self.n;
        let (mut x1, mut x2) = MatMut::new(x, self.n, count, Order::ColumnMajor).split_rows(self.split);
        let columns = upper.columns();
        for block in columns.blocks().filter(|block| block.start >= self.split && columns.holds(block.start))
        {
            for Run { local, global } in upper.rows().runs(0..self.split) {
                let u12 = upper.block_column(block.start).part(local, ..);
                let x1 = x1.reborrow().part(global, ..);
                let x2 = x2.reborrow().part(block.start - self.split..block.end - self.split, ..);
                if transposed {
                    subtract_product(self.machine, u12.transposed(), x1.view(), x2);
                } else {
                    subtract_product(self.machine, u12, x2.view(), x1);
                }
            }
        }
        self.sum_over_ranks(x, changed)
    }

    /// Makes some `rows` whole, whose true values are the sums of what all ranks have there.
    fn sum_over_ranks(&self, x: &mut [W], rows: Range<usize>) -> Result<(), CommError> {
        if self.grid.all().size() == 1 {
            return Ok(());
        }
        let mut sums: Vec<W> = x.chunks(self.n).flat_map(|x| &x[rows.clone()]).copied().collect();
        self.grid.all().all_reduce(&mut sums, |x, y| x + y)?;
        for (x, sums) in x.chunks_mut(self.n).zip(sums.chunks(rows.len())) {
            x[rows.clone()].copy_from_slice(sums);
        }
        Ok(())
    }
}
