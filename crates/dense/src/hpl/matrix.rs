//! The benchmark's matrices, any part of which can be made where it is needed.

use std::ops::Range;

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Machine, MatMut, Scalar, vector};
use serde::{Deserialize, Serialize};

use crate::layout::Cyclic;

/// The state of the random stream at entry (0, 0).
const FIRST: u64 = 9_039_304_369_631_583_587;
/// Turns a state into a value within ±½.
const UNIT: f64 = f64::from_bits(0x3bef_ffff_ffff_ffff);
const HIGHAM_CONDITION: f64 = 1000.0;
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

/// s ← multiplier·s + increment, modulo 2⁶⁴.
#[derive(Clone, Copy)]
struct Affine(u64, u64);

impl Affine {
    const STEP: Self = Self(6_364_136_223_846_793_005, 1);

    #[inline(always)]
    fn of(self, state: u64) -> u64 {
        self.0.wrapping_mul(state).wrapping_add(self.1)
    }

    fn then(self, next: Self) -> Self {
        Self(self.0.wrapping_mul(next.0), next.of(self.1))
    }

    /// So many steps, by repeated squaring.
    fn steps(count: usize) -> Self {
        let bits = (0..usize::BITS - count.leading_zeros()).rev();
        bits.fold(Self(1, 0), |done, bit| {
            if count >> bit & 1 == 1 { done.then(done).then(Self::STEP) } else { done.then(done) }
        })
    }
}

