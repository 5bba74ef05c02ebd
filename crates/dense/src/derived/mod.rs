//! Results that come straight from factors: the determinant, the inverse, and Cholesky's L with solves by it.
//!
//! Refinement cannot repair these, so they need factors that are in `f64` throughout, and on one rank.

mod determinant;
mod inverse;
mod root;
mod stack;

use halfstep_kernels::Wide;

pub(crate) use self::stack::{identity, inverses, log_determinants};
use crate::factor::Factors;
use crate::policy::ProvenFactors;
use crate::scale::ScaledSystem;
use crate::{Method, Observer};

/// What factors are wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The determinant or the inverse. Cholesky's factors read one triangle, so they serve only if the other mirrors it.
    WholeMatrix,
    /// Cholesky's L.
    Root,
}

impl Purpose {
    pub(crate) fn is_served_by(self, proven: &ProvenFactors) -> bool {
        let is_for_purpose = match self {
            Self::WholeMatrix => proven.equilibration.asymmetry == 0.0,
            Self::Root => proven.candidate.method == Method::Cholesky,
        };
        is_for_purpose && !proven.is_transposed && proven.factors.are_plain_and_wide()
    }
}

/// A scaled matrix with factors that [serve](Purpose::is_served_by).
pub(crate) struct Derivation<'a, W> {
    pub(crate) system: ScaledSystem<'a, W>,
    pub(crate) proven: &'a ProvenFactors,
    pub(crate) observer: &'a dyn Observer,
}

impl<W: Wide> Derivation<'_, W> {
    fn factors(&self) -> &Factors<W> {
        self.proven.factors.stored().expect("the factors are in f64")
    }
}
