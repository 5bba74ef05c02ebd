//! The kernel's loops, and the arithmetic of a step up to the rounding.

use std::mem::offset_of;

use super::registers::{
    COEFFICIENT, END_OF_RUNS, FIRST_CONSTANT, G, GRADIENT, NOISE, ROUNDS, ROW_STATE, RUN, SPARE, SQUARES,
    STATES, W,
};
use super::store::{load_rounding_constants, round_and_store};
use crate::embedding::arm::{Columns, END, ENTRY, GIVEN, ROW, VALUES};
use crate::embedding::noise::SEED_SHIFT;
use crate::embedding::update::descriptor::{Arguments, Update};
use crate::embedding::update::rule::{RowState, ValueState};
use crate::embedding::update::runs::Run;
use crate::embedding::update::step::{Constants, Decay};
use crate::jit::arm::ops::{self, scalar};
use crate::jit::arm::{Assembler, Condition, SCRATCH, V};

/// The most columns in a row that is unrolled.
const MOST_UNROLLED: usize = 128;
/// The fewest columns in a round. Being a multiple of eight, it keeps each square in its lane.
const SHORTEST_ROUND: usize = 32;

/// The register that holds a field of [`Constants`].
macro_rules! constant {
    ($field:ident) => {
        V(FIRST_CONSTANT + offset_of!(Constants, $field) / size_of::<f32>())
    };
}

pub(in crate::embedding::update) fn generate(update: Update) -> Option<Vec<u8>> {
    let mut generator = Generator { asm: Assembler::new(update.isa)?, update };
    generator.kernel();
    Some(generator.asm.finish())
}

struct Generator {
    asm: Assembler,
    update: Update,
}

impl Generator {
    fn kernel(&mut self) {
        self.asm.prepare_tail(self.update.layout.dim);
        self.load_arguments();
        self.asm.set(ENTRY, 0);
        let next_run = self.asm.here();
        self.begin_run();
        let top = self.asm.here();
        self.entry();
        self.asm.next_entry(top);
        self.asm.advance(RUN, size_of::<Run>());
        self.asm.compare(RUN, END_OF_RUNS);
        self.asm.jump_back(Condition::Below, next_run);
    }

    fn begin_run(&mut self) {
        self.asm.load_integer(END, 4, RUN, offset_of!(Run, end));
        self.asm.load_integer(ROW, 4, RUN, offset_of!(Run, origin));
        self.asm.argument(SCRATCH, offset_of!(Arguments, gradient_stride_bytes));
        self.asm.argument(GRADIENT, offset_of!(Arguments, gradient));
        self.asm.multiply_add(GRADIENT, GRADIENT, ROW, SCRATCH);
        if let Some(kind) = self.update.rule.description().row_state {
            self.asm.load(SQUARES[0], 4, RUN, offset_of!(Run, mean_square));
            self.take_share_of_square(kind);
        }
    }

    fn entry(&mut self) {
        let distance = self.update.layout.distance;
        if distance > 0 {
            self.locate(distance);
            self.prefetch();
        }
        self.locate(0);
        if let Some(kind) = self.update.rule.description().row_state {
            if self.update.has_l2_decay() {
                self.square_with_decay(kind);
            }
            self.coefficient(kind);
        }
        if self.update.is_stochastic() {
            self.asm.argument(SCRATCH, offset_of!(Arguments, seeds));
            self.asm.add(SCRATCH, SCRATCH, ENTRY, 1);
            self.asm.load_integer(SCRATCH, 2, SCRATCH, 0);
            self.asm.shift_right(SCRATCH, SEED_SHIFT);
            self.asm.argument(NOISE, offset_of!(Arguments, noise));
            self.asm.add(NOISE, NOISE, SCRATCH, 2);
        }
        self.across_row(Self::update_values);
    }

