//! The benchmark's matrices, any part of which can be made where it is needed.

use std::ops::Range;

use halfstep_comm::{CommError, Grid};
use halfstep_dense::matrix::Layout;
use halfstep_kernels::{Machine, MatMut, Scalar, vector};
use serde::{Deserialize, Serialize};

use crate::higham::Higham;
use crate::stream::{self, Jump};

/// Rows in one thread's task.
const TASK_ROWS: usize = 256;

/// A matrix that needs no pivoting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Random, with √n / 3 on the diagonal.
    Shifted,
    /// Random, with the sum of its row's other sizes on the diagonal, as in RIKEN's HPL-AI.
    Dominant,
    /// That of Fasi and Higham, with κ∞ = 1000 and factors in closed form.
    Higham,
}

/// One rank's view of a matrix and its right-hand side.
pub struct Generator<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) grid: Grid<'a>,
    pub(crate) layout: Layout,
    kind: Kind,
    pub(crate) higham: Option<Higham>,
    diagonal: Vec<f64>,
    /// ‖A‖∞.
    pub(crate) norm: f64,
}

impl<'a> Generator<'a> {
    /// All ranks of `grid` call this together. It takes one pass over the matrix.
    pub fn new(
        kind: Kind,
        n: usize,
        block: usize,
        grid: Grid<'a>,
        machine: &'a Machine,
    ) -> Result<Self, CommError> {
        let higham = if kind == Kind::Higham { Some(Higham::new(n)) } else { None };
        let layout = Layout::square(grid, n, block);
        let mut generator = Self { machine, grid, layout, kind, higham, diagonal: vec![0.0; n], norm: 0.0 };
        // The diagonal is still zero.
        let off_diagonal_sums =
            generator.sum_along_rows(|values, _| vector::absolute_sum(machine.cpu, values))?;
        generator.diagonal = match higham {
            Some(higham) => (0..n).map(|row| higham.diagonal_entry(row)).collect(),
            None if kind == Kind::Shifted => vec![(n as f64).sqrt() / 3.0; n],
            None => off_diagonal_sums.clone(),
        };
        let row_sums =
            off_diagonal_sums.iter().zip(&generator.diagonal).map(|(others, diagonal)| others + diagonal);
        generator.norm = row_sums.fold(0.0, f64::max);
        Ok(generator)
    }

    /// The order of the matrix.
    pub fn n(&self) -> usize {
        self.diagonal.len()
    }

    /// For Higham's matrix, its β.
    pub fn beta(&self) -> Option<f64> {
        self.higham.map(|higham| higham.beta)
    }

    /// The stream's column after the matrix.
    pub fn right_hand_side(&self) -> Vec<f64> {
        let n = self.n();
        stream::states(n * n, Jump::ONE_STEP).take(n).map(stream::value).collect()
    }

    /// The power of two by which the factored matrix is multiplied, which brings its diagonal near one.
    pub fn scale(&self) -> f64 {
        libm::ldexp(1.0, -libm::ilogb(self.diagonal[0].max(f64::MIN_POSITIVE)))
    }

    /// About the size that the sum of an entry's updates reaches in the scaled matrix.
    pub(crate) fn sum_of_updates(&self) -> f64 {
        let n = self.n() as f64;
        match self.higham {
            Some(higham) => higham.sum_of_updates(self.n()),
            None if self.kind == Kind::Shifted => 1.0 / n.sqrt(),
            None => 1.0 / n / n.sqrt(),
        }
    }

    /// A·x, whole on every rank.
    pub fn multiply(&self, x: &[f64]) -> Result<Vec<f64>, CommError> {
        self.sum_along_rows(|values, columns| vector::dot(self.machine.cpu, values, &x[columns]))
    }

    /// Adds the scaled entries to a part of a block column that starts at the local row `top` and the global column
    /// `left`.
    pub fn add_entries<T: Scalar>(&self, top: usize, left: usize, mut target: MatMut<'_, T>) {
        let scale = self.scale();
        self.visit_rows(
            top..top + target.rows(),
            left..left + target.columns(),
            #[inline(always)]
            |row, values| {
                for (entry, value) in target.line(row - top).iter_mut().zip(values) {
                    *entry += T::from_f64(value * scale);
                }
            },
        );
    }

    /// For each row, the sum of `term` over its blocks. `term` gets a block's values and its global columns.
    fn sum_along_rows(
        &self,
        term: impl Fn(&[f64], Range<usize>) -> f64 + Sync,
    ) -> Result<Vec<f64>, CommError> {
        let Layout { rows, columns } = self.layout;
        let mut local = vec![0.0; rows.local_len()];
        self.machine.team.for_each(local.chunks_mut(TASK_ROWS).enumerate(), |(index, sums)| {
            let top = index * TASK_ROWS;
            for block in columns.blocks().filter(|block| columns.holds(block.start)) {
                self.visit_rows(top..top + sums.len(), block.clone(), |row, values| {
                    sums[row - top] += term(values, block.clone());
                });
            }
        });
        let mut whole = rows.expand(&local, 1);
        self.grid.all().all_reduce(&mut whole, |x, y| x + y)?;
        Ok(whole)
    }

    /// Calls `visit` with each of some local `rows`, and its values in some global `columns`.
    #[inline(always)]
    fn visit_rows(&self, rows: Range<usize>, columns: Range<usize>, mut visit: impl FnMut(usize, &[f64])) {
        let n = self.n();
        let next_column = Jump::of(n);
        let mut values = vec![0.0; columns.len()];
        // The stream's state in each column, and the global row that those states are for.
        let mut states = vec![0; columns.len()];
        let mut row_of_states = None;
        self.machine.cpu.vectorized(
            #[inline(always)]
            || {
                for local_row in rows {
                    let row = self.layout.rows.global(local_row);
                    if let Some(higham) = self.higham {
                        for (value, column) in values.iter_mut().zip(columns.clone()) {
                            *value = higham.off_diagonal_entry(row, column);
                        }
                    } else {
                        if row_of_states != Some(row) {
                            let along_row = stream::states(row + n * columns.start, next_column);
                            states.iter_mut().zip(along_row).for_each(|(state, found)| *state = found);
                        }
                        for (value, state) in values.iter_mut().zip(&mut states) {
                            *value = stream::value(*state);
                            *state = Jump::ONE_STEP.apply(*state);
                        }
                        row_of_states = Some(row + 1);
                    }
                    if columns.contains(&row) {
                        values[row - columns.start] = self.diagonal[row];
                    }
                    visit(local_row, &values);
                }
            },
        );
    }
}
