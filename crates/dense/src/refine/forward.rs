//! How far x is from the exact solution, and how near it has to be.
//!
//! The error of y is Â⁻¹ times its residual. But a fresh residual also holds the rounding of y itself, which Â⁻¹ turns
//! back into one rounding and no more. So the estimate starts from the residual that GMRES left before that rounding,
//! and multiplies it by the gain of Â⁻¹ that the cycle and the probe have shown. That takes no further pass.

use halfstep_kernels::{Wide, vector};

use super::condition::{InverseRow, rcond};
use super::gmres::Correction;
use crate::scale::{ScaledSystem, Sizes, ratio};
use crate::{Accuracy, ROUNDOFF};

/// The rounding of a plain product Â·z has about this many times the 2-norm u·‖z‖₂·(the 2-norm of a row).
pub(super) const PRODUCT_ROUNDING: f64 = 2.0;
/// A gain that was seen on one residual is allowed to be this many times larger on the next.
const MARGIN_OF_GAIN: f64 = 2.0;

/// How accurate the columns of a call have to be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) accuracy: Accuracy,
    /// Unknown until the probe is solved. Full accuracy needs it.
    pub(crate) sensitivity: Option<Sensitivity>,
    /// At standard accuracy, an estimated error that is not worth a further step.
    pub(crate) tolerance: f64,
}

/// What the probe has shown of Â⁻¹. Each gain is the [given size](Sizes::given) of Â⁻¹·r for an r with entries of
/// size one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sensitivity {
    pub(crate) rcond: f64,
    /// The gain for random signs. It is `None` where only the transpose has been probed.
    random_gain: Option<f64>,
    /// The gain for equal signs.
    even_gain: f64,
}

impl Sensitivity {
    /// From the probe `b`, its solution `y`, and a `row` of the inverse that the factors gave too small by `shortfall`.
    pub(super) fn new<W: Wide>(
        system: &ScaledSystem<'_, W>,
        b: &[W],
        y: &[W],
        row: &InverseRow<W>,
        shortfall: f64,
    ) -> Self {
        let cpu = system.machine.cpu;
        let sizes = system.sizes(y);
        let from_row = vector::absolute_sum(cpu, &row.entries) * shortfall;
        let from_solution = sizes.scaled / vector::largest(cpu, b);
        let inverse_norm = vector::largest(cpu, &[from_row, from_solution]);

        let weight = system.weights.solution[row.index] * shortfall;
        let typical_entry = vector::norm(cpu, b) / (b.len() as f64).sqrt();
        Self {
            rcond: rcond(system.equilibration.norm, inverse_norm),
            random_gain: Some((weight * vector::norm(cpu, &row.entries)).max(sizes.given / typical_entry)),
            even_gain: weight * vector::sum(cpu, &row.entries).magnitude(),
        }
    }

    /// The same, after a better estimate has given this `rcond`.
    pub(crate) fn with_rcond(self, rcond: f64) -> Self {
        Self { rcond, ..self }
    }

    /// What still holds for the transpose of the matrix.
    pub(crate) fn of_transpose(self) -> Self {
        Self { rcond: self.rcond, ..Self::default() }
    }

    /// The gain for the worst signs, in the unknown of the largest weight.
    pub(super) fn worst_gain<W: Wide>(self, system: &ScaledSystem<'_, W>) -> f64 {
        system.weights.heaviest / (self.rcond * system.equilibration.norm)
    }
}

/// What is known of the error of a candidate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    /// The 2-norm of the part of the residual that stands for an error of y.
    pub(super) unresolved: f64,
    /// About the largest entry of that part, over the given size of y.
    pub(super) peak: f64,
    /// The size of its mean, over the given size of y.
    pub(super) mean: f64,
    /// The relative error of x that the last cycle suggests.
    pub(super) observed: f64,
}

impl Evidence {
    /// For a y of these `sizes`, of which only the fresh `residual` is known.
    pub(super) fn of_residual<W: Wide>(system: &ScaledSystem<'_, W>, sizes: Sizes, residual: &[W]) -> Self {
        let cpu = system.machine.cpu;
        Self {
            unresolved: vector::norm(cpu, residual),
            peak: ratio(vector::largest(cpu, residual), sizes.given),
            mean: ratio(vector::sum(cpu, residual).magnitude() / residual.len() as f64, sizes.given),
            observed: 0.0,
        }
    }

    /// For a y of these `sizes`, which a `cycle` has left with an `unresolved` residual.
    pub(super) fn after_cycle(n: usize, sizes: Sizes, cycle: CycleSummary, unresolved: f64) -> Self {
        let relative = MARGIN_OF_GAIN * ratio(unresolved, sizes.given);
        Self { unresolved, peak: relative / (n as f64).sqrt(), mean: 0.0, observed: cycle.gain * relative }
    }

    /// For a y whose relative `error` has been measured.
    pub(super) fn measured(error: f64) -> Self {
        Self { unresolved: 0.0, peak: 0.0, mean: 0.0, observed: error }
    }

    /// The estimate of ‖x − x*‖∞ / ‖x*‖∞, from one rounding up to one.
    pub(super) fn error<W: Wide>(self, system: &ScaledSystem<'_, W>, sensitivity: Sensitivity) -> f64 {
        let random_gain = sensitivity.random_gain.unwrap_or_else(|| sensitivity.worst_gain(system));
        let modelled =
            if self.peak == 0.0 { 0.0 } else { self.peak * random_gain + self.mean * sensitivity.even_gain };
        (ROUNDOFF + vector::largest(system.machine.cpu, &[modelled, self.observed])).min(1.0)
    }
}

/// The sizes in a cycle's [`Correction`].
#[derive(Clone, Copy, Debug)]
pub(super) struct CycleSummary {
    /// The given size of the correction.
    pub(super) change: f64,
    /// The largest given size of Â⁻¹·r that it saw, for ‖r‖₂ = 1.
    gain: f64,
    /// The 2-norm of the residual that it left in exact arithmetic.
    pub(super) residual: f64,
    /// About the 2-norm of what the rounding of its products hid from it.
    pub(super) rounding: f64,
    /// Whether `residual` is only a forecast.
    pub(super) is_forecast: bool,
}

impl CycleSummary {
    pub(super) fn new<W: Wide>(system: &ScaledSystem<'_, W>, correction: &Correction<W>) -> Self {
        let change = system.sizes(&correction.vector).given;
        Self {
            change,
            gain: system.sizes(&correction.last_response).given.max(change / correction.first_residual),
            residual: correction.last_residual,
            rounding: PRODUCT_ROUNDING * ROUNDOFF * system.equilibration.row_norm * correction.sum_of_terms,
            is_forecast: correction.is_forecast,
        }
    }
}