    fn load_arguments(&mut self) {
        self.asm.load_entries(self.update.layout, offset_of!(Arguments, table));
        self.asm.argument(RUN, offset_of!(Arguments, first_run));
        self.asm.argument(END_OF_RUNS, offset_of!(Arguments, last_run));
        self.asm.advance(END_OF_RUNS, size_of::<Run>());
        for (register, offset) in
            (FIRST_CONSTANT..).zip((0..size_of::<Constants>()).step_by(size_of::<f32>()))
        {
            self.asm.offset(SCRATCH, GIVEN, offset_of!(Arguments, constants) + offset);
            self.asm.broadcast(V(register), SCRATCH);
        }
        self.asm.unary(ops::BROADCAST_LOWEST, COEFFICIENT, constant!(rate));
        load_rounding_constants(&mut self.asm, self.update.layout.format);
    }

    /// Finds the values and the states of the entry that is `distance` ahead.
    fn locate(&mut self, distance: usize) {
        self.asm.locate(distance);
        if self.update.rule.has_row_state() {
            self.asm.argument(ROW_STATE, offset_of!(Arguments, row_state));
            self.asm.add(ROW_STATE, ROW_STATE, ROW, 2);
        }
        if self.update.rule.has_value_state() {
            self.asm.argument(STATES, offset_of!(Arguments, value_state));
            self.asm.set(SCRATCH, 4 * self.update.layout.dim);
            self.asm.multiply_add(STATES, STATES, ROW, SCRATCH);
        }
    }

    fn prefetch(&mut self) {
        let Update { layout, rule, .. } = self.update;
        self.asm.prefetch_row(layout, VALUES, layout.dim * layout.format.bytes(), layout.straddles);
        if rule.has_row_state() {
            self.asm.prefetch_row(layout, ROW_STATE, 4, false);
        }
        if rule.has_value_state() {
            self.asm.prefetch_row(layout, STATES, 4 * layout.dim, layout.dim > 1);
        }
    }

    /// Emits `body` for each vector of a row. In a long row the pointers move along, and return afterwards.
    fn across_row(&mut self, body: fn(&mut Self, Columns)) {
        let dim = self.update.layout.dim;
        if dim <= MOST_UNROLLED {
            return self.unrolled(dim, body);
        }
        // Each pointer into a row, with the bytes of one of its values.
        let pointers = [(VALUES, self.update.layout.format.bytes()), (GRADIENT, 4), (STATES, 4), (NOISE, 4)];
        let round = SHORTEST_ROUND.max(2 * self.asm.lanes());
        self.asm.set(ROUNDS, dim / round);
        let top = self.asm.here();
        self.unrolled(round, body);
        for (pointer, size) in pointers {
            self.asm.advance(pointer, round * size);
        }
        self.asm.count_down(ROUNDS);
        self.asm.jump_back(Condition::Above, top);
        self.unrolled(dim % round, body);
        for (pointer, size) in pointers {
            self.asm.retreat(pointer, dim / round * round * size);
        }
    }

    /// Emits `body` for each vector of the `len` columns at the pointers.
    fn unrolled(&mut self, len: usize, body: fn(&mut Self, Columns)) {
        let lanes = self.asm.lanes();
        for first in (0..len).step_by(lanes) {
            body(self, Columns { first, count: lanes.min(len - first) });
        }
    }

    /// Sets `G` to the gradient. With L2 decay, `W` must be loaded.
    fn load_gradient(&mut self, Columns { first, count }: Columns) {
        self.asm.load_some(G, (count, 4), (GRADIENT, 4 * first), SPARE[0]);
        if self.update.has_l2_decay() {
            self.asm.binary(ops::MULTIPLY_F32, SPARE[0], constant!(decay), W);
            self.asm.binary(ops::ADD_F32, G, G, SPARE[0]);
        }
    }

    /// Sets the first of `SQUARES` from the gradient with the current row's L2 decay.
    fn square_with_decay(&mut self, kind: RowState) {
        // The order of the sum is that of eight lanes, which two of NEON's vectors hold.
        let was_scalable = self.asm.set_scalable(false);
        let [square, others] = SQUARES;
        self.asm.zero(square);
        self.asm.zero(others);
        self.across_row(|this, columns| {
            this.asm.load_values(this.update.layout.format, W, columns, SPARE[0]);
            this.load_gradient(columns);
            let sums = SQUARES[columns.first / this.asm.lanes() % 2];
            this.asm.binary(ops::MULTIPLY_F32, G, G, G);
            this.asm.binary(ops::ADD_F32, sums, sums, G);
        });
        // Neighbouring lanes, then neighbouring pairs, then the two halves.
        self.asm.binary(ops::ADD_PAIRS_F32, square, square, others);
        self.asm.binary(ops::ADD_PAIRS_F32, square, square, square);
        self.asm.binary(ops::ADD_PAIRS_F32, square, square, square);
        self.asm.set_scalable(was_scalable);
        if self.update.layout.dim.is_power_of_two() {
            self.asm.binary(scalar::MULTIPLY, square, square, constant!(dim_reciprocal));
        } else {
            self.asm.binary(scalar::DIVIDE, square, square, constant!(dim));
        }
        self.take_share_of_square(kind);
    }

