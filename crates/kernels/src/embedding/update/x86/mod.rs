//! Generates the update for x86-64, with the operations of the portable twin in their order.

mod store;

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::{Arguments, Constants, Decay, Rule, Update};
use crate::embedding::Rounding;
use crate::embedding::x86::{ENTRY, GIVEN, ROW, VALUES};
use crate::jit::x86::{Assembler, Operand, Vector, at, emit, indexed, ops};

const GRADIENT: Register = Register::R9;
/// The current row's part of the value state.
const STATES: Register = Register::R11;
const ROW_STATE: Register = Register::RBX;
const MULTIPLIERS: Register = Register::RBP;
const SEEDS: Register = Register::R12;
/// Counts columns in a row that is too long to unroll.
const COLUMN: Register = Register::R13;
const SAVED: [Register; 4] = [ROW_STATE, MULTIPLIERS, SEEDS, COLUMN];

const W: Vector = Vector(0);
const G: Vector = Vector(1);
const SPARE: [Vector; 2] = [Vector(2), Vector(3)];
const COEFFICIENT: Vector = Vector(4);
const SEED: Vector = Vector(5);
/// The gradient's mean square, in the lowest lane.
const SQUARE: Vector = Vector(6);
const DECAY: Vector = Vector(7);
/// Adagrad's eps, or what Adam keeps and takes of the momentum.
const OF_RULE: [Vector; 2] = [Vector(8), Vector(9)];
const OF_ROUNDING: [Vector; 4] = [Vector(10), Vector(11), Vector(12), Vector(13)];

/// The first register that nothing above needs.
const FIRST_FREE: usize = 14;

const MOST_UNROLLED: usize = 16;

macro_rules! constant {
    ($field:ident) => {
        at(GIVEN, offset_of!(Arguments, constants) + offset_of!(Constants, $field))
    };
}

pub(super) fn generate(update: Update) -> Option<Vec<u8>> {
    let mut generator = Generator { asm: Assembler::new(update.isa)?, update };
    generator.kernel();
    Some(generator.asm.finish())
}

/// The columns of a row that one vector holds.
#[derive(Clone, Copy)]
struct Columns {
    /// Whether `first` counts from [`COLUMN`].
    in_loop: bool,
    first: usize,
    count: usize,
}

impl Columns {
    /// Their address in a row of values of `size` bytes.
    fn of(self, row: Register, size: usize) -> Operand {
        if self.in_loop { indexed(row, COLUMN, size, self.first * size) } else { at(row, self.first * size) }
    }
}

struct Generator {
    asm: Assembler,
    update: Update,
}

