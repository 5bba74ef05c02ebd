//! The arithmetic on a row's values, up to the rounding.

use iced_x86::Code;

use super::generator::Generator;
use super::registers::{
    COEFFICIENT, COLUMN, Columns, DECAY, G, GRADIENT, OF_VALUE_STATE, SPARE, STATES, W, first_free,
};
use super::store::round_and_store;
use crate::embedding::update::rule::ValueState;
use crate::embedding::update::step::Decay;
use crate::embedding::x86::VALUES;
use crate::jit::x86::{Operand, Vector, emit, ops};

/// The most vectors in a row that is unrolled.
const MOST_UNROLLED: usize = 16;

impl Generator {
    /// Emits `body` for each vector of a row.
    pub(super) fn across_row(&mut self, body: fn(&mut Self, Columns)) {
        const IN_A_ROUND: usize = 4;
        let dim = self.update.layout.dim;
        let lanes = self.asm.lanes();
        let round = IN_A_ROUND * lanes;
        let looped = if dim > MOST_UNROLLED * lanes { dim / round * round } else { 0 };
        if looped > 0 {
            emit!(self.asm, Code::Xor_r64_rm64, COLUMN, COLUMN);
            let top = self.asm.here();
            for first in (0..round).step_by(lanes) {
                body(self, Columns { in_loop: true, first, count: lanes });
            }
            self.asm.advance(COLUMN, round);
            emit!(self.asm, Code::Cmp_rm64_imm32, COLUMN, looped as i32);
            self.asm.jump_back(Code::Jb_rel32_64, top);
        }
        for first in (looped..dim).step_by(lanes) {
            body(self, Columns { in_loop: false, first, count: lanes.min(dim - first) });
        }
    }

    /// Loads as much of the run's gradient as the free registers hold.
    pub(super) fn hold_gradient(&mut self) {
        let dim = self.update.layout.dim;
        let lanes = self.asm.lanes();
        for first in (0..dim).step_by(lanes) {
            let columns = Columns { in_loop: false, first, count: lanes.min(dim - first) };
            let Some(held) = self.held_gradient(columns) else { continue };
            self.asm.load_some(ops::LOAD, held, columns.of(GRADIENT, 4), (columns.count, 4), SPARE[0]);
        }
    }

    /// The register that holds these columns of the gradient for a whole run, if any. The last columns are
    /// preferred, since a partial vector takes the most instructions to load.
    fn held_gradient(&self, columns: Columns) -> Option<Vector> {
        let lanes = self.asm.lanes();
        let vectors = self.update.layout.dim.div_ceil(lanes);
        if vectors > MOST_UNROLLED || !self.is_gradient_the_direction() {
            return None;
        }
        let register = first_free(self.update) + (vectors - 1 - columns.first / lanes);
        if register < self.asm.registers() { Some(Vector(register)) } else { None }
    }

    fn is_gradient_the_direction(&self) -> bool {
        !self.update.rule.has_value_state() && !self.update.has_l2_decay()
    }

    pub(super) fn load_weights(&mut self, columns: Columns) {
        let layout = self.update.layout;
        self.asm.load_values(layout, W, columns.of(VALUES, layout.format.bytes()), columns.count, SPARE[0]);
    }

    /// Sets `G` to the gradient. With L2 decay, `W` must be loaded.
    pub(super) fn load_gradient(&mut self, columns: Columns) {
        self.asm.load_some(ops::LOAD, G, columns.of(GRADIENT, 4), (columns.count, 4), SPARE[0]);
        if self.update.has_l2_decay() {
            emit!(self.asm, ops::MULTIPLY_F32, SPARE[0], DECAY, W);
            emit!(self.asm, ops::ADD_F32, G, G, SPARE[0]);
        }
    }

    pub(super) fn update_values(&mut self, columns: Columns) {
        let is_f32 = self.update.rounding.is_none();
        let is_whole = columns.count == self.asm.lanes();
        // An operand that is read from memory saves an instruction.
        let weights = if is_f32 && is_whole && self.update.decay.is_none() {
            columns.of(VALUES, 4)
        } else {
            self.load_weights(columns);
            W.into()
        };
        let direction = self.direction(columns);
        if self.update.decay == Some(Decay::Decoupled) {
            emit!(self.asm, ops::MULTIPLY_F32, W, W, DECAY);
        }
        if is_f32 {
            emit!(self.asm, ops::MULTIPLY_F32, G, COEFFICIENT, direction);
            emit!(self.asm, ops::ADD_F32, W, G, weights);
        } else {
            emit!(self.asm, ops::FMA_F32, W, COEFFICIENT, direction);
        }
        round_and_store(&mut self.asm, self.update, columns);
    }

    /// Finds the direction of the step, and returns where it is. With L2 decay, `W` must be loaded.
    fn direction(&mut self, columns: Columns) -> Operand {
        if let Some(held) = self.held_gradient(columns) {
            return held.into();
        }
        if self.is_gradient_the_direction() && columns.count == self.asm.lanes() {
            return columns.of(GRADIENT, 4);
        }
        self.load_gradient(columns);
        if let Some(kind) = self.update.rule.description().value_state {
            self.update_value_state(kind, columns);
        }
        G.into()
    }

    /// Updates the values' state, and turns the gradient in `G` into the direction.
    fn update_value_state(&mut self, kind: ValueState, columns: Columns) {
        let [state, spare] = SPARE;
        let address = columns.of(STATES, 4);
        self.asm.load_some(ops::LOAD, state, address, (columns.count, 4), spare);
        match kind {
            ValueState::SumOfSquares => {
                let [eps, _] = OF_VALUE_STATE;
                emit!(self.asm, ops::MULTIPLY_F32, spare, G, G);
                emit!(self.asm, ops::ADD_F32, state, state, spare);
                emit!(self.asm, ops::SQRT_F32, spare, state);
                emit!(self.asm, ops::ADD_F32, spare, spare, eps);
                emit!(self.asm, ops::DIVIDE_F32, G, G, spare);
            }
            ValueState::Momentum => {
                let [kept, taken] = OF_VALUE_STATE;
                emit!(self.asm, ops::MULTIPLY_F32, state, state, kept);
                emit!(self.asm, ops::MULTIPLY_F32, G, G, taken);
                emit!(self.asm, ops::ADD_F32, G, state, G);
                emit!(self.asm, ops::LOAD, state, G);
            }
        }
        self.asm.store_some(address, state, (columns.count, 4));
    }
}