    /// Scales the mean square to what the row's state takes of it.
    fn take_share_of_square(&mut self, kind: RowState) {
        let square = SQUARES[0];
        match kind {
            RowState::SumOfSquares => {}
            RowState::AverageOfSquares => {
                self.asm.binary(scalar::MULTIPLY, square, square, constant!(square_taken));
            }
        }
    }

    /// Updates the row's state, and sets `COEFFICIENT` from it.
    fn coefficient(&mut self, kind: RowState) {
        let root = SPARE[0];
        self.asm.load(root, 4, ROW_STATE, 0);
        match kind {
            RowState::SumOfSquares => {
                self.asm.binary(scalar::ADD, root, root, SQUARES[0]);
                self.asm.store(root, 4, ROW_STATE, 0);
                self.asm.unary(scalar::SQRT, root, root);
            }
            RowState::AverageOfSquares => {
                self.asm.binary(scalar::MULTIPLY, root, root, constant!(square_kept));
                self.asm.binary(scalar::ADD, root, root, SQUARES[0]);
                self.asm.store(root, 4, ROW_STATE, 0);
                self.asm.unary(scalar::SQRT, root, root);
                self.asm.binary(scalar::MULTIPLY, root, root, constant!(root_correction));
            }
        }
        self.asm.binary(scalar::ADD, root, root, constant!(eps));
        self.asm.binary(scalar::DIVIDE, root, constant!(rate), root);
        self.asm.unary(ops::BROADCAST_LOWEST, COEFFICIENT, root);
    }

    fn update_values(&mut self, columns: Columns) {
        self.asm.load_values(self.update.layout.format, W, columns, SPARE[0]);
        self.load_gradient(columns);
        if let Some(kind) = self.update.rule.description().value_state {
            self.direction(kind, columns);
        }
        if self.update.decay == Some(Decay::Decoupled) {
            self.asm.binary(ops::MULTIPLY_F32, W, W, constant!(decay));
        }
        if self.update.rounding.is_some() {
            self.asm.binary(ops::FMA_F32, W, COEFFICIENT, G);
        } else {
            self.asm.binary(ops::MULTIPLY_F32, G, COEFFICIENT, G);
            self.asm.binary(ops::ADD_F32, W, W, G);
        }
        round_and_store(&mut self.asm, self.update, columns);
    }

    /// Updates the values' state, and turns the gradient in `G` into the direction.
    fn direction(&mut self, kind: ValueState, Columns { first, count }: Columns) {
        let [state, spare] = SPARE;
        self.asm.load_some(state, (count, 4), (STATES, 4 * first), spare);
        match kind {
            ValueState::SumOfSquares => {
                self.asm.binary(ops::MULTIPLY_F32, spare, G, G);
                self.asm.binary(ops::ADD_F32, state, state, spare);
                self.asm.unary(ops::SQRT_F32, spare, state);
                self.asm.binary(ops::ADD_F32, spare, spare, constant!(eps));
                self.asm.binary(ops::DIVIDE_F32, G, G, spare);
            }
            ValueState::Momentum => {
                self.asm.binary(ops::MULTIPLY_F32, state, state, constant!(momentum_kept));
                self.asm.binary(ops::MULTIPLY_F32, G, G, constant!(momentum_taken));
                self.asm.binary(ops::ADD_F32, G, state, G);
                self.asm.binary(ops::OR, state, G, G);
            }
        }
        self.asm.store_some(state, (count, 4), (STATES, 4 * first));
    }
}
