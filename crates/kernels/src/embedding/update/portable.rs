//! The portable twin of the update, and the definition of its arithmetic, operation by operation.

use super::descriptor::Update;
use super::rule::{RowState, RuleDescription, ValueState};
use super::runs::Runs;
use super::squares::mean_square;
use super::step::{Constants, Decay};
use super::trainable::Trainable;
use crate::MatRef;
use crate::embedding::Rounding;
use crate::embedding::layout::Layout;
use crate::embedding::noise::SEED_SHIFT;

/// Does in plain Rust what the code generated for `update` does.
pub(super) struct Twin<'a> {
    pub(super) update: Update,
    pub(super) constants: Constants,
    pub(super) noise: &'a [u32],
}

impl Twin<'_> {
    /// `scratch` has the length of two rows.
    pub(super) fn apply(
        &self,
        table: &mut Trainable<'_>,
        runs: Runs<'_>,
        seeds: &[u16],
        gradient: MatRef<'_, f32>,
        scratch: &mut [f32],
    ) {
        let Layout { format, dim, .. } = self.update.layout;
        let row_bytes = dim * format.bytes();
        let rounding = self.update.rounding.unwrap_or(Rounding::Nearest);
        let (w, direction) = scratch.split_at_mut(dim);
        for (entries, run) in runs.entries() {
            for entry in entries {
                let row = runs.rows[entry] as usize;
                let stored = row * row_bytes..(row + 1) * row_bytes;
                format.widen(&table.rows.bytes[stored.clone()], w);
                direction.copy_from_slice(gradient.line(run.origin as usize));
                self.step(table, row, w, direction, run.mean_square);
                let seed = if self.update.is_stochastic() { seeds[entry] } else { 0 };
                let noise = |column: usize| self.noise[usize::from(seed >> SEED_SHIFT) + column];
                rounding.narrow(format, w, &mut table.rows.bytes[stored], noise);
            }
        }
    }

    /// Updates the widened row `w` and its states. `g` starts as the gradient, and becomes the direction.
    /// `square` is its mean square.
    fn step(&self, table: &mut Trainable<'_>, row: usize, w: &mut [f32], g: &mut [f32], mut square: f32) {
        let RuleDescription { row_state, value_state } = self.update.rule.description();
        let decay = self.constants.decay;
        if self.update.has_l2_decay() {
            g.iter_mut().zip(&*w).for_each(|(g, w)| *g += decay * w);
            square = mean_square(g);
        }

        let coefficient = match row_state {
            Some(kind) => self.coefficient(kind, &mut table.row_state[row], square),
            None => self.constants.rate,
        };
        if let Some(kind) = value_state {
            self.direction(kind, &mut table.value_state[row * w.len()..], g);
        }

        if self.update.decay == Some(Decay::Decoupled) {
            w.iter_mut().for_each(|w| *w *= decay);
        }
        // FBGEMM fuses the multiplication for 16-bit rows only.
        if self.update.rounding.is_some() {
            w.iter_mut().zip(&*g).for_each(|(w, g)| *w = coefficient.mul_add(*g, *w));
        } else {
            w.iter_mut().zip(&*g).for_each(|(w, g)| *w += coefficient * g);
        }
    }

    /// Updates the row's state, and returns the coefficient of the direction.
    fn coefficient(&self, kind: RowState, state: &mut f32, mean_square: f32) -> f32 {
        let Constants { rate, eps, square_kept, square_taken, root_correction, .. } = self.constants;
        let root = match kind {
            RowState::SumOfSquares => {
                *state += mean_square;
                state.sqrt()
            }
            RowState::AverageOfSquares => {
                *state = *state * square_kept + mean_square * square_taken;
                state.sqrt() * root_correction
            }
        };
        rate / (root + eps)
    }

    /// Updates the values' states, and turns the gradient in `g` into the direction.
    fn direction(&self, kind: ValueState, states: &mut [f32], g: &mut [f32]) {
        let Constants { eps, momentum_kept, momentum_taken, .. } = self.constants;
        match kind {
            ValueState::SumOfSquares => {
                for (g, state) in g.iter_mut().zip(states) {
                    *state += *g * *g;
                    *g /= state.sqrt() + eps;
                }
            }
            ValueState::Momentum => {
                for (g, state) in g.iter_mut().zip(states) {
                    *state = *state * momentum_kept + *g * momentum_taken;
                    *g = *state;
                }
            }
        }
    }
}
