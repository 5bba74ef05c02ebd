//! The registers of the update kernel.

use crate::jit::arm::{V, X};

/// Point at the current run, and after the last.
pub(super) const RUN: X = X(2);
pub(super) const END_OF_RUNS: X = X(3);
/// The run's row of the gradient.
pub(super) const GRADIENT: X = X(11);
/// The current row's part of the value state, and its row state.
pub(super) const STATES: X = X(12);
pub(super) const ROW_STATE: X = X(13);
/// The noise from the current entry's seed on.
pub(super) const NOISE: X = X(14);
/// Counts down the rounds over a row that is too long to unroll.
pub(super) const ROUNDS: X = X(15);

/// The weights and the gradient of the current columns.
pub(super) const W: V = V(0);
pub(super) const G: V = V(1);
pub(super) const SPARE: [V; 2] = [V(2), V(3)];
pub(super) const COEFFICIENT: V = V(4);
/// The eight lanes of the gradient's squares. After the sum, the first lane has their mean.
pub(super) const SQUARES: [V; 2] = [V(5), V(6)];
pub(super) const OF_ROUNDING: [V; 3] = [V(7), V(8), V(9)];
/// The format's largest finite value, and its negative.
pub(super) const BOUNDS: [V; 2] = [V(10), V(11)];
/// From here on, each of the step's constants fills a register.
pub(super) const FIRST_CONSTANT: usize = 12;
