//! Estimates 1 / (‖Â‖∞‖Â⁻¹‖∞), and with it tells singular matrices from merely hard ones.
//!
//! ‖Â⁻¹‖∞ is the largest 1-norm of a row of the inverse, and a transposed solve gives any one row. Both
//! estimators look for a large row, so they can miss on the side of too well conditioned, seldom by much.

use halfstep_comm::CommError;
use halfstep_kernels::Wide;
use halfstep_kernels::vector::{absolute_sum, largest, position_of_largest};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::factors::Factors;
use crate::system::System;

/// The 2-norm of the probe's residual that proves the matrix regular. A singular one leaves at least the part of b
/// along a null vector of Âᴴ, and the chance that this is so small is about one in a million.
pub(crate) const PROBE_RESIDUAL: f64 = 1e-6;

/// Hager's method with Higham's safeguards. It trusts the factors, so they must be in `f64`.
pub(crate) fn from_factors<W: Wide>(system: &System<'_, W>, factors: &Factors) -> Result<f64, CommError> {
    if factors.has_bad_pivot() {
        return Ok(0.0);
    }
    let (n, cpu) = (system.n(), system.machine.cpu);
    // The second start has 1-norm one too, and catches the matrices on which the ascent stops early.
    let ramp = |i: usize| (1.0 + i as f64 / (n - 1).max(1) as f64) / (1.5 * n as f64);
    let alternating = (0..n).map(|i| if i % 2 == 0 { ramp(i) } else { -ramp(i) });
    let mut row: Vec<W> =
        std::iter::repeat_n(1.0 / n as f64, n).chain(alternating).map(W::from_f64).collect();
    factors.solve_transposed(system, &mut row)?;
    let mut norms = vec![absolute_sum(cpu, &row.split_off(n)), absolute_sum(cpu, &row)];

    let mut last = None;
    for _ in 0..4 {
        let mut gradient: Vec<W> = row.iter().copied().map(against).collect();
        factors.solve(system, &mut gradient)?;
        // Each entry of the gradient is a lower bound on its row's norm. A small promise is not worth a pass.
        let (promised, reached) = (largest(cpu, &gradient), norms[norms.len() - 1]);
        let best = position_of_largest(cpu, &gradient);
        if last.is_some() && (best == last || promised <= 1.1 * reached) {
            norms.push(promised);
            break;
        }
        row = row_of_inverse(system, factors, best)?;
        norms.push(absolute_sum(cpu, &row));
        last = best;
    }
    Ok(reciprocal(system, largest(cpu, &norms)))
}

/// A random right-hand side that is refined beside the user's. Narrow factors cannot show that a matrix is
/// singular, and neither can a consistent b. But a random b is not consistent, so its residual cannot get small.
pub(crate) struct Probe<W> {
    pub(crate) b: Vec<W>,
}

impl<W: Wide> Probe<W> {
    /// Its entries are real.
    pub(crate) fn new(n: usize) -> Self {
        let mut random = Pcg64::seed_from_u64(1);
        Self { b: (0..n).map(|_| W::from_f64(random.random_range(-1.0..1.0))).collect() }
    }

    /// The estimate from the refined solution `y`, and the ∞-norm of the one that the factors gave unrefined.
    pub(crate) fn rcond(
        &self,
        system: &System<'_, W>,
        factors: &Factors,
        y: &[W],
        unrefined: f64,
    ) -> Result<f64, CommError> {
        let cpu = system.machine.cpu;
        let row = row_of_inverse(system, factors, position_of_largest(cpu, y))?;
        // The factors misjudge the inverse's size about as much in this row as they did on the probe.
        let corrected = absolute_sum(cpu, &row) * largest(cpu, y) / unrefined;
        Ok(reciprocal(system, largest(cpu, &[corrected, largest(cpu, y) / largest(cpu, &self.b)])))
    }
}

/// The number of size one that turns `value` into its size.
fn against<W: Wide>(value: W) -> W {
    if value == W::ZERO { W::ONE } else { value.conjugate().over(W::from_f64(value.magnitude())) }
}

fn row_of_inverse<W: Wide>(
    system: &System<'_, W>,
    factors: &Factors,
    index: Option<usize>,
) -> Result<Vec<W>, CommError> {
    let mut row = vec![W::ZERO; system.n()];
    row[index.unwrap_or(0)] = W::ONE;
    factors.solve_transposed(system, &mut row).map(|()| row)
}

fn reciprocal<W: Wide>(system: &System<'_, W>, inverse_norm: f64) -> f64 {
    let rcond = 1.0 / (system.norm() * inverse_norm);
    if rcond.is_finite() { rcond.min(1.0) } else { 0.0 }
}
