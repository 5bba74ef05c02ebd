//! Factors small matrices, and decides which of them are clearly good.

use std::sync::OnceLock;

use halfstep_kernels::memory::MemoryError;
use halfstep_kernels::small::{ALL_LANES, Factors, LANES, Lanes, Mask, Scaling, Shape};
use halfstep_kernels::{Complex64, Order};

use super::condition::{careful_inverse_norm, rough_inverse_norm};
use super::lanes::{has_lane, lanes_where};
use super::scratch::Vectors;
use crate::policy::ILL_CONDITIONED;
use crate::{Assume, Method};

/// Scales and right-hand sides between this and its reciprocal keep every step far from overflow and underflow.
pub(super) const MODERATE: f64 = 1e60;
/// The gap between mirrored entries up to which a matrix counts as Hermitian, relative to their diagonal entries. It
/// is well within what the general solver allows.
const ASYMMETRY: f64 = 1e-11;
/// Entries of U up to this size leave the factors of a singular matrix far more ill-conditioned than is accepted.
const MOST_GROWTH: f64 = 1e3;
/// The largest condition number that is accepted. The margin covers the general solver's other scaling and estimate.
const MOST_CONDITION: f64 = 0.1 / ILL_CONDITIONED;
/// A rough estimate up to this needs no second look. The chance that it is the estimate for a singular matrix is
/// below 10⁻⁹, and that it is for one that deserves a warning, below 10⁻⁵.
const MOST_ROUGH_CONDITION: f64 = 1e5;
/// Cholesky's factors are those of a slightly different matrix. This is the most by which that may change x.
const MOST_EFFECT_OF_ASYMMETRY: f64 = 1e-2;

/// Eight tiny matrices or one larger, with their factors.
#[derive(Debug)]
pub(crate) struct Factored {
    pub(super) factors: Factors,
    pub(super) scaling: Scaling,
    /// The lanes whose matrix is clearly good.
    pub(super) good: Mask,
    cholesky: Mask,
    /// For Cholesky, a bound on ‖Â − Âᴴ‖∞ / ‖Â‖∞. Otherwise zero.
    asymmetry: Lanes,
    rough_condition: Lanes,
    careful_condition: OnceLock<Lanes>,
}

impl Factored {
    /// Room for matrices of this `shape`, none of which is good so far.
    pub(crate) fn new(shape: Shape) -> Result<Self, MemoryError> {
        let unknown = [f64::INFINITY; LANES];
        Ok(Self {
            factors: Factors::new(shape)?,
            scaling: Scaling {
                norm: unknown,
                given_norm: unknown,
                largest_column_scale: unknown,
                most_extreme_scale: unknown,
            },
            good: 0,
            cholesky: 0,
            asymmetry: unknown,
            rough_condition: unknown,
            careful_condition: OnceLock::new(),
        })
    }

    /// Factors the `matrices`, which lie one after another: one, or in lockstep up to eight.
    pub(crate) fn factor(&mut self, matrices: &[f64], order: Order, assume: Assume, vectors: &mut Vectors) {
        let mut gaps = [0.0; LANES];
        self.cholesky = 0;
        self.factors.load(matrices, order);
        if assume != Assume::General {
            (self.cholesky, gaps) = self.factors.hermitian(ASYMMETRY);
        }
        self.scaling = self.factors.scale(self.cholesky);
        let mut pivots = self.factors.factor(self.cholesky);
        let broken_down = self.cholesky & !pivots.are_positive;
        self.cholesky &= !broken_down;
        if broken_down != 0 && assume == Assume::Auto {
            self.factors.load(matrices, order);
            self.scaling = self.factors.scale(self.cholesky);
            pivots = self.factors.factor(self.cholesky);
        }

        self.good = if assume == Assume::PositiveDefinite { self.cholesky } else { ALL_LANES };
        let Scaling { norm, most_extreme_scale, .. } = &self.scaling;
        self.good &= lanes_where(|lane| most_extreme_scale[lane] <= MODERATE);
        self.good &= lanes_where(|lane| pivots.growth[lane] <= MOST_GROWTH);
        if self.good == 0 {
            return;
        }
        let n = self.factors.shape().n() as f64;
        let inverse_norm = rough_inverse_norm(&self.factors, vectors);
        for lane in 0..LANES {
            self.asymmetry[lane] = if has_lane(self.cholesky, lane) { n * gaps[lane] } else { 0.0 };
            self.rough_condition[lane] = norm[lane] * inverse_norm[lane];
        }
        self.careful_condition = OnceLock::new();
        self.good = self.well_conditioned(self.good, &[1.0; LANES]);
    }

    /// Whether any matrix is clearly good.
    pub(crate) fn is_any_good(&self) -> bool {
        self.good != 0
    }

    /// Numbers whose product is 1 / det A for the matrix in this `lane`, if that is clearly good.
    pub(crate) fn reciprocal_determinant(&self, lane: usize) -> Option<impl Iterator<Item = Complex64>> {
        has_lane(self.good, lane).then(|| self.factors.reciprocal_determinant(lane))
    }

    /// Those of the `candidates` whose condition number is acceptable even after this `magnification`.
    pub(super) fn well_conditioned(&self, candidates: Mask, magnification: &Lanes) -> Mask {
        let rough = &self.rough_condition;
        let clear = lanes_where(|lane| rough[lane] * magnification[lane] <= MOST_ROUGH_CONDITION);
        if candidates & !clear == 0 {
            return candidates;
        }
        let careful = self.condition();
        let acceptable = lanes_where(|lane| {
            let is_definite_enough = careful[lane] * self.asymmetry[lane] <= MOST_EFFECT_OF_ASYMMETRY;
            is_definite_enough && careful[lane] * magnification[lane] <= MOST_CONDITION
        });
        candidates & (clear | acceptable)
    }

    /// An estimate of ‖Â‖∞‖Â⁻¹‖∞ that is fit for a report.
    pub(super) fn condition(&self) -> &Lanes {
        self.careful_condition.get_or_init(|| {
            let inverse_norm = careful_inverse_norm(&self.factors);
            // The rough estimate is a lower bound too.
            std::array::from_fn(|lane| {
                (self.scaling.norm[lane] * inverse_norm[lane]).max(self.rough_condition[lane])
            })
        })
    }

    pub(super) fn method(&self, lane: usize) -> Method {
        if has_lane(self.cholesky, lane) { Method::Cholesky } else { Method::Lu }
    }
}
