//! The portable twin of the update, and the definition of its arithmetic, operation by operation.

use super::{Decay, RowUpdater, Rule, Trainable};
use crate::MatRef;
use crate::embedding::{BagSlice, Rounding};

impl RowUpdater<'_> {
    pub(super) fn apply_portably(&mut self, bags: BagSlice<'_>, seeds: &[u32], gradient: MatRef<'_, f32>) {
        let (format, dim) = (self.update.layout.format, self.update.layout.dim);
        let (row_bytes, rounding) = (dim * format.bytes(), self.update.rounding.unwrap_or(Rounding::Nearest));
        let widened = std::mem::take(&mut self.widened);
        let (w, direction) = widened.split_at_mut(dim);
        for (entries, g) in bags.entries().zip(gradient.lines()) {
            for entry in entries {
                let row = bags.rows[entry] as usize;
                let stored = row * row_bytes..(row + 1) * row_bytes;
                format.widen(&self.table.rows.bytes[stored.clone()], w);
                direction.copy_from_slice(g);
                self.step(row, w, direction);
                let seed = if self.is_stochastic() { seeds[entry] } else { 0 };
                let random = |column: usize| seed.wrapping_mul(self.multipliers[column]);
                format.narrow(w, &mut self.table.rows.bytes[stored], rounding, random);
            }
        }
        self.widened = widened;
    }

    /// Updates the widened row `w` and its state. `g` starts as the gradient, and becomes the direction.
    fn step(&mut self, row: usize, w: &mut [f32], g: &mut [f32]) {
        let (k, update, Trainable { row_state, value_state, .. }) =
            (self.constants, self.update, &mut self.table);
        if update.decay == Some(Decay::L2) {
            g.iter_mut().zip(&*w).for_each(|(g, w)| *g += k.decay * w);
        }

        let coefficient = if update.rule.has_row_state() {
            let (state, square) = (&mut row_state[row], mean_square(g));
            let is_adam = update.rule == Rule::RowwiseAdam;
            *state = if is_adam { *state * k.square_kept + square * k.square_taken } else { *state + square };
            let root = if is_adam { state.sqrt() * k.root_correction } else { state.sqrt() };
            k.rate / (root + k.eps)
        } else {
            k.rate
        };

        if update.rule.has_value_state() {
            for (g, state) in g.iter_mut().zip(&mut value_state[row * w.len()..]) {
                if update.rule == Rule::Adagrad {
                    *state += *g * *g;
                    *g /= state.sqrt() + k.eps;
                } else {
                    *state = *state * k.momentum_kept + *g * k.momentum_taken;
                    *g = *state;
                }
            }
        }

        if update.decay == Some(Decay::Decoupled) {
            w.iter_mut().for_each(|w| *w *= k.decay);
        }
        // FBGEMM fuses the multiplication for 16-bit rows only.
        match update.rounding {
            Some(_) => w.iter_mut().zip(&*g).for_each(|(w, g)| *w = coefficient.mul_add(*g, *w)),
            None => w.iter_mut().zip(&*g).for_each(|(w, g)| *w += coefficient * g),
        }
    }
}

/// In FBGEMM's order, which is that of eight lanes on any vector width.
fn mean_square(g: &[f32]) -> f32 {
    let mut s = [0.0f32; 8];
    g.chunks(8).for_each(|run| s.iter_mut().zip(run).for_each(|(sum, g)| *sum += g * g));
    (((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))) / g.len() as f32
}
