//! What each rule of an optimizer keeps and computes.
//!
//! Every match on these types names all their variants, so a new rule or formula does not compile until it has its
//! state and its update.

use halfstep_kernels::embedding::Rule as RowRule;
use serde::Deserialize;

/// An optimizer's rule. The row-wise ones keep one mean square for each run of the last axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Rule {
    Sgd,
    Adagrad,
    Adam,
    RowwiseAdagrad,
    RowwiseAdam,
}

/// How a rule turns a gradient into the direction of a step.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    /// The gradient itself.
    Sgd,
    /// The gradient over the root of the sum of its squares.
    Adagrad(Squares),
    /// The gradient's moving average over the root of the moving average of its squares.
    Adam(Squares),
}

/// Which squares of the gradient a formula keeps.
#[derive(Clone, Copy)]
pub(super) enum Squares {
    PerValue,
    /// Their mean along the last axis.
    PerRow,
}

impl Rule {
    pub(super) fn formula(self) -> Formula {
        match self {
            Self::Sgd => Formula::Sgd,
            Self::Adagrad => Formula::Adagrad(Squares::PerValue),
            Self::Adam => Formula::Adam(Squares::PerValue),
            Self::RowwiseAdagrad => Formula::Adagrad(Squares::PerRow),
            Self::RowwiseAdam => Formula::Adam(Squares::PerRow),
        }
    }

    /// The same rule in the fused kernel for tables, if the kernel has it.
    pub(super) fn fused(self) -> Option<RowRule> {
        match self {
            Self::Sgd => Some(RowRule::Sgd),
            Self::Adagrad => Some(RowRule::Adagrad),
            Self::Adam => None,
            Self::RowwiseAdagrad => Some(RowRule::RowwiseAdagrad),
            Self::RowwiseAdam => Some(RowRule::RowwiseAdam),
        }
    }
}
