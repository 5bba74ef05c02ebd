//! How far a solution of the scaled system is from exact, there and on the system as given.

use halfstep_kernels::{Cpu, Scalar, Wide, vector};

use super::equilibrate::Equilibration;
use crate::ROUNDOFF;

/// The largest backward error that counts as solved, for a matrix of order `n`.
pub(crate) fn error_limit(n: usize) -> f64 {
    (n as f64).sqrt().max(4.0) * ROUNDOFF
}

/// The errors of a solution. They are infinite if anything in it is not finite.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Errors {
    /// The larger of ‖r‖∞ / (‖A‖∞‖x‖∞) on the given system and on the scaled one.
    pub(crate) backward: f64,
    /// The same, with each row of the given system held to its own sum. LU in `f64` mostly keeps this small too,
    /// and a matrix with a few heavy rows needs that for an x as accurate as LAPACK's.
    pub(crate) by_rows: f64,
    /// How much larger a relative error of y can be as an error of x, because C differs between the unknowns.
    pub(crate) magnification: f64,
}

impl Errors {
    pub(crate) const UNKNOWN: Self =
        Self { backward: f64::INFINITY, by_rows: f64::INFINITY, magnification: 1.0 };
}

/// The ∞-norms of a vector of unknowns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    /// The norm in the scaled system.
    pub(crate) scaled: f64,
    /// The norm with the [weights of the given system](ErrorWeights::solution), which serves only in ratios.
    pub(crate) given: f64,
}

/// Weights that take vectors of the scaled system back to the given one. All three carry one more power of two, which
/// keeps them in range and cancels in a ratio.
pub(crate) struct ErrorWeights {
    /// ‖Â‖∞.
    norm: f64,
    /// These turn r̂ into r.
    residual: Vec<f64>,
    /// These turn r̂ into the r of a system whose rows all have the sum ‖A‖∞.
    even_rows: Vec<f64>,
    /// These turn y into ‖A‖∞·x.
    pub(crate) solution: Vec<f64>,
    /// The largest weight of an unknown.
    pub(crate) heaviest: f64,
}

impl ErrorWeights {
    pub(super) fn new(equilibration: &Equilibration) -> Self {
        let Equilibration { scaling, norm, row_sums, .. } = equilibration;
        let lowest = scaling.rows.lowest();
        let residual: Vec<f64> =
            scaling.rows.exponents.iter().map(|row| libm::ldexp(1.0, lowest - row)).collect();
        let given_norm = row_sums.iter().zip(&residual).map(|(sum, weight)| sum * weight).fold(0.0, f64::max);
        let even_rows = row_sums.iter().map(|&sum| if sum > 0.0 { given_norm / sum } else { 0.0 }).collect();
        // The cap can only make an error look larger.
        let solution: Vec<f64> =
            scaling.columns.factors.iter().map(|c| (given_norm * c).min(1e280)).collect();
        let heaviest = solution.iter().copied().fold(0.0, f64::max);
        Self { norm: *norm, residual, even_rows, solution, heaviest }
    }

    pub(super) fn sizes<W: Wide>(&self, cpu: Cpu, y: &[W]) -> Sizes {
        Sizes { scaled: vector::largest(cpu, y), given: weighted_norm(cpu, y, &self.solution) }
    }

    /// See [`Errors::magnification`].
    pub(crate) fn magnification(&self, sizes: Sizes) -> f64 {
        ratio(self.heaviest * sizes.scaled, sizes.given)
    }

    /// The errors of a solution that has these `sizes` and this `residual`.
    pub(crate) fn errors<W: Wide>(&self, cpu: Cpu, sizes: Sizes, residual: &[W]) -> Errors {
        let residual_norm = vector::largest(cpu, residual);
        if !residual_norm.is_finite() || !sizes.scaled.is_finite() {
            return Errors::UNKNOWN;
        }
        let scaled = ratio(residual_norm, self.norm * sizes.scaled);
        Errors {
            backward: ratio(weighted_norm(cpu, residual, &self.residual), sizes.given).max(scaled),
            by_rows: ratio(weighted_norm(cpu, residual, &self.even_rows), sizes.given).max(scaled),
            magnification: self.magnification(sizes),
        }
    }
}

/// A quotient in which zero over zero is zero, and an overflow of the divisor cannot make it vanish.
pub(crate) fn ratio(dividend: f64, divisor: f64) -> f64 {
    if dividend == 0.0 { 0.0 } else { dividend / divisor.min(f64::MAX) }
}

/// The largest of the sizes of `values`, each times its weight.
pub(super) fn weighted_norm<W: Wide>(cpu: Cpu, values: &[W], weights: &[f64]) -> f64 {
    f64::from_size(cpu.vectorized(
        #[inline(always)]
        || {
            values
                .iter()
                .zip(weights)
                .fold(0, |most, (value, weight)| (value.magnitude() * weight).size().max(most))
        },
    ))
}
