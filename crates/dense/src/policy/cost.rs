//! The cost model: which precision is fastest, and how long to stay with it.
//!
//! Costs are in `f64` flops for each real value of the matrix. The model knows only sizes and the kind of CPU, since a
//! clock or the number of threads would make the result's bits depend on the day.

use halfstep_kernels::{Cpu, Precision};

use crate::refine::{FEW_COLUMNS, MOST_CHECKED_ALONE, Patience};
use crate::{Method, Settings};

/// What reading one byte from memory costs.
const BYTE: f64 = 3.0;
/// What one column of a compensated residual costs. That of a plain one costs two.
const COMPENSATED: f64 = 8.0;
/// What verifying many columns together costs.
const GROUP_TEST: f64 = 130.0;
/// Below this order, `f64` factors take a few milliseconds, and nothing narrower is worth the risk of a retry.
pub(crate) const SMALLEST_NARROWED: usize = 640;
/// Narrow factors that leave more than this share of the probe's residual have stalled. `f32` would then fail
/// about as often as not, so the next attempt is in `f64`.
const STALLED: f64 = 0.5;
/// How many times faster than the host's `f32` a GPU is taken to update, in `f16` and in `f32`. These are not measured.
const GPU_HALF_SPEEDUP: f64 = 64.0;
const GPU_SINGLE_SPEEDUP: f64 = 16.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct CostModel {
    pub(super) cpu: Cpu,
    /// Whether narrow updates run on a GPU.
    pub(super) has_gpu: bool,
    pub(super) n: usize,
    pub(super) right_hand_sides: usize,
    pub(super) method: Method,
    /// The real values in an entry.
    pub(super) parts: usize,
}

impl CostModel {
    /// The fastest precision that is likely to succeed.
    pub(super) fn first_precision(self) -> Precision {
        // Whoever asks for a GPU gets it for every matrix that has an update.
        if self.has_gpu && self.n > Settings::default().block_for(self.n) {
            return self.cheapest(&[Precision::F16, Precision::F64]);
        }
        if self.n < SMALLEST_NARROWED {
            return Precision::F64;
        }
        self.cheapest(&[Precision::F64, Precision::F32, self.cpu.fastest()])
    }

    /// The precision that follows factors which `failed` with the share `remaining` of the probe's residual left.
    pub(super) fn precision_after(self, failed: Precision, remaining: f64) -> Precision {
        if failed.bytes() > 2 || self.n < SMALLEST_NARROWED || remaining > STALLED {
            return Precision::F64;
        }
        self.cheapest(&[Precision::F64, Precision::F32])
    }

    /// Stays with `precision` while the remaining steps look cheaper than starting again in the next wider one.
    pub(super) fn patience(self, precision: Precision) -> Patience {
        let worth = self.of_whole_solve(self.precision_after(precision, 0.0)) / self.of_step(precision);
        let grace = ((worth / 8.0) as usize).clamp(4, Patience::FULL.grace);
        Patience { grace, worth, ..Patience::FULL }
    }

    /// Whether new `f64` factors cost less than `steps` of refinement with the present factors.
    pub(super) fn refactoring_pays(self, precision: Precision, steps: usize) -> bool {
        precision != Precision::F64
            && self.right_hand_sides > 1
            && self.of_whole_solve(Precision::F64) < (steps + 2) as f64 * self.of_step(precision)
    }

    /// What a solve of so many `steps` cost beyond one with `f64` factors, as a share of the cost of making those.
    pub(super) fn excess_of_solve(self, precision: Precision, steps: usize) -> f64 {
        let excess = (steps + 1) as f64 * self.of_step(precision) - self.of_step(Precision::F64);
        excess.max(0.0) / Self { right_hand_sides: 1, ..self }.of_whole_solve(Precision::F64)
    }

    /// The first of the cheapest `choices`.
    fn cheapest(self, choices: &[Precision]) -> Precision {
        let by_cost =
            |a: &Precision, b: &Precision| self.of_whole_solve(*a).total_cmp(&self.of_whole_solve(*b));
        choices.iter().copied().min_by(by_cost).unwrap_or(Precision::F64)
    }

    /// The cost of factoring, and of refining a typical matrix.
    fn of_whole_solve(self, precision: Precision) -> f64 {
        // Loading the matrix, and estimating the condition, are passes over the factors.
        let passes = if precision == Precision::F64 { 8.0 } else { 4.0 };
        self.of_arithmetic(precision)
            + passes * BYTE * precision.storage().bytes() as f64
            + self.of_refinement(precision)
    }

    /// The cost of all solves and residuals, for a typical matrix.
    fn of_refinement(self, precision: Precision) -> f64 {
        let further_columns = self.right_hand_sides.saturating_sub(1);
        let parts = self.parts as f64;
        if precision == Precision::F64 && self.right_hand_sides > MOST_CHECKED_ALONE {
            return parts * (2.5 * further_columns as f64 + GROUP_TEST);
        }
        let (steps, residuals) = match precision {
            Precision::F64 => (1.0, 1.0),
            Precision::F32 => (3.0, 3.0),
            Precision::Bf16 => (16.0, 3.0),
            _ => (5.0, 3.0),
        };
        let compensated = further_columns.min(FEW_COLUMNS);
        let of_residual = COMPENSATED * compensated as f64 + 2.0 * (further_columns - compensated) as f64;
        steps * self.of_step(precision) + residuals * parts * of_residual
    }

    /// The cost of the factorization's operations. Panels run in `f32` when the updates run in 16 bits.
    fn of_arithmetic(self, precision: Precision) -> f64 {
        let flops = 2.0 / 3.0 * self.n as f64;
        let in_panels = flops.min(Settings::default().block_for(self.n) as f64);
        let with_speedup = |speedup: f64| (in_panels + (flops - in_panels) / speedup) / 2.0;
        let for_real_lu = match precision {
            Precision::F64 => flops,
            Precision::F32 if self.has_gpu => with_speedup(GPU_SINGLE_SPEEDUP),
            Precision::F32 => flops / 2.0,
            _ if self.has_gpu => with_speedup(GPU_HALF_SPEEDUP),
            _ => with_speedup(self.cpu.speedup(precision)),
        };
        let share_of_lu = if self.method == Method::Cholesky { 0.5 } else { 1.0 };
        self.parts as f64 * share_of_lu * for_real_lu
    }

    /// The cost of one solve and one product with A, for all right-hand sides.
    fn of_step(self, precision: Precision) -> f64 {
        let bytes = precision.storage().bytes() as f64;
        let further_columns = (self.right_hand_sides.saturating_sub(1) * self.parts) as f64;
        BYTE * (8.0 + bytes) + further_columns * (2.0 + bytes / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_precision_follows_the_sizes_and_the_core() {
        for cpu in Cpu::variants() {
            let first = |n, right_hand_sides| {
                CostModel { cpu, has_gpu: false, n, right_hand_sides, method: Method::Lu, parts: 1 }
                    .first_precision()
            };
            assert_eq!(first(100, 1), Precision::F64);
            assert_ne!(first(1000, 1), Precision::F64);
            assert_eq!(first(8192, 1), cpu.fastest());
            assert_eq!(first(3000, 200), Precision::F64);
            assert_eq!(first(8192, 8192), Precision::F64);
        }
    }
}
