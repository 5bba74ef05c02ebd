//! Rounds updated values and stores them, with the operations of [`Rounding`]'s own functions.

use super::{Columns, G, Generator, MULTIPLIERS, OF_ROUNDING, SEED, SPARE, W};
use crate::embedding::rounding::{DROPPED_BY_F16, constants};
use crate::embedding::x86::VALUES;
use crate::embedding::{Format, Rounding};
use crate::jit::x86::{emit, ops};

/// The rounding modes of `vcvtps2ph`.
const TO_NEAREST: i32 = 0;
const TO_ZERO: i32 = 3;

impl Generator {
    pub(super) fn load_rounding_constants(&mut self) {
        let constants = constants(self.update.layout.format);
        OF_ROUNDING.into_iter().zip(constants).for_each(|(vector, &bits)| self.asm.constant(vector, bits));
    }

    /// Stores `W`, and changes it and `G`.
    pub(super) fn round_and_store(&mut self, columns: Columns) {
        let format = self.update.layout.format;
        match (format, self.update.rounding) {
            (Format::F16, Some(rounding)) => self.round_to_f16(rounding, columns),
            (Format::Bf16, Some(rounding)) => self.round_to_bf16(rounding, columns),
            _ => {}
        }
        self.asm.store_some(columns.of(VALUES, format.bytes()), W, (columns.count, format.bytes()));
    }

    fn round_to_f16(&mut self, rounding: Rounding, columns: Columns) {
        if rounding == Rounding::Nearest || self.update.may_overflow {
            self.saturate();
        }
        if rounding == Rounding::Stochastic {
            let ([_, _, sign_and_exponent, smallest_normal], [power, spare]) = (OF_ROUNDING, SPARE);
            emit!(self.asm, ops::AND, power, W, sign_and_exponent);
            self.asm.raise_size_to(power, smallest_normal, spare);
            emit!(self.asm, ops::SUBTRACT_F32, W, W, power);
            self.random_bits(DROPPED_BY_F16, columns);
            emit!(self.asm, ops::OR, power, power, G);
            emit!(self.asm, ops::ADD_F32, W, W, power);
        }
        emit!(
            self.asm,
            ops::F32_TO_F16,
            W.half(),
            W,
            if rounding == Rounding::Nearest { TO_NEAREST } else { TO_ZERO }
        );
    }

    fn round_to_bf16(&mut self, rounding: Rounding, columns: Columns) {
        self.saturate();
        if rounding == Rounding::Stochastic {
            self.random_bits(16, columns);
        } else if rounding == Rounding::Nearest {
            let [_, _, one, almost_half] = OF_ROUNDING;
            emit!(self.asm, ops::SHIFT_RIGHT_32, G, W, 16);
            emit!(self.asm, ops::AND, G, G, one);
            emit!(self.asm, ops::ADD_I32, G, G, almost_half);
        }
        if rounding != Rounding::Truncate {
            emit!(self.asm, ops::ADD_I32, W, W, G);
        }
        emit!(self.asm, ops::SHIFT_RIGHT_32, W, W, 16);
        self.asm.narrow_to_half(W, G);
    }

    /// With the bound as first operand, a NaN stays a NaN.
    fn saturate(&mut self) {
        emit!(self.asm, ops::MIN_F32, W, OF_ROUNDING[0], W);
        emit!(self.asm, ops::MAX_F32, W, OF_ROUNDING[1], W);
    }

    /// Sets `G` to `count` random bits for each column.
    fn random_bits(&mut self, count: u32, columns: Columns) {
        emit!(self.asm, ops::MULTIPLY_I32, G, SEED, columns.of(MULTIPLIERS, 4));
        emit!(self.asm, ops::SHIFT_RIGHT_32, G, G, 32 - count as i32);
    }
}
