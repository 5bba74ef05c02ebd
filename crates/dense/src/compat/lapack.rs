//! The two stages of LAPACK's mixed-precision drivers, on matrices with gaps between their columns.
//!
//! If narrow factors fail, those drivers leave `f64` factors of A itself in its place. So that stage can neither
//! equilibrate nor refine.

mod bound;

use bytemuck::cast_slice_mut;
use halfstep_comm::Grid;
use halfstep_kernels::{Machine, MatMut, MatRef, Order, Precision, Wide, copy, memory, vector};

use self::bound::Residual;
use crate::factor::{Context, FactorOptions, Factors, factor};
use crate::matrix::{BlockMatrix, Layout, Share};
use crate::policy::{Problem, SMALLEST_NARROWED, Solved};
use crate::{Assume, Error, Method, Outcome, Settings};

/// Up to this order, LAPACK's bound on the residual is so near to rounding that the solver's X may miss it.
const LARGEST_CORRECTED: usize = 32;

/// Writes the column-major `x` from narrow factors, or fails. Returns the steps of refinement and the pivots.
pub fn solve_narrow<W: Wide>(
    machine: &Machine,
    assume: Assume,
    [a, b]: [MatRef<'_, W>; 2],
    x: &mut [W],
) -> Result<(usize, Vec<usize>), Error> {
    let n = a.rows();
    // Callers expect a well-conditioned A of any size to stay as it is, so small ones get narrow factors too.
    let precision = if n < SMALLEST_NARROWED { Some(Precision::F32) } else { None };
    let settings = Settings { assume, precision, ..Settings::default() };
    let a = Share::new(Grid::ALONE, n, settings.block_for(n), a);
    let problem =
        Problem { machine, gpu: None, settings, a, is_transposed: false, stays_narrow: true, observer: &() };
    let mut solved = problem.solve(b, x, None)?;
    if n <= LARGEST_CORRECTED {
        solved = correct(&problem, b, x, solved)?;
    }
    Ok((solved.summary.steps, solved.proven.factors.pivots().to_vec()))
}

/// Corrects `x` once more from an accurate residual, which leaves little but its own rounding. Fails if it then
/// misses LAPACK's bound.
fn correct<W: Wide>(
    problem: &Problem<'_, W>,
    b: MatRef<'_, W>,
    x: &mut [W],
    first: Solved,
) -> Result<Solved, Error> {
    let a = problem.a.local;
    let mut residuals = memory::zeros(b.rows(), b.columns())?;
    if !(Residual { a, b, x: shaped_like(b, x) }).write(&mut residuals) {
        // The solver has verified X on the scaled system, which is out of danger.
        return Ok(first);
    }
    let mut corrections = memory::zeros(b.rows(), b.columns())?;
    let mut solved = first;
    // A correction that underflows cannot be verified. X is then judged as it is.
    if let Ok(second) =
        problem.solve(shaped_like(b, &residuals), &mut corrections, Some(solved.proven.clone()))
    {
        vector::add_multiple(problem.machine.cpu, x, W::ONE, &corrections);
        solved.summary.steps += second.summary.steps;
    }
    if (Residual { a, b, x: shaped_like(b, x) }).is_within_bound() {
        return Ok(solved);
    }
    if let Some(last) = solved.attempts.last_mut() {
        last.outcome = Outcome::NotConverged;
    }
    Err(Error::NotConverged { attempts: solved.attempts })
}

/// Column-major `values` in the shape of `b`.
fn shaped_like<'a, W>(b: MatRef<'_, W>, values: &'a [W]) -> MatRef<'a, W> {
    MatRef::new(values, b.rows(), b.columns(), Order::ColumnMajor)
}

/// The `f64` factors of a matrix as it is.
#[derive(Debug)]
pub struct PlainFactors<W> {
    factors: Factors<W>,
}

impl<W: Wide> PlainFactors<W> {
    /// Factors `a`, which is square and not empty.
    pub fn new(machine: &Machine, method: Method, a: MatRef<'_, W>) -> Result<Self, Error> {
        let n = a.rows();
        let mut matrix =
            BlockMatrix::zeros(Layout::square(Grid::ALONE, n, Settings::default().block_for(n)))?;
        matrix.fill(&machine.team, |top, left, piece| {
            copy(machine.cpu, a.part(top..top + piece.rows(), left..left + piece.columns()), piece);
        });
        let context = Context { grid: Grid::ALONE, machine, gpu: None, observer: &() };
        let factors = factor(matrix, FactorOptions::new(method, Precision::F64), None, context)?;
        Ok(Self { factors })
    }

    /// Row `i` was exchanged with row `pivots[i]`.
    pub fn pivots(&self) -> &[usize] {
        &self.factors.pivots
    }

    /// The first column whose pivot was zero, or for Cholesky's factors not positive.
    pub fn first_bad_pivot(&self) -> Option<usize> {
        self.factors.bad_pivots.first().copied()
    }

    /// Overwrites the column-major `x` with A⁻¹·x. There must be no bad pivot.
    pub fn solve(&self, machine: &Machine, x: &mut [W]) -> Result<(), Error> {
        Ok(self.factors.solve(machine, Grid::ALONE, cast_slice_mut(x), false)?)
    }

    /// Writes L and U into `a`, with every exchange applied to all of L.
    pub fn write_lu(&self, machine: &Machine, a: MatMut<'_, W>) {
        let Factors { matrix, pivots, bad_pivots, .. } = &self.factors;
        machine.team.for_each(a.column_chunks(matrix.columns().block()), |(columns, mut to)| {
            copy(machine.cpu, matrix.block_column(columns.start), to.reborrow());
            let later_rows = columns.end..pivots.len();
            // Either way, the inner loop runs along memory.
            if to.order() == Order::RowMajor {
                later_rows.for_each(|row| to.swap_rows(row, pivots[row]));
            } else {
                for index in 0..columns.len() {
                    let column = to.line(index);
                    later_rows.clone().for_each(|row| column.swap(row, pivots[row]));
                }
            }
            for &bad in bad_pivots.iter().filter(|bad| columns.contains(bad)) {
                to[(bad, bad - columns.start)] = W::ZERO;
            }
        });
    }

    /// Cholesky's L at a row and a column that is not to its right.
    pub fn lower(&self, row: usize, column: usize) -> W {
        let within = column % self.factors.matrix.columns().block();
        self.factors.matrix.block_column(column - within)[(row, within)]
    }
}
