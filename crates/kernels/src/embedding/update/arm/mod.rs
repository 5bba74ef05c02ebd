//! Generates the update for NEON, with the operations of the portable twin in their order.

mod store;

use std::mem::offset_of;

use super::{Arguments, Constants, Decay, Rule, Update};
use crate::embedding::Rounding;
use crate::embedding::arm::{GIVEN, LANES, OpenLoop, ROW, VALUES};
use crate::jit::arm::ops::{self, scalar};
use crate::jit::arm::{Assembler, Condition, SCRATCH, V, X};

const GRADIENT: X = X(11);
/// The current row's part of the value state, and its row state.
const STATES: X = X(12);
const ROW_STATE: X = X(13);
const MULTIPLIERS: X = X(14);
/// Counts down the rounds over a row that is too long to unroll.
const ROUNDS: X = X(15);

const W: V = V(0);
const G: V = V(1);
const SPARE: [V; 2] = [V(2), V(3)];
const COEFFICIENT: V = V(4);
const SEED: V = V(5);
/// The eight lanes of the gradient's squares. The first then has their mean.
const SQUARES: [V; 2] = [V(6), V(7)];
const OF_ROUNDING: [V; 4] = [V(8), V(9), V(10), V(11)];
/// From here on, each of the [`Constants`] fills a register.
const FIRST_CONSTANT: usize = 12;

const MOST_UNROLLED: usize = 128;
/// Columns in a round. Being a multiple of eight, it keeps each square in its lane.
const ROUND: usize = 32;

macro_rules! constant {
    ($field:ident) => {
        V(FIRST_CONSTANT + offset_of!(Constants, $field) / size_of::<f32>())
    };
}

pub(super) fn generate(update: Update) -> Option<Vec<u8>> {
    let mut generator = Generator { asm: Assembler::new(update.isa)?, update };
    generator.kernel();
    Some(generator.asm.finish())
}

/// The first column that a vector holds, counted from the pointers, and how many it holds.
type Columns = (usize, usize);

struct Generator {
    asm: Assembler,
    update: Update,
}

impl Generator {
    fn kernel(&mut self) {
        let Update { layout, rule, decay, rounding, .. } = self.update;
        self.load_constants();
        let bags = self.asm.begin_bags(layout, offset_of!(Arguments, table));
        let if_empty = self.asm.begin_entries();
        // Without L2 decay, all rows of a bag share their gradient's mean square.
        let square_is_of_row = decay == Some(Decay::L2);
        if rule.has_row_state() && !square_is_of_row {
            self.mean_square();
        }
        let entries = OpenLoop(if_empty, self.asm.here());
        if layout.distance > 0 {
            self.locate(layout.distance);
            self.prefetch();
        }
        self.locate(0);
        if rule.has_row_state() {
            if square_is_of_row {
                self.mean_square();
            }
            self.coefficient();
        }
        if rounding == Some(Rounding::Stochastic) {
            self.asm.broadcast_of_entry(SEED, offset_of!(Arguments, seeds));
        }
        self.across_row(Self::update_values);
        self.asm.end_entries(entries);
        self.asm.end_bags(bags, GRADIENT, offset_of!(Arguments, gradient_stride_bytes));
    }

    fn load_constants(&mut self) {
        self.asm.argument(GRADIENT, offset_of!(Arguments, gradient));
        self.asm.argument(MULTIPLIERS, offset_of!(Arguments, multipliers));
        for (register, offset) in
            (FIRST_CONSTANT..).zip((0..size_of::<Constants>()).step_by(size_of::<f32>()))
        {
            self.asm.offset(SCRATCH, GIVEN, offset_of!(Arguments, constants) + offset);
            self.asm.broadcast(V(register), SCRATCH);
        }
        self.asm.unary(ops::BROADCAST_LOWEST, COEFFICIENT, constant!(rate));
        self.load_rounding_constants();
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
        for (is_kept, state, len) in
            [(rule.has_row_state(), ROW_STATE, 1), (rule.has_value_state(), STATES, layout.dim)]
        {
            if is_kept {
                self.asm.prefetch_row(layout, state, 4 * len, len > 1);
            }
        }
    }

