//! Which precision to try first, how long to stay with it, and which to try next.
//!
//! The choices come from a model of the cost, in `f64` flops for each real value of the matrix, that knows only sizes
//! and the CPU's model. A clock or the thread count would make the result's bits depend on the day.

use halfstep_kernels::{Cpu, Precision};

use crate::refine::Patience;
use crate::{Method, Settings};

/// What reading one byte from memory costs.
const BYTE: f64 = 3.0;
/// Below this order, `f64` factors take a few milliseconds, and nothing narrower is worth the risk of a retry.
pub(crate) const SMALLEST_NARROWED: usize = 640;
/// Narrow factors that leave more than this share of the probe's residual have stalled. `f32` would then fail
/// about as often as not, so the next attempt is in `f64`.
const STALLED: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ladder {
    pub(crate) cpu: Cpu,
    pub(crate) n: usize,
    pub(crate) right_hand_sides: usize,
    pub(crate) method: Method,
    /// The real values in an entry.
    pub(crate) parts: usize,
}

impl Ladder {
    /// The fastest precision that is likely to succeed.
    pub(crate) fn first(self) -> Precision {
        if self.n < SMALLEST_NARROWED {
            return Precision::F64;
        }
        self.cheapest([Precision::F64, Precision::F32, self.cpu.fastest()])
    }

    /// What follows factors that failed with the share `remaining` of the probe's residual left.
    pub(crate) fn after(self, failed: Precision, remaining: f64) -> Precision {
        if failed.bytes() > 2 || self.n < SMALLEST_NARROWED || remaining > STALLED {
            return Precision::F64;
        }
        self.cheapest([Precision::F64, Precision::F32])
    }

    /// Stays with `precision` while finishing looks cheaper than starting again one rung up.
    pub(crate) fn patience(self, precision: Precision) -> Patience {
        let worth = self.total(self.after(precision, 0.0)) / self.step(precision);
        Patience { grace: ((worth / 8.0) as usize).clamp(4, Patience::FULL.grace), worth }
    }

    /// Whether new `f64` factors cost less than `steps` of refinement with those at hand.
    pub(crate) fn refactoring_pays(self, precision: Precision, steps: usize) -> bool {
        precision != Precision::F64
            && self.right_hand_sides > 1
            && self.total(Precision::F64) < (steps + 2) as f64 * self.step(precision)
    }

    /// The first of the cheapest.
    fn cheapest<const N: usize>(self, choices: [Precision; N]) -> Precision {
        choices.into_iter().min_by(|&a, &b| self.total(a).total_cmp(&self.total(b))).unwrap_or(Precision::F64)
    }

    /// Factoring, and refining a typical matrix.
    fn total(self, precision: Precision) -> f64 {
        let work = self.parts as f64 * if self.method == Method::Cholesky { 0.5 } else { 1.0 };
        let flops = 2.0 / 3.0 * self.n as f64;
        // Loading the matrix, and estimating the condition, are passes over the factors.
        let (arithmetic, passes, steps) = match precision {
            Precision::F64 => (flops, 8.0, 1.0),
            Precision::F32 => (flops / 2.0, 4.0, 4.0),
            _ => {
                let in_panels = flops.min(Settings::default().block_for(self.n) as f64);
                let steps = if precision == Precision::Bf16 { 16.0 } else { 8.0 };
                ((in_panels + (flops - in_panels) / self.cpu.speedup(precision)) / 2.0, 4.0, steps)
            }
        };
        work * arithmetic + passes * BYTE * precision.storage().bytes() as f64 + steps * self.step(precision)
    }

    /// One solve and one product with A, for all right-hand sides.
    fn step(self, precision: Precision) -> f64 {
        let bytes = precision.storage().bytes() as f64;
        BYTE * (8.0 + bytes)
            + (self.right_hand_sides.saturating_sub(1) * self.parts) as f64 * (2.0 + bytes / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rung_follows_the_sizes_and_the_core() {
        for cpu in Cpu::variants() {
            let first = |n, right_hand_sides| {
                Ladder { cpu, n, right_hand_sides, method: Method::Lu, parts: 1 }.first()
            };
            assert_eq!(first(100, 1), Precision::F64);
            assert_eq!(first(1000, 1), Precision::F32);
            assert_eq!(first(8192, 1), cpu.fastest());
            assert_eq!(first(8192, 8192), Precision::F64);
        }
    }
}
