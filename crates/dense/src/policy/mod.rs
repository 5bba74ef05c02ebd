//! Which factors are tried, in which order, and whether they are believed.

mod attempts;
mod candidate;
mod cost;
mod escalation;
mod reuse;
mod trial;

pub(crate) use attempts::{Problem, ProvenFactors, Solved};
pub(crate) use cost::SMALLEST_NARROWED;
pub(crate) use reuse::Reuse;
pub(crate) use trial::ILL_CONDITIONED;