/// One rank's view of a matrix and its right-hand side.
pub struct Generator<'a> {
    machine: &'a Machine,
    grid: Grid<'a>,
    layout: [Cyclic; 2],
    block: usize,
    /// For Higham's matrix, its β.
    pub beta: Option<f64>,
    diagonal: Vec<f64>,
    /// ‖A‖∞.
    pub(super) norm: f64,
    /// About the size that the sum of an entry's updates reaches, after [`Self::scale`].
    pub(super) sum_of_updates: f64,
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
        let (beta, size) = ((kind == Kind::Higham).then(|| beta(n)), n as f64);
        let sum_of_updates = beta.map_or(
            if kind == Kind::Shifted { 1.0 / size.sqrt() } else { 1.0 / size / size.sqrt() },
            |beta| beta * beta * size / 2.0,
        );
        let mut own = Self {
            machine,
            grid,
            layout: Cyclic::on(grid, n, block),
            block,
            beta,
            diagonal: vec![0.0; n],
            norm: 0.0,
            sum_of_updates,
        };
        let others = own.combine_rows(|values, _| vector::absolute_sum(machine.cpu, values))?;
        own.diagonal = match beta {
            Some(beta) => (0..n).map(|row| 1.0 + beta * beta / 2.0 * row as f64).collect(),
            None if kind == Kind::Shifted => vec![size.sqrt() / 3.0; n],
            None => others.clone(),
        };
        own.norm =
            others.iter().zip(&own.diagonal).map(|(others, diagonal)| others + diagonal).fold(0.0, f64::max);
        Ok(own)
    }

    /// The stream's column after the matrix.
    pub fn right_hand_side(&self) -> Vec<f64> {
        let n = self.diagonal.len();
        std::iter::successors(Some(Affine::steps(n * n).of(FIRST)), |&state| Some(Affine::STEP.of(state)))
            .take(n)
            .map(value)
            .collect()
    }

    /// The power of two by which the factors' matrix is multiplied, which brings its diagonal near one.
    pub fn scale(&self) -> f64 {
        libm::ldexp(1.0, -libm::ilogb(self.diagonal[0].max(f64::MIN_POSITIVE)))
    }

    /// A·x, whole on every rank.
    pub fn multiply(&self, x: &[f64]) -> Result<Vec<f64>, CommError> {
        self.combine_rows(|values, columns| vector::dot(self.machine.cpu, values, &x[columns]))
    }

    /// Adds the scaled entries from the local row `top` and the global column `left` on to a part of a block column.
    pub fn add_entries<T: Scalar>(&self, top: usize, left: usize, mut target: MatMut<'_, T>) {
        let scale = self.scale();
        self.visit(
            top..top + target.rows(),
            left..left + target.columns(),
            #[inline(always)]
            |row, values| {
                target
                    .line(row - top)
                    .iter_mut()
                    .zip(values)
                    .for_each(|(entry, value)| *entry += T::from_f64(value * scale))
            },
        );
    }

    /// For each row, the sum over its pieces of `term`, which gets a piece's values and columns.
    fn combine_rows(&self, term: impl Fn(&[f64], Range<usize>) -> f64 + Sync) -> Result<Vec<f64>, CommError> {
        let ([rows, columns], n) = (self.layout, self.diagonal.len());
        let mut own = vec![0.0; rows.local_len()];
        self.machine.team.for_each((0..).step_by(TASK_ROWS).zip(own.chunks_mut(TASK_ROWS)), |(top, sums)| {
            for left in (0..n).step_by(self.block).filter(|&left| columns.holds(left)) {
                let columns = left..n.min(left + self.block);
                self.visit(top..top + sums.len(), columns.clone(), |row, values| {
                    sums[row - top] += term(values, columns.clone())
                });
            }
        });
        let mut all = rows.expand(&own, 1);
        self.grid.all().all_reduce(&mut all, |x, y| x + y).map(|()| all)
    }

    /// Calls `visit` with each of some local `rows`, and its values in some global `columns`.
    #[inline(always)]
    fn visit(&self, rows: Range<usize>, columns: Range<usize>, mut visit: impl FnMut(usize, &[f64])) {
        let (n, mut values, mut states, mut expected) =
            (self.diagonal.len(), vec![0.0; columns.len()], vec![0; columns.len()], usize::MAX);
        let next_column = Affine::steps(n);
        self.machine.cpu.vectorized(
            #[inline(always)]
            || {
                for local in rows {
                    let row = self.layout[0].global(local);
                    if let Some(beta) = self.beta {
                        let entry = |column: usize| {
                            beta * beta / 2.0 * row.min(column) as f64
                                - if column < row { beta / 2.0 } else { beta }
                        };
                        values
                            .iter_mut()
                            .zip(columns.clone())
                            .for_each(|(value, column)| *value = entry(column));
                    } else {
                        if row != expected {
                            states.iter_mut().fold(
                                Affine::steps(row + n * columns.start).of(FIRST),
                                |state, own| {
                                    *own = state;
                                    next_column.of(state)
                                },
                            );
                        }
                        values.iter_mut().zip(&mut states).for_each(|(own, state)| {
                            (*own, *state) = (value(*state), Affine::STEP.of(*state))
                        });
                        expected = row + 1;
                    }
                    if columns.contains(&row) {
                        values[row - columns.start] = self.diagonal[row];
                    }
                    visit(local, &values);
                }
            },
        );
    }
}

#[inline(always)]
fn value(state: u64) -> f64 {
    state.cast_signed() as f64 * UNIT
}

/// By bisection. Both factors' inverses are positive, so ‖A⁻¹‖∞ is the first entry of A⁻¹·ones.
fn beta(n: usize) -> f64 {
    let condition = |beta: f64| {
        let (alpha, product) = (beta / 2.0, beta * beta / 2.0);
        let (mut norm, mut left, mut solved, mut later) = (0f64, 0.0, 0.0, 0.0);
        for row in 0..n {
            let (common, right) = (product * row as f64, (n - 1 - row) as f64);
            norm = norm.max(left + 1.0 + common + right * (common - beta).abs());
            left += (common - alpha).abs();
            solved = libm::exp(right * libm::log1p(alpha)) + beta * later;
            later += solved;
        }
        norm * solved
    };
    let halve = |(low, high): (f64, f64), _| {
        if condition(low.midpoint(high)) < HIGHAM_CONDITION {
            (low.midpoint(high), high)
        } else {
            (low, low.midpoint(high))
        }
    };
    (0..60).fold((0.0, 64.0 / n as f64), halve).0
}
