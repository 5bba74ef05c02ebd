//! The two stages of LAPACK's mixed-precision drivers, on matrices with gaps between their columns.
//!
//! If narrow factors fail, those drivers leave `f64` factors of A itself in its place. So that stage can neither
//! equilibrate nor refine.

use bytemuck::cast_slice_mut;
use halfstep_comm::Grid;
use halfstep_kernels::{Machine, MatMut, MatRef, Precision, Wide, copy};

use crate::ladder::SMALLEST_NARROWED;
use crate::layout::{BlockMatrix, Share};
use crate::lu::{Form, Lu, Recipe};
use crate::problem::{Problem, Scans};
use crate::{Assume, Error, Settings};

/// Writes the column-major `x` from narrow factors, or fails. Returns the steps of refinement and the pivots.
pub fn solve_narrow<W: Wide>(
    machine: &Machine,
    assume: Assume,
    [a, b]: [MatRef<'_, W>; 2],
    x: &mut [W],
) -> Result<(usize, Vec<usize>), Error> {
    // Callers expect a well-conditioned A of any size to stay as it is.
    let (n, precision) = (a.rows(), (a.rows() < SMALLEST_NARROWED).then_some(Precision::F32));
    let settings = &Settings { assume, precision, ..Settings::default() };
    let (a, scans) = (Share::new(Grid::ALONE, n, settings.block_for(n), a), &Scans::default());
    let problem =
        Problem { machine, settings, a, scans, is_transposed: false, stays_narrow: true, observer: &() };
    let solved = problem.solve(b, x, None)?;
    Ok((solved.tally.steps, solved.proven.factors.pivots().to_vec()))
}

/// The `f64` factors of a matrix as it is.
#[derive(Debug)]
pub struct PlainFactors<W>(Lu<W>);

impl<W: Wide> PlainFactors<W> {
    /// Factors `a`, which is square and not empty.
    pub fn new(machine: &Machine, form: Form, a: MatRef<'_, W>) -> Result<Self, Error> {
        let mut matrix = BlockMatrix::zeros(a.rows(), Settings::default().block_for(a.rows()), Grid::ALONE)?;
        machine.team.for_each(matrix.block_columns_from(0), |(columns, to)| {
            copy(machine.cpu, a.part(.., columns), to)
        });
        Lu::factor(matrix, Recipe { form, ..Recipe::new(Precision::F64) }, Grid::ALONE, machine, &())
            .map(Self)
    }

    /// Row `i` was exchanged with row `pivots[i]`.
    pub fn pivots(&self) -> &[usize] {
        &self.0.pivots
    }

    /// The first column whose pivot was zero, or for Cholesky's factors not positive.
    pub fn first_bad_pivot(&self) -> Option<usize> {
        self.0.bad_pivots.first().copied()
    }

    /// Overwrites the column-major `x` with A⁻¹·x. There must be no bad pivot.
    pub fn solve(&self, machine: &Machine, x: &mut [W]) -> Result<(), Error> {
        Ok(self.0.apply(machine, Grid::ALONE, cast_slice_mut(x), false)?)
    }

    /// Writes L and U into the column-major `a`, with every exchange applied to all of L.
    pub fn write_lu(&self, machine: &Machine, a: MatMut<'_, W>) {
        let Lu { matrix, pivots, bad_pivots, .. } = &self.0;
        machine.team.for_each(a.column_chunks(matrix.block()), |(columns, mut to)| {
            copy(machine.cpu, matrix.block_column(columns.start), to.reborrow());
            for index in 0..columns.len() {
                let column = to.line(index);
                (columns.end..pivots.len()).for_each(|row| column.swap(row, pivots[row]));
            }
            for &bad in bad_pivots.iter().filter(|bad| columns.contains(bad)) {
                to[(bad, bad - columns.start)] = W::ZERO;
            }
        });
    }

    /// Cholesky's L at a row and a column that is not to its right.
    pub fn lower(&self, row: usize, column: usize) -> W {
        let within = column % self.0.matrix.block();
        self.0.matrix.block_column(column - within)[(row, within)]
    }
}
