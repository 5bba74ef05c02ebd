//! The settings of one step, and the numbers that the kernels derive from them.

use super::rule::{RowState, Rule, RuleDescription, ValueState};
use crate::embedding::Rounding;

/// How weight decay acts. Either kind reaches only the rows in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decay {
    /// `weight_decay · w` joins the gradient.
    #[default]
    L2,
    /// The row shrinks by `lr · weight_decay`, apart from the gradient.
    Decoupled,
}

/// The settings of one step.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Step {
    pub rule: Rule,
    pub rounding: Rounding,
    pub lr: f32,
    pub eps: f32,
    pub betas: (f32, f32),
    pub decay: Decay,
    pub weight_decay: f32,
    /// Steps before this one, for Adam's correction of its start from zero.
    pub number: u64,
    /// In entries. By default it follows the row's size.
    pub prefetch: Option<u8>,
}

impl Step {
    /// Whether the kernels read [`Run::mean_square`](super::Run::mean_square).
    pub fn needs_mean_squares(&self) -> bool {
        let has_l2_decay = self.decay == Decay::L2 && self.weight_decay != 0.0;
        self.rule.has_row_state() && !has_l2_decay
    }

    /// Whether the step could overflow `f32`, given that callers bound the gradient.
    pub(super) fn may_overflow(&self) -> bool {
        let can_outgrow_gradient = match self.rule.description().value_state {
            None | Some(ValueState::SumOfSquares) => false,
            // A momentum can outlast the squares by which it is divided.
            Some(ValueState::Momentum) => true,
        };
        self.lr.abs() > 1e6 || self.weight_decay > 1.0 || can_outgrow_gradient
    }

    /// 1 − βᵗ: how much of its true size an average has reached, since it started from zero.
    fn bias_correction(&self, beta: f32) -> f64 {
        1.0 - libm::pow(beta.into(), self.number as f64 + 1.0)
    }
}

/// The numbers of a step, as the kernels use them.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Constants {
    /// −lr, with the bias correction of a momentum.
    pub rate: f32,
    /// At least so large that `rate / eps` is finite: an infinite coefficient would turn a zero gradient into NaN.
    pub eps: f32,
    /// For L2 decay, the weight decay. For decoupled decay, the share of a row that remains.
    pub decay: f32,
    pub dim: f32,
    pub dim_reciprocal: f32,
    /// β₁ and 1 − β₁.
    pub momentum_kept: f32,
    pub momentum_taken: f32,
    /// β₂ and 1 − β₂.
    pub square_kept: f32,
    pub square_taken: f32,
    /// The bias correction of an average of squares, as a factor for its root.
    pub root_correction: f32,
}

impl Constants {
    /// For rows of `dim` values.
    pub fn new(step: &Step, dim: usize) -> Self {
        let RuleDescription { row_state, value_state } = step.rule.description();
        let (momentum_kept, square_kept) = step.betas;
        let momentum_correction = match value_state {
            None | Some(ValueState::SumOfSquares) => 1.0,
            Some(ValueState::Momentum) => step.bias_correction(momentum_kept),
        };
        let square_correction = match row_state {
            None | Some(RowState::SumOfSquares) => 1.0,
            Some(RowState::AverageOfSquares) => step.bias_correction(square_kept),
        };
        let finite = |value: f32| value.clamp(f32::MIN, f32::MAX);
        let rate = finite((-f64::from(step.lr) / momentum_correction) as f32);
        let decay = match step.decay {
            Decay::L2 => step.weight_decay,
            Decay::Decoupled => finite(1.0 - step.lr * step.weight_decay),
        };
        Self {
            rate,
            eps: step.eps.max((rate.abs() / f32::MAX).next_up()),
            decay,
            dim: dim as f32,
            dim_reciprocal: 1.0 / dim as f32,
            momentum_kept,
            momentum_taken: 1.0 - momentum_kept,
            square_kept,
            square_taken: 1.0 - square_kept,
            root_correction: square_correction.sqrt().recip() as f32,
        }
    }
}
