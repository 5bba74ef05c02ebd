//! Estimates rcond = 1 / (‖Â‖∞‖Â⁻¹‖∞), and with it tells singular matrices from merely hard ones.
//!
//! ‖Â⁻¹‖∞ is the largest 1-norm of a row of the inverse, and a transposed solve gives any one row. Both
//! estimators look for a large row, so they can miss on the side of too well conditioned, seldom by much.

use halfstep_kernels::vector::{absolute_sum, largest, position_of_largest};
use halfstep_kernels::{Cpu, Wide};

use super::operator::Preconditioner;
use crate::Error;

/// The most rows of the inverse that Hager's method looks at.
const MOST_ROWS: usize = 4;

/// A row of Â⁻¹ as the factors give it, or its conjugate.
pub(super) struct InverseRow<W> {
    pub(super) index: usize,
    pub(super) entries: Vec<W>,
}

/// A matrix of order `n` whose condition is wanted.
pub(crate) struct Estimator<'a, W> {
    pub(crate) cpu: Cpu,
    pub(crate) n: usize,
    /// ‖Â‖∞.
    pub(crate) norm: f64,
    pub(crate) inverse: &'a dyn Preconditioner<W>,
}

impl<W: Wide> Estimator<'_, W> {
    /// Hager's method with Higham's safeguards. It trusts the factors, so they must be in `f64`.
    pub(crate) fn rcond_from_factors(&self) -> Result<f64, Error> {
        let Self { cpu, n, inverse, .. } = *self;
        // Both starting vectors have 1-norm one. The second catches the matrices on which the ascent stops early.
        let even = std::iter::repeat_n(1.0 / n as f64, n);
        let ramp = |i: usize| (1.0 + i as f64 / (n - 1).max(1) as f64) / (1.5 * n as f64);
        let alternating = (0..n).map(|i| if i % 2 == 0 { ramp(i) } else { -ramp(i) });
        let mut row: Vec<W> = even.chain(alternating).map(W::from_f64).collect();
        inverse.solve_transposed(&mut row)?;
        let from_alternating = row.split_off(n);
        let mut reached = absolute_sum(cpu, &row);
        let mut norms = vec![absolute_sum(cpu, &from_alternating), reached];

        let mut last_index = None;
        for _ in 0..MOST_ROWS {
            let mut gradient: Vec<W> = row.iter().copied().map(conjugate_sign).collect();
            inverse.solve(&mut gradient)?;
            // Each entry of the gradient is a lower bound on its row's norm. A small promise is not worth a pass.
            let promised = largest(cpu, &gradient);
            let index = position_of_largest(cpu, &gradient);
            if last_index.is_some() && (index == last_index || promised <= 1.1 * reached) {
                norms.push(promised);
                break;
            }
            row = self.row_of_inverse(index)?;
            reached = absolute_sum(cpu, &row);
            norms.push(reached);
            last_index = index;
        }
        Ok(rcond(self.norm, largest(cpu, &norms)))
    }

    /// The row of the inverse that gave the largest entry of the solution `y`.
    pub(super) fn row_behind(&self, y: &[W]) -> Result<InverseRow<W>, Error> {
        let index = position_of_largest(self.cpu, y);
        Ok(InverseRow { index: index.unwrap_or(0), entries: self.row_of_inverse(index)? })
    }

    fn row_of_inverse(&self, index: Option<usize>) -> Result<Vec<W>, Error> {
        let mut row = unit_vector(self.n, index.unwrap_or(0));
        self.inverse.solve_transposed(&mut row)?;
        Ok(row)
    }
}

/// The reciprocal condition number, which is zero if the norm of the inverse is not a number.
pub(super) fn rcond(norm: f64, inverse_norm: f64) -> f64 {
    let rcond = 1.0 / (norm * inverse_norm);
    if rcond.is_finite() { rcond.min(1.0) } else { 0.0 }
}

pub(super) fn unit_vector<W: Wide>(n: usize, index: usize) -> Vec<W> {
    let mut vector = vec![W::ZERO; n];
    vector[index] = W::ONE;
    vector
}

/// The number of size one whose product with `value` is the size of `value`.
fn conjugate_sign<W: Wide>(value: W) -> W {
    if value == W::ZERO { W::ONE } else { value.conjugate().over(W::from_f64(value.magnitude())) }
}
