//! Solves for up to eight right-hand sides, corrects them, and judges each.
//!
//! The residuals have twice the precision of `f64`. A correction is therefore the error of y itself, but for a share
//! of about κ·2⁻⁵³, and one correction leaves most systems right to the last bit.

use halfstep_kernels::small::{LANES, Lanes, Mask, Norms};

use super::factored::MODERATE;
use super::lanes::{first_lanes, has_lane, lanes_where};
use super::scratch::Vectors;
use super::{Factored, Quality};
use crate::scale::error_limit;
use crate::{Accuracy, ROUNDOFF};

/// Each correction gains at least four digits on a matrix that is accepted.
const MOST_CORRECTIONS: usize = 4;

/// What refinement has made of each lane's right-hand side.
pub(super) struct Refined {
    /// The lanes whose y is verified and needs no warning.
    pub(super) accepted: Mask,
    /// The lanes that took each correction.
    corrected: [Mask; MOST_CORRECTIONS],
    y: Norms,
    residual: Norms,
}

/// The relative size of a correction after which no other is needed.
fn last_correction(accuracy: Accuracy) -> f64 {
    match accuracy {
        Accuracy::Standard => 1e-8,
        Accuracy::Full => 1e-13,
    }
}

impl Factored {
    /// Solves Â·y = b̂ in `vectors`, which hold b as it was given.
    pub(super) fn refine(&self, vectors: &mut Vectors, accuracy: Accuracy) -> Refined {
        let factors = &self.factors;
        let Vectors { b, y, residual, correction } = vectors;
        let (b_norms, zero_lanes) = b.scale_right_hand_sides(factors);
        let is_moderate = |lane: usize| (1.0 / MODERATE..=MODERATE).contains(&b_norms[lane]);
        let mut candidates = self.good & first_lanes(b.count());
        candidates &= lanes_where(is_moderate) | zero_lanes;

        factors.solve(b, y);
        let tolerance = last_correction(accuracy);
        let mut unfinished = candidates;
        let mut corrected = [0; MOST_CORRECTIONS];
        let mut y_norms = y.norms_of_solutions(factors);
        factors.residual(b, y, &self.bounds(&b_norms, &y_norms), residual);
        for lanes in &mut corrected {
            if unfinished == 0 {
                break;
            }
            *lanes = unfinished;
            factors.solve(residual, correction);
            y.add(factors.shape(), correction, unfinished);
            y_norms = y.norms_of_solutions(factors);
            factors.residual(b, y, &self.bounds(&b_norms, &y_norms), residual);
            let sizes = correction.norms_of_solutions(factors);
            unfinished &= !lanes_where(|lane| {
                (sizes.scaled[lane] <= tolerance * y_norms.scaled[lane])
                    & (sizes.given[lane] <= tolerance * y_norms.given[lane])
            });
        }

        let residual_norms = residual.norms_of_residuals(factors);
        candidates &= !unfinished & self.verified(&y_norms, &residual_norms);
        let accepted = self.well_conditioned(candidates, &self.magnification(&y_norms));
        Refined { accepted, corrected, y: y_norms, residual: residual_norms }
    }

    /// The figures for a report on each lane that was accepted.
    pub(super) fn qualities(&self, refined: &Refined, vectors: &mut Vectors) -> [Quality; LANES] {
        let Refined { corrected, y, residual, .. } = refined;
        self.factors.solve(&vectors.residual, &mut vectors.correction);
        let next_correction = vectors.correction.norms_of_solutions(&self.factors);
        std::array::from_fn(|lane| {
            let as_scaled = ratio(residual.scaled[lane], self.scaling.norm[lane] * y.scaled[lane]);
            let as_given = ratio(residual.given[lane], self.scaling.given_norm[lane] * y.given[lane]);
            Quality {
                corrections: corrected.iter().filter(|&&lanes| has_lane(lanes, lane)).count(),
                backward_error: as_scaled.max(as_given),
                error_estimate: ratio(next_correction.given[lane], y.given[lane]).max(ROUNDOFF),
                ..self.quality_of_matrix(lane)
            }
        })
    }

    /// The figures for a report without right-hand sides.
    pub(super) fn quality_of_matrix(&self, lane: usize) -> Quality {
        Quality {
            method: self.method(lane),
            rcond: (1.0 / self.condition()[lane]).min(1.0),
            corrections: 0,
            backward_error: 0.0,
            error_estimate: ROUNDOFF,
        }
    }

    /// ‖b̂‖∞ + ‖Â‖∞‖y‖∞, which bounds every partial sum of a residual.
    fn bounds(&self, b_norms: &Lanes, y: &Norms) -> Lanes {
        std::array::from_fn(|lane| b_norms[lane] + self.scaling.norm[lane] * y.scaled[lane])
    }

    /// The lanes whose y is finite, and has a small enough backward error both as scaled and as given.
    fn verified(&self, y: &Norms, residual: &Norms) -> Mask {
        // The margin covers the rounding of the residual and of the norms.
        let limit = 0.99 * error_limit(self.factors.shape().n());
        lanes_where(|lane| {
            (y.given[lane] < f64::INFINITY)
                & (residual.scaled[lane] <= limit * self.scaling.norm[lane] * y.scaled[lane])
                & (residual.given[lane] <= limit * self.scaling.given_norm[lane] * y.given[lane])
        })
    }

    /// How much larger a relative error of y can be as an error of x, because C differs between the unknowns.
    fn magnification(&self, y: &Norms) -> Lanes {
        let largest_scale = &self.scaling.largest_column_scale;
        std::array::from_fn(|lane| ratio(largest_scale[lane] * y.scaled[lane], y.given[lane]))
    }
}

/// A quotient in which zero over zero is zero.
fn ratio(dividend: f64, divisor: f64) -> f64 {
    dividend / divisor.max(f64::MIN_POSITIVE)
}
