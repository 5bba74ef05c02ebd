//! The backward pass of a look-up and the optimizer's step, in one pass over each row.
//!
//! `rule.rs` describes each optimizer, `portable.rs` defines the arithmetic, and `x86` and `arm` generate the same
//! operations. `updater.rs` chooses among them.

#[cfg(target_arch = "aarch64")]
mod arm;
mod descriptor;
mod portable;
mod rule;
mod runs;
mod squares;
mod step;
#[cfg(test)]
mod tests;
mod trainable;
mod updater;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use rule::{RowState, Rule, RuleDescription, ValueState};
pub use runs::{Run, Runs};
pub use squares::sums_of_squares;
pub use step::{Constants, Decay, Step};
pub use trainable::Trainable;
pub use updater::RowUpdater;
