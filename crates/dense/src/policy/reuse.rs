//! When a factorization that is used again and again moves to `f64` factors.
//!
//! It counts what its solves have cost beyond solves with `f64` factors. The count comes from sizes and steps alone, so
//! the same calls give the same bits, and all ranks of a grid decide alike.

use halfstep_kernels::{Cpu, Precision};

use super::attempts::ProvenFactors;
use super::cost::CostModel;
use crate::{Assume, Method, Report, Settings};

/// The move comes once solves have wasted this share of its cost. Factors that have served so often are likely to serve
/// as often again, and if they do not, the move has at most tripled the waste.
const WASTE_BEFORE_WIDENING: f64 = 0.5;

/// How some factors have been used.
#[derive(Debug, Default)]
pub(crate) struct Reuse {
    /// As a share of the cost of `f64` factors.
    waste: f64,
    /// How often a move has been tried. Each one that failed doubles the wait for the next.
    tries: i32,
}

impl Reuse {
    /// Counts a solve with the kept factors of a matrix that may be complex.
    pub(crate) fn count(&mut self, cpu: Cpu, is_complex: bool, report: &Report) {
        let Report { n, right_hand_sides, factorization: method, .. } = *report;
        if right_hand_sides > 0 {
            let parts = if is_complex { 2 } else { 1 };
            // Only solves and `f64` factors are compared, and both are the host's.
            let cost = CostModel { cpu, has_gpu: false, n, right_hand_sides, method, parts };
            self.waste += cost.excess_of_solve(report.precision, report.iterations);
        }
    }

    /// The settings for factors that should now replace the `kept` ones. Only one of many callers gets them, since the
    /// count starts again.
    pub(crate) fn claim_widening(&mut self, settings: Settings, kept: &ProvenFactors) -> Option<Settings> {
        let is_free_to_choose = settings.precision.is_none() && settings.fallback;
        let has_paid = self.waste >= libm::ldexp(WASTE_BEFORE_WIDENING, self.tries);
        if !is_free_to_choose || !has_paid || kept.candidate.precision == Precision::F64 {
            return None;
        }
        self.waste = 0.0;
        self.tries += 1;
        let needs_lu = kept.candidate.method == Method::Lu;
        let assume = if needs_lu { Assume::General } else { settings.assume };
        Some(Settings { precision: Some(Precision::F64), assume, ..settings })
    }
}
