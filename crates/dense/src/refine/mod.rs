//! Refinement in `f64` by flexible GMRES, preconditioned by the factors.
//!
//! The loop knows the matrix only as an [`Operator`], the factors as a [`Preconditioner`], and what counts as solved
//! as a [`Criterion`]. The solver and the HPL benchmark each bring their own three.

mod batches;
mod column;
mod combinations;
mod condition;
mod criterion;
mod forward;
mod gmres;
mod inverse;
mod operator;
mod patience;
mod probe;
mod refinement;
mod residual;

pub(crate) use batches::{Batches, Effort, MOST_CHECKED_ALONE, ProbeOutcome, Summary};
pub use column::{Column, Criterion, CyclePlan, Verdict};
pub(crate) use condition::Estimator;
pub(crate) use forward::{Goal, Sensitivity};
pub use gmres::{Correction, Gmres};
pub(crate) use inverse::Inverse;
pub use operator::{Operator, Preconditioner};
pub use patience::Patience;
pub use refinement::Refinement;
pub(crate) use residual::FEW_COLUMNS;