impl Generator {
    fn kernel(&mut self) {
        let Update { layout, rule, decay, rounding, .. } = self.update;
        SAVED.into_iter().for_each(|register| emit!(self.asm, Code::Push_r64, register));
        self.load_constants();

        let bags = self.asm.begin_bags();
        let if_empty = self.asm.begin_entries();
        // Without L2 decay, all rows of a bag share their gradient's mean square.
        let square_is_of_row = decay == Some(Decay::L2);
        if rule.has_row_state() && !square_is_of_row {
            self.mean_square();
        }
        if self.held_gradient(0).is_some() {
            self.across_row(|this, columns| {
                let held = this.held_gradient(columns.first).expect("all or none are held");
                this.asm.load_some(ops::LOAD, held, columns.of(GRADIENT, 4), (columns.count, 4), SPARE[0]);
            });
        }
        let entries = self.asm.repeat_from_here(if_empty);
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
            emit!(self.asm, ops::BROADCAST_32, SEED, indexed(SEEDS, ENTRY, 4, 0));
        }
        self.across_row(Self::update_values);
        self.asm.end_entries(entries);
        emit!(
            self.asm,
            Code::Add_r64_rm64,
            GRADIENT,
            at(GIVEN, offset_of!(Arguments, gradient_stride_bytes))
        );
        self.asm.end_bags(bags);
        SAVED.into_iter().rev().for_each(|register| emit!(self.asm, Code::Pop_r64, register));
    }

    fn load_constants(&mut self) {
        self.asm.expect_rows_of(self.update.layout.dim);
        for (register, field) in [
            (GRADIENT, offset_of!(Arguments, gradient)),
            (ROW_STATE, offset_of!(Arguments, row_state)),
            (MULTIPLIERS, offset_of!(Arguments, multipliers)),
            (SEEDS, offset_of!(Arguments, seeds)),
        ] {
            emit!(self.asm, Code::Mov_r64_rm64, register, at(GIVEN, field));
        }
        let first_of_rule =
            if self.update.rule == Rule::Adagrad { constant!(eps) } else { constant!(momentum_kept) };
        for (vector, value) in [
            (COEFFICIENT, constant!(rate)),
            (DECAY, constant!(decay)),
            (OF_RULE[0], first_of_rule),
            (OF_RULE[1], constant!(momentum_taken)),
        ] {
            emit!(self.asm, ops::BROADCAST_32, vector, value);
        }
        self.load_rounding_constants();
    }

    /// Finds the values and the state of the entry that is `distance` ahead.
    fn locate(&mut self, distance: usize) {
        let Update { layout, rule, .. } = self.update;
        self.asm.row_ahead(distance);
        self.asm.locate(VALUES, offset_of!(Arguments, table), layout.dim * layout.format.bytes());
        if rule.has_value_state() {
            self.asm.locate(STATES, offset_of!(Arguments, value_state), layout.dim * 4);
        }
    }

    fn prefetch(&mut self) {
        let Update { layout, rule, .. } = self.update;
        if rule.has_row_state() {
            self.asm.prefetch(layout, indexed(ROW_STATE, ROW, 4, 0));
        }
        self.asm.prefetch_row(layout, VALUES, (layout.dim, layout.format.bytes()), layout.straddles);
        if rule.has_value_state() {
            self.asm.prefetch_row(layout, STATES, (layout.dim, 4), true);
        }
    }

    /// Emits `body` for each vector of a row.
    fn across_row(&mut self, body: fn(&mut Self, Columns)) {
        const IN_A_ROUND: usize = 4;
        let (dim, lanes) = (self.update.layout.dim, self.asm.lanes());
        let round = IN_A_ROUND * lanes;
        let looped = if dim > MOST_UNROLLED * lanes { dim / round * round } else { 0 };
        if looped > 0 {
            emit!(self.asm, Code::Xor_r64_rm64, COLUMN, COLUMN);
            let top = self.asm.here();
            (0..round)
                .step_by(lanes)
                .for_each(|first| body(self, Columns { in_loop: true, first, count: lanes }));
            self.asm.advance(COLUMN, round);
            emit!(self.asm, Code::Cmp_rm64_imm32, COLUMN, looped as i32);
            self.asm.jump_back(Code::Jb_rel32_64, top);
        }
        for first in (looped..dim).step_by(lanes) {
            body(self, Columns { in_loop: false, first, count: lanes.min(dim - first) });
        }
    }

    /// The register that holds the gradient from `column` on for a whole bag, where that is the direction and fits.
    fn held_gradient(&self, column: usize) -> Option<Vector> {
        let (Update { layout, rule, decay, rounding, .. }, lanes) = (self.update, self.asm.lanes());
        let first = if rounding.is_some() { FIRST_FREE } else { OF_RULE[0].0 };
        let fits = layout.dim.div_ceil(lanes) <= MOST_UNROLLED.min(self.asm.registers() - first);
        (fits && !rule.has_value_state() && decay != Some(Decay::L2))
            .then_some(Vector(first + column / lanes))
    }

    fn load_weights(&mut self, columns: Columns) {
        let layout = self.update.layout;
        self.asm.load_values(layout, W, columns.of(VALUES, layout.format.bytes()), columns.count, SPARE[0]);
    }

    /// With L2 decay, `W` must be loaded.
    fn load_gradient(&mut self, columns: Columns) {
        self.asm.load_some(ops::LOAD, G, columns.of(GRADIENT, 4), (columns.count, 4), SPARE[0]);
        if self.update.decay == Some(Decay::L2) {
            emit!(self.asm, ops::MULTIPLY_F32, SPARE[0], DECAY, W);
            emit!(self.asm, ops::ADD_F32, G, G, SPARE[0]);
        }
    }

    /// The order of this sum is that of eight lanes, so it runs on 256 bits at either width.
    fn mean_square(&mut self) {
        let was_wide = self.asm.set_wide(false);
        emit!(self.asm, ops::XOR, SQUARE, SQUARE, SQUARE);
        self.across_row(|this, columns| {
            if this.update.decay == Some(Decay::L2) {
                this.load_weights(columns);
            }
            this.load_gradient(columns);
            emit!(this.asm, ops::MULTIPLY_F32, G, G, G);
            emit!(this.asm, ops::ADD_F32, SQUARE, SQUARE, G);
        });
        // Neighbouring lanes, then neighbouring pairs, then the two halves.
        for swap in [0b10_11_00_01, 0b01_00_11_10] {
            emit!(self.asm, Code::VEX_Vpermilps_ymm_ymmm256_imm8, G, SQUARE, swap);
            emit!(self.asm, ops::ADD_F32, SQUARE, SQUARE, G);
        }
        emit!(self.asm, Code::VEX_Vextractf128_xmmm128_ymm_imm8, G.xmm(), SQUARE, 1);
        self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, SQUARE, G.xmm().into());
        match self.update.layout.dim {
            // The same result, without a turn in the divider that each row needs twice more.
            dim if dim.is_power_of_two() => {
                self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, SQUARE, constant!(dim_reciprocal))
            }
            _ => self.scalar(Code::VEX_Vdivss_xmm_xmm_xmmm32, SQUARE, constant!(dim)),
        }
        if self.update.rule == Rule::RowwiseAdam {
            self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, SQUARE, constant!(square_taken));
        }
        self.asm.set_wide(was_wide);
    }

    /// Updates the row's state, and sets `COEFFICIENT` from it.
    fn coefficient(&mut self) {
        let (state, is_adam) = (indexed(ROW_STATE, ROW, 4, 0), self.update.rule == Rule::RowwiseAdam);
        let [root, quotient] = SPARE;
        emit!(self.asm, Code::VEX_Vmovss_xmm_m32, root.xmm(), state);
        if is_adam {
            self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, root, constant!(square_kept));
        }
        self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, root, SQUARE.xmm().into());
        emit!(self.asm, Code::VEX_Vmovss_m32_xmm, state, root.xmm());
        self.scalar(Code::VEX_Vsqrtss_xmm_xmm_xmmm32, root, root.xmm().into());
        if is_adam {
            self.scalar(Code::VEX_Vmulss_xmm_xmm_xmmm32, root, constant!(root_correction));
        }
        self.scalar(Code::VEX_Vaddss_xmm_xmm_xmmm32, root, constant!(eps));
        emit!(self.asm, Code::VEX_Vmovss_xmm_m32, quotient.xmm(), constant!(rate));
        self.scalar(Code::VEX_Vdivss_xmm_xmm_xmmm32, quotient, root.xmm().into());
        emit!(self.asm, ops::BROADCAST_LOWEST, COEFFICIENT, quotient.xmm());
    }

    fn scalar(&mut self, code: Code, target: Vector, operand: Operand) {
        emit!(self.asm, code, target.xmm(), target.xmm(), operand);
    }

    fn update_values(&mut self, columns: Columns) {
        self.load_weights(columns);
        let direction = self.held_gradient(columns.first).unwrap_or_else(|| {
            self.load_gradient(columns);
            G
        });
        if self.update.rule.has_value_state() {
            self.direction(columns);
        }
        if self.update.decay == Some(Decay::Decoupled) {
            emit!(self.asm, ops::MULTIPLY_F32, W, W, DECAY);
        }
        if self.update.rounding.is_some() {
            emit!(self.asm, ops::FMA_F32, W, COEFFICIENT, direction);
        } else {
            emit!(self.asm, ops::MULTIPLY_F32, G, COEFFICIENT, direction);
            emit!(self.asm, ops::ADD_F32, W, W, G);
        }
        self.round_and_store(columns);
    }

    /// Updates the values' state, and turns the gradient in `G` into the direction.
    fn direction(&mut self, columns: Columns) {
        let ([state, spare], address) = (SPARE, columns.of(STATES, 4));
        self.asm.load_some(ops::LOAD, state, address, (columns.count, 4), spare);
        if self.update.rule == Rule::Adagrad {
            emit!(self.asm, ops::MULTIPLY_F32, spare, G, G);
            emit!(self.asm, ops::ADD_F32, state, state, spare);
            emit!(self.asm, ops::SQRT_F32, spare, state);
            emit!(self.asm, ops::ADD_F32, spare, spare, OF_RULE[0]);
            emit!(self.asm, ops::DIVIDE_F32, G, G, spare);
        } else {
            emit!(self.asm, ops::MULTIPLY_F32, state, state, OF_RULE[0]);
            emit!(self.asm, ops::MULTIPLY_F32, G, G, OF_RULE[1]);
            emit!(self.asm, ops::ADD_F32, G, state, G);
            emit!(self.asm, ops::LOAD, state, G);
        }
        self.asm.store_some(address, state, (columns.count, 4));
    }
}
