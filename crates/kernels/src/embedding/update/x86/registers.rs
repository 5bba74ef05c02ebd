//! The registers of the update kernel, and the addresses of a row's columns.

use iced_x86::Register;

use super::store::saturates;
use crate::embedding::update::descriptor::Update;
use crate::jit::x86::{Operand, Vector, at, indexed};

/// Points at the current run.
pub(super) const RUN: Register = Register::R8;
/// The run's row of the gradient.
pub(super) const GRADIENT: Register = Register::R9;
/// The current row's part of the value state.
pub(super) const STATES: Register = Register::R11;
pub(super) const ROW_STATE: Register = Register::RBX;
/// The noise from the current entry's seed on.
pub(super) const NOISE: Register = Register::RBP;
pub(super) const SEEDS: Register = Register::R12;
/// Counts columns in a row that is too long to unroll.
pub(super) const COLUMN: Register = Register::R13;
pub(super) const SAVED: [Register; 4] = [ROW_STATE, NOISE, SEEDS, COLUMN];

/// The weights and the gradient of the current columns.
pub(super) const W: Vector = Vector(0);
pub(super) const G: Vector = Vector(1);
pub(super) const SPARE: [Vector; 2] = [Vector(2), Vector(3)];
pub(super) const COEFFICIENT: Vector = Vector(4);
/// The latest coefficient that was computed, in the lowest lane.
pub(super) const NEXT_COEFFICIENT: Vector = Vector(5);
/// What the row's state takes of the gradient's mean square, in the lowest lane.
pub(super) const SQUARE: Vector = Vector(6);

// The constants follow in the order of how often they are needed, so that the unused ones come last.
pub(super) const OF_ROUNDING: [Vector; 3] = [Vector(7), Vector(8), Vector(9)];
/// The format's largest finite value, and its negative.
pub(super) const BOUNDS: [Vector; 2] = [Vector(10), Vector(11)];
pub(super) const DECAY: Vector = Vector(12);
/// The value state's constants: eps for a sum of squares, or β₁ and 1 − β₁ for a momentum.
pub(super) const OF_VALUE_STATE: [Vector; 2] = [Vector(13), Vector(14)];

/// The first vector register that `update` needs for none of the above.
pub(super) fn first_free(update: Update) -> usize {
    let Vector(last_used) = if update.rule.has_value_state() {
        OF_VALUE_STATE[1]
    } else if update.decay.is_some() {
        DECAY
    } else if saturates(update) {
        BOUNDS[1]
    } else if update.is_stochastic() {
        OF_ROUNDING[2]
    } else {
        SQUARE
    };
    last_used + 1
}

/// The address of a field of the step's `Constants`.
macro_rules! constant {
    ($field:ident) => {
        $crate::jit::x86::at(
            $crate::embedding::x86::GIVEN,
            std::mem::offset_of!($crate::embedding::update::descriptor::Arguments, constants.$field),
        )
    };
}
pub(super) use constant;

/// The columns of a row that one vector holds.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    /// Whether `first` counts from [`COLUMN`].
    pub(super) in_loop: bool,
    pub(super) first: usize,
    pub(super) count: usize,
}

impl Columns {
    /// The address of these columns in a row of values of `size` bytes.
    pub(super) fn of(self, row: Register, size: usize) -> Operand {
        if self.in_loop { indexed(row, COLUMN, size, self.first * size) } else { at(row, self.first * size) }
    }
}
