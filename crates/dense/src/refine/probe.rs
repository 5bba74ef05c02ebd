//! The *probe*: a random right-hand side that is refined beside the user's.
//!
//! Narrow factors cannot show that a matrix is singular, and neither can a consistent b. But a random b is not
//! consistent, so its residual cannot get small.

use halfstep_kernels::{Cpu, Wide, vector};

use super::column::{Criterion, CyclePlan, Verdict};
use super::criterion::{LEAST_PROGRESS, is_poor_start};
use super::gmres::{Correction, Gmres};
use crate::random::random_vector;

/// The 2-norm of the probe's residual that proves the matrix regular. A singular matrix leaves at least the part of b
/// along a null vector of Âᴴ, and the chance that this is so small is about one in a million.
const PROBE_RESIDUAL: f64 = 1e-6;

pub(super) fn probe<W: Wide>(n: usize) -> Vec<W> {
    random_vector(n, 1)
}

pub(super) struct ProbeCriterion<W> {
    cpu: Cpu,
    /// The sum of the parts of the solution. On an ill-conditioned matrix, the rounding of this sum alone would leave
    /// too large a residual.
    pub(super) solution: Vec<W>,
    /// The 2-norm of the best candidate's residual.
    pub(super) residual_norm: Option<f64>,
    mismatch: Option<f64>,
    /// Whether it has met a direction z with zᴴ·Â·z ≤ 0, where Â is Hermitian.
    pub(super) has_negative_curvature: bool,
}

impl<W: Wide> ProbeCriterion<W> {
    pub(super) fn new(cpu: Cpu, n: usize) -> Self {
        let solution = vec![W::ZERO; n];
        Self { cpu, solution, residual_norm: None, mismatch: None, has_negative_curvature: false }
    }
}

impl<W: Wide> Criterion<W> for ProbeCriterion<W> {
    fn judge(&mut self, b: &[W], y: &[W], residual: &[W]) -> Verdict {
        let residual_norm = vector::norm(self.cpu, residual);
        let passes = residual_norm <= PROBE_RESIDUAL;
        let is_first = self.residual_norm.is_none();
        let is_better =
            passes || residual_norm < LEAST_PROGRESS * self.residual_norm.unwrap_or(f64::INFINITY);
        let is_kept = is_first || is_better;
        if is_kept {
            self.residual_norm = Some(residual_norm);
        }
        if passes || !is_better {
            return Verdict { is_kept, passes, next_cycle: None };
        }
        self.mismatch = is_first.then(|| residual_norm / vector::norm(self.cpu, y));
        let from_zero = is_first && is_poor_start(self.cpu, b, residual_norm);
        Verdict { is_kept, passes, next_cycle: Some(CyclePlan { aim: 0.75 * PROBE_RESIDUAL, from_zero }) }
    }

    fn inspect(&mut self, cycle: &Gmres<W>, _: &Correction<W>) {
        self.has_negative_curvature |= !cycle.has_positive_curvature();
    }

    fn mismatch(&self) -> Option<f64> {
        self.mismatch
    }

    fn takes_part(&mut self, y: &[W]) -> bool {
        vector::add_multiple(self.cpu, &mut self.solution, W::ONE, y);
        true
    }
}
