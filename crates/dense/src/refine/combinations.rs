//! Verifies many columns at once, by the residuals of a few random combinations of them.
//!
//! Each column is divided by the size of its solution, so that all are held to the same limit in each row, and gets a
//! weight that is uniform between −1 and 1. Take a column whose residual r is beyond the limit in some row. Whatever
//! the other columns hold, its 8 weights spread that row's 8 combined residuals evenly over a cube with sides of 2·|r|.
//! The group passes only if they lie in a ball whose radius is a quarter of the limit. That ball has at most
//! (π⁴/24)·4⁻⁸/2⁸ of the cube's volume, so the chance of a miss is below 2.5·10⁻⁷. It falls with the eighth power of
//! r. Signs and sizes play no part in this.
//!
//! The residuals of a group grow with the root of its size. Near the identity, where each entry of x is rounded many
//! times at its full size, a large group fails with no column at fault. Its parts then get a second test, with 16
//! combinations and a radius of 0.8. That allows five times the columns, and misses with a chance of (π⁸/8!)·0.4¹⁶,
//! which is 1.1·10⁻⁷ at most.
//!
//! The argument needs the exact residual of the exact combination. So the combinations are summed with twice the
//! precision of `f64`, and both of their parts are multiplied by Â.

use halfstep_kernels::{MatMut, MatRef, Order, SplitSums, Wide, add_compensated_product, vector};

use super::inverse::Inverse;
use super::operator::Preconditioner;
use crate::random::random_vector;
use crate::scale::{Sizes, error_limit, ratio};
use crate::{Error, ROUNDOFF};

pub(super) const FIRST_TEST: Test = Test { combinations: 8, radius: 0.25 };
pub(super) const SECOND_TEST: Test = Test { combinations: 16, radius: 0.8 };
/// The combinations that are also solved for, to estimate the error of X.
const ESTIMATING_COMBINATIONS: usize = 4;
/// The residuals of a group add up as a random walk does, so a larger one would often fail with no column at fault.
pub(super) const LARGEST_GROUP: usize = 3072;
/// Fewer columns are verified about as quickly one by one.
const SMALLEST_GROUP: usize = 40;
/// Beyond this [magnification](crate::scale::Errors::magnification), twice the precision may not be enough to combine
/// a column with others.
const MOST_MAGNIFICATION: f64 = 1024.0;
/// A solution of the scaled system beyond this size is one of a singular matrix, and its weight could underflow.
const LARGEST_SOLUTION: f64 = 1e30;
/// Rows that one task combines.
const TASK_ROWS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Test {
    combinations: usize,
    /// The radius of the ball, as a share of the limit.
    radius: f64,
}

impl Test {
    /// In proportion to the number of columns that pass together.
    fn capacity(self) -> f64 {
        self.radius * self.radius / self.combinations as f64
    }
}

/// Right-hand sides as they were given, with solutions of the scaled system.
pub(super) struct Group<'a, W> {
    pub(super) test: Test,
    pub(super) inverse: Inverse<'a, W>,
    pub(super) b: MatRef<'a, W>,
    /// Column-major, in the shape of `b`.
    pub(super) y: &'a [W],
    /// The power of two that each column has in the scaled system.
    pub(super) shifts: &'a [i32],
}

/// The errors of a group that has passed. Each is an estimate from above of the largest in any column.
pub(super) struct GroupErrors {
    pub(super) backward: f64,
    pub(super) magnification: f64,
    /// ‖x − x*‖∞ / ‖x*‖∞.
    pub(super) forward: f64,
}

pub(super) enum GroupVerdict {
    Passed(GroupErrors),
    /// Groups of this many columns should pass the second test, unless one column is at fault.
    TooLarge(usize),
    /// The columns must be verified one by one.
    Failed,
}

