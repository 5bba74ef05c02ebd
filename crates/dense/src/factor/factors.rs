//! Finished factors, and solves with them.

use bytemuck::cast_slice_mut;
use halfstep_comm::{CommError, Grid};
use halfstep_kernels::threads::recording;
use halfstep_kernels::{Machine, MatMut, Order, Precision, Scalar, vector};

use super::substitution::Substitution;
use super::triangular::Triangle;
use crate::Method;
use crate::matrix::{BlockMatrix, Layout};

/// One rank's share of the factors.
#[derive(Debug)]
pub struct Factors<T> {
    /// For LU, U on and above the diagonal, and below it L, whose diagonal is one. For Cholesky, L with its diagonal.
    pub matrix: BlockMatrix<T>,
    /// Which factors these are.
    pub method: Method,
    /// The columns before this one have other factors, and these are the factors of what those left.
    pub(super) first_column: usize,
    /// Row `i` was exchanged with row `pivots[i]`. The same on all ranks.
    pub pivots: Vec<usize>,
    /// The columns whose pivot was zero, or for Cholesky not positive, and was replaced. Cholesky's factors end with
    /// the first such panel. The same on all ranks.
    pub bad_pivots: Vec<usize>,
    /// Where the time went.
    pub phases: Phases,
}

/// The seconds of one rank's factorization, by what it was busy with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Phases {
    /// The calling thread's time in factoring and packing block columns. Other threads update meanwhile.
    pub panels: f64,
    /// The mean thread's time in exchanging rows, and in solving, packing and sending block rows.
    pub rows: f64,
    /// The rest, which goes to the trailing updates.
    pub updates: f64,
    /// The calling thread's time in sending panels and waiting for them.
    pub waiting: f64,
}

impl<T: Scalar> Factors<T> {
    /// Applies A⁻¹, or A⁻ᵀ if `transposed`, in the precision in which the factors are stored.
    ///
    /// The `vectors` lie one after another, with the two parts of a complex entry side by side. Every rank of `grid`
    /// calls this with the same vectors.
    pub fn solve(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError> {
        if T::PRECISION == Precision::F64 {
            return self.solve_as_stored(machine, grid, cast_slice_mut(vectors), transposed);
        }
        let mut narrow: Vec<T::Real> = vectors.iter().map(|&value| T::Real::from_f64(value)).collect();
        self.solve_as_stored(machine, grid, cast_slice_mut(&mut narrow), transposed)?;
        for (value, narrow) in vectors.iter_mut().zip(narrow) {
            *value = narrow.to_f64();
        }
        Ok(())
    }

    fn solve_as_stored(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        x: &mut [T],
        transposed: bool,
    ) -> Result<(), CommError> {
        let n = self.matrix.rows().global_len();
        let count = x.len() / n;
        let x = MatMut::new(x, n, count, Order::ColumnMajor);
        Substitution::run(machine, grid, self, count, |sweeps| match self.method {
            Method::Lu => solve_lu(sweeps, x, transposed),
            Method::Cholesky => solve_cholesky(sweeps, x, transposed),
        })
    }

    /// `vectors` ← L⁻¹·`vectors`, for Cholesky's factors on one rank.
    pub(crate) fn solve_with_root(&self, machine: &Machine, vectors: &mut [T]) -> Result<(), CommError> {
        let n = self.pivots.len();
        let count = vectors.len() / n;
        let x = MatMut::new(vectors, n, count, Order::ColumnMajor);
        Substitution::run(machine, Grid::ALONE, self, count, |sweeps| sweeps.lower(Triangle::LOWER, x))
    }

    /// The largest entry of LU's U, or NaN if it holds one.
    pub(crate) fn largest_in_upper(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError> {
        let Layout { rows, columns } = self.matrix.layout();
        let local_blocks = columns.blocks().filter(|block| columns.holds(block.start));
        let of_block_columns = machine.team.map(local_blocks, |block| {
            let upper = self.matrix.block_column(block.start).part(..rows.local(block.end), ..);
            recording::count_traffic(upper.rows() * upper.columns() * size_of::<T>());
            let sizes = upper.lines().map(|row| vector::largest(machine.cpu, row).to_f64().size());
            f64::from_size(sizes.max().unwrap_or_default())
        });
        let mut largest = [vector::largest(machine.cpu, &of_block_columns)];
        grid.all().all_reduce(&mut largest, |x, y| f64::from_size(x.size().max(y.size())))?;
        Ok(largest[0])
    }
}

fn solve_lu<T: Scalar>(
    sweeps: &Substitution<'_, T>,
    mut x: MatMut<'_, T>,
    transposed: bool,
) -> Result<(), CommError> {
    if transposed {
        sweeps.upper_transposed(x.reborrow())?;
        sweeps.lower_transposed(Triangle::UNIT_LOWER, x)
    } else {
        sweeps.lower(Triangle::UNIT_LOWER, x.reborrow())?;
        sweeps.upper(x)
    }
}

/// A solve with Lᴴ is one with Lᵀ between two conjugations, and a solve with Aᵀ is one with A between two.
fn solve_cholesky<T: Scalar>(
    sweeps: &Substitution<'_, T>,
    mut x: MatMut<'_, T>,
    transposed: bool,
) -> Result<(), CommError> {
    let conjugate =
        |x: &mut MatMut<'_, T>| (0..x.columns()).for_each(|column| vector::conjugate(x.line(column)));
    if transposed {
        conjugate(&mut x);
    }
    sweeps.lower(Triangle::LOWER, x.reborrow())?;
    conjugate(&mut x);
    sweeps.lower_transposed(Triangle::LOWER, x.reborrow())?;
    if !transposed {
        conjugate(&mut x);
    }
    Ok(())
}
