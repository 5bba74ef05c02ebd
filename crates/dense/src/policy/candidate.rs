//! One attempt as plain data: what is tried, and what was found.

use halfstep_kernels::Precision;

use crate::refine::Summary;
use crate::scale::Modification;
use crate::{Method, Outcome};

/// The factors that an attempt makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Candidate {
    pub(crate) method: Method,
    /// For mixed factors, the narrowest that they may use, and once they are made, the narrowest that they did.
    pub(crate) precision: Precision,
    /// Whether each panel gets the precision that it needs.
    pub(super) is_mixed: bool,
    pub(super) modification: Modification,
    pub(super) scaling: ScalingSource,
}

/// Where an attempt's scaling comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ScalingSource {
    /// The entries of A.
    Entries,
    /// The factors of an earlier attempt, which gave this reciprocal condition number.
    Factors { first_rcond: f64 },
    /// The entries of A, after the scaling from factors proved no better.
    EntriesAgain,
}

impl Candidate {
    /// Factors of the matrix as its entries scale it.
    pub(super) fn new(method: Method, precision: Precision) -> Self {
        Self {
            method,
            precision,
            is_mixed: false,
            modification: Modification::None,
            scaling: ScalingSource::Entries,
        }
    }

    /// The share by which the diagonal is raised.
    pub(super) fn shift(self) -> f64 {
        match self.modification {
            Modification::ShiftedDiagonal(shift) => shift,
            Modification::None | Modification::ShuffledColumns => 0.0,
        }
    }

    pub(super) fn is_rescaled(self) -> bool {
        matches!(self.scaling, ScalingSource::Factors { .. })
    }
}

/// What came of an attempt.
#[derive(Clone, Copy, Debug)]
pub(super) struct Findings {
    pub(super) outcome: Outcome,
    /// Zero where it is not known.
    pub(super) rcond: f64,
    /// How the user's columns fared, if they were reached.
    pub(super) summary: Summary,
    /// Whether Cholesky met a pivot that was not positive.
    pub(super) has_broken_down: bool,
    /// Whether that was by more than rounding could explain. Only mixed factors can tell.
    pub(super) is_clearly_indefinite: bool,
    /// Whether some panels needed `f64`.
    pub(super) has_wide_panels: bool,
    /// If narrow factors failed in their first batch, the share of the probe's residual that they left.
    pub(super) probe_remaining: Option<f64>,
}

impl Findings {
    pub(super) fn new(outcome: Outcome, rcond: f64, summary: Summary) -> Self {
        Self {
            outcome,
            rcond,
            summary,
            has_broken_down: false,
            is_clearly_indefinite: false,
            has_wide_panels: false,
            probe_remaining: None,
        }
    }
}