impl<W: Wide> Group<'_, W> {
    pub(super) fn verify(&self) -> Result<GroupVerdict, Error> {
        let system = self.inverse.system;
        let n = system.n();
        let sizes = system.machine.team.map(self.y.chunks(n), |y| system.sizes(y));
        let can_combine = |(&sizes, &shift): (&Sizes, &i32)| {
            sizes.scaled <= LARGEST_SOLUTION
                && system.has_room_for(shift)
                && system.weights.magnification(sizes) <= MOST_MAGNIFICATION
        };
        if !sizes.iter().zip(self.shifts).all(can_combine) {
            return Ok(GroupVerdict::Failed);
        }

        // Every column is brought to the same given size. Its scaled size is then its magnification.
        let given = system.weights.heaviest;
        let factors: Vec<f64> =
            sizes.iter().map(|sizes| if sizes.scaled == 0.0 { 0.0 } else { given / sizes.given }).collect();
        let magnifications = sizes.iter().map(|&sizes| system.weights.magnification(sizes));
        let magnification = magnifications.clone().fold(1.0, f64::max);
        let scaled = magnifications.clone().filter(|&own| own > 0.0).fold(magnification, f64::min);

        let mut residuals = self.combined_residuals(&factors, magnifications.sum())?;
        let errors =
            system.weights.errors(system.machine.cpu, Sizes { scaled, given }, &lengths(n, &residuals));
        let allowed = self.test.radius * error_limit(n);
        tracing::debug!(
            "{} columns together have {:.2} of their limit",
            sizes.len(),
            errors.backward / allowed
        );
        if !(errors.backward <= allowed && errors.by_rows <= 2.0 * allowed) {
            let excess = errors.backward.max(errors.by_rows / 2.0) / allowed;
            return Ok(self.verdict_after_failure(excess));
        }

        residuals.truncate(ESTIMATING_COMBINATIONS * n);
        self.inverse.solve(&mut residuals)?;
        let forward = ratio(system.sizes(&lengths(n, &residuals)).given, given);
        Ok(GroupVerdict::Passed(GroupErrors {
            backward: errors.backward / length_of_weights(self.test.combinations),
            magnification,
            forward: (ROUNDOFF + forward / length_of_weights(ESTIMATING_COMBINATIONS)).min(1.0),
        }))
    }

    /// The verdict on residuals that are `excess` times their limit.
    fn verdict_after_failure(&self, excess: f64) -> GroupVerdict {
        // The worst row stands out less among more combinations, which leaves the parts a margin of about a quarter.
        let for_this_test = self.shifts.len() as f64 / (excess * excess);
        let size = (for_this_test * SECOND_TEST.capacity() / self.test.capacity()) as usize;
        if size < SMALLEST_GROUP { GroupVerdict::Failed } else { GroupVerdict::TooLarge(size) }
    }

    /// (B̂ − Â·Y)·diag(`factors`)·G, where G is random. `bound` is the sum of the columns' sizes, times their factors.
    fn combined_residuals(&self, factors: &[f64], bound: f64) -> Result<Vec<W>, Error> {
        let system = self.inverse.system;
        let cpu = system.machine.cpu;
        let n = system.n();
        let count = factors.len();
        let mut weights: Vec<W> = random_vector(count * self.test.combinations, 3);
        multiply_each(&mut weights, factors);
        let y = MatRef::new(self.y, n, count, Order::ColumnMajor);
        let [y_high, y_low] = self.combine(y, &weights, vec![bound; n]);

        // B̂ is not stored, so the weights take its shifts, and the sums take R. Its entries are below two.
        let shifts: Vec<f64> = self.shifts.iter().map(|&shift| libm::ldexp(1.0, shift)).collect();
        multiply_each(&mut weights, &shifts);
        let scaled_bound = 2.0 * factors.iter().sum::<f64>();
        let bounds = system.row_factors().iter().map(|r| scaled_bound / r).collect();
        let [mut residuals, mut b_low] = self.combine(self.b, &weights, bounds);
        multiply_each(&mut residuals, system.row_factors());
        multiply_each(&mut b_low, system.row_factors());

        system.subtract_compensated_product(&y_high, &mut residuals)?;
        system.subtract_plain_product(&y_low, &mut b_low)?;
        vector::add_multiple(cpu, &mut residuals, W::ONE, &b_low);
        Ok(residuals)
    }

    /// The high and the low part of `columns`·`weights`. `bounds` has the sum of the sizes of each row's terms.
    fn combine(&self, columns: MatRef<'_, W>, weights: &[W], bounds: Vec<f64>) -> [Vec<W>; 2] {
        let machine = self.inverse.system.machine;
        let n = columns.rows();
        let combinations = self.test.combinations;
        let weights = MatRef::new(weights, columns.columns(), combinations, Order::ColumnMajor);
        let bounds = bounds.repeat(combinations);
        let bounds = MatRef::new(&bounds, n, combinations, Order::ColumnMajor);
        let mut high = vec![W::ZERO; n * combinations];
        let mut low = vec![W::ZERO; n * combinations];
        let high_pieces = MatMut::new(&mut high, n, combinations, Order::ColumnMajor).row_chunks(TASK_ROWS);
        let low_pieces = MatMut::new(&mut low, n, combinations, Order::ColumnMajor).row_chunks(TASK_ROWS);
        machine.team.for_each(high_pieces.zip(low_pieces), |((rows, high), (_, low))| {
            let sums = SplitSums { bounds: bounds.part(rows.clone(), ..), high, low };
            add_compensated_product(machine.cpu, columns.part(rows, ..), weights, sums);
        });
        [high, low]
    }
}

/// Multiplies each of `vectors`, entry by entry, with `factors`.
fn multiply_each<W: Wide>(vectors: &mut [W], factors: &[f64]) {
    for (entry, &factor) in vectors.iter_mut().zip(factors.iter().cycle()) {
        *entry = entry.times(factor);
    }
}

/// For each of the `n` rows, the 2-norm of its entries in all `vectors`.
fn lengths<W: Wide>(n: usize, vectors: &[W]) -> Vec<W> {
    let length =
        |row: usize| vectors[row..].iter().step_by(n).map(|entry| entry.magnitude()).fold(0.0, libm::hypot);
    (0..n).map(|row| W::from_f64(length(row))).collect()
}

/// The root mean square of the 2-norm of so many weights.
fn length_of_weights(count: usize) -> f64 {
    (count as f64 / 3.0).sqrt()
}