    /// Emits `body` for each vector of a row. In a long one the pointers move along, and return afterwards.
    fn across_row(&mut self, body: fn(&mut Self, Columns)) {
        let (dim, size) = (self.update.layout.dim, self.update.layout.format.bytes());
        let pointers = [(VALUES, size), (GRADIENT, 4), (STATES, 4), (MULTIPLIERS, 4)];
        let vectors = |this: &mut Self, len: usize| {
            (0..len).step_by(LANES).for_each(|first| body(this, (first, LANES.min(len - first))))
        };
        if dim <= MOST_UNROLLED {
            return vectors(self, dim);
        }
        self.asm.set(ROUNDS, dim / ROUND);
        let top = self.asm.here();
        vectors(self, ROUND);
        pointers.into_iter().for_each(|(pointer, size)| self.asm.advance(pointer, ROUND * size));
        self.asm.retreat(ROUNDS, 1);
        self.asm.compare_with(ROUNDS, 0);
        self.asm.jump_back(Condition::Above, top);
        vectors(self, dim % ROUND);
        pointers
            .into_iter()
            .for_each(|(pointer, size)| self.asm.retreat(pointer, dim / ROUND * ROUND * size));
    }

    /// With L2 decay, `W` must be loaded.
    fn load_gradient(&mut self, (first, count): Columns) {
        self.asm.load_some(G, (count, 4), (GRADIENT, 4 * first), SPARE[0]);
        if self.update.decay == Some(Decay::L2) {
            self.asm.binary(ops::MULTIPLY_F32, SPARE[0], constant!(decay), W);
            self.asm.binary(ops::ADD_F32, G, G, SPARE[0]);
        }
    }

    fn mean_square(&mut self) {
        let [square, others] = SQUARES;
        SQUARES.into_iter().for_each(|sums| self.asm.zero(sums));
        self.across_row(|this, columns| {
            if this.update.decay == Some(Decay::L2) {
                this.asm.load_values(this.update.layout.format, W, columns, SPARE[0]);
            }
            this.load_gradient(columns);
            let sums = SQUARES[columns.0 / LANES % 2];
            this.asm.binary(ops::MULTIPLY_F32, G, G, G);
            this.asm.binary(ops::ADD_F32, sums, sums, G);
        });
        [others, square, square]
            .into_iter()
            .for_each(|second| self.asm.binary(ops::ADD_PAIRS_F32, square, square, second));
        match self.update.layout.dim.is_power_of_two() {
            true => self.asm.binary(scalar::MULTIPLY, square, square, constant!(dim_reciprocal)),
            false => self.asm.binary(scalar::DIVIDE, square, square, constant!(dim)),
        }
        if self.update.rule == Rule::RowwiseAdam {
            self.asm.binary(scalar::MULTIPLY, square, square, constant!(square_taken));
        }
    }

    /// Updates the row's state, and sets `COEFFICIENT` from it.
    fn coefficient(&mut self) {
        let (root, is_adam) = (SPARE[0], self.update.rule == Rule::RowwiseAdam);
        self.asm.load(root, 4, ROW_STATE, 0);
        if is_adam {
            self.asm.binary(scalar::MULTIPLY, root, root, constant!(square_kept));
        }
        self.asm.binary(scalar::ADD, root, root, SQUARES[0]);
        self.asm.store(root, 4, ROW_STATE, 0);
        self.asm.unary(scalar::SQRT, root, root);
        if is_adam {
            self.asm.binary(scalar::MULTIPLY, root, root, constant!(root_correction));
        }
        self.asm.binary(scalar::ADD, root, root, constant!(eps));
        self.asm.binary(scalar::DIVIDE, root, constant!(rate), root);
        self.asm.unary(ops::BROADCAST_LOWEST, COEFFICIENT, root);
    }

    fn update_values(&mut self, columns: Columns) {
        self.asm.load_values(self.update.layout.format, W, columns, SPARE[0]);
        self.load_gradient(columns);
        if self.update.rule.has_value_state() {
            self.direction(columns);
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
        self.round_and_store(columns);
    }

    /// Updates the values' state, and turns the gradient in `G` into the direction.
    fn direction(&mut self, (first, count): Columns) {
        let [state, spare] = SPARE;
        self.asm.load_some(state, (count, 4), (STATES, 4 * first), spare);
        if self.update.rule == Rule::Adagrad {
            self.asm.binary(ops::MULTIPLY_F32, spare, G, G);
            self.asm.binary(ops::ADD_F32, state, state, spare);
            self.asm.unary(ops::SQRT_F32, spare, state);
            self.asm.binary(ops::ADD_F32, spare, spare, constant!(eps));
            self.asm.binary(ops::DIVIDE_F32, G, G, spare);
        } else {
            self.asm.binary(ops::MULTIPLY_F32, state, state, constant!(momentum_kept));
            self.asm.binary(ops::MULTIPLY_F32, G, G, constant!(momentum_taken));
            self.asm.binary(ops::ADD_F32, G, state, G);
            self.asm.binary(ops::OR, state, G, G);
        }
        self.asm.store_some(state, (count, 4), (STATES, 4 * first));
    }
}
