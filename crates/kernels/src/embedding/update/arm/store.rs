//! Rounds updated values and stores them, with the operations of [`Rounding`]'s own functions.

use super::{Columns, G, Generator, MULTIPLIERS, OF_ROUNDING, SEED, SPARE, W};
use crate::embedding::arm::VALUES;
use crate::embedding::rounding::{DROPPED_BY_F16, constants};
use crate::embedding::{Format, Rounding};
use crate::jit::arm::ops;

impl Generator {
    pub(super) fn load_rounding_constants(&mut self) {
        for (vector, &bits) in OF_ROUNDING.into_iter().zip(constants(self.update.layout.format)) {
            self.asm.constant(vector, bits);
        }
    }

    /// Stores `W`, and changes it and `G`.
    pub(super) fn round_and_store(&mut self, (first, count): Columns) {
        let format = self.update.layout.format;
        if let Some(rounding) = self.update.rounding {
            self.asm.binary(ops::MIN_F32, W, W, OF_ROUNDING[0]);
            self.asm.binary(ops::MAX_F32, W, W, OF_ROUNDING[1]);
            if format == Format::F16 {
                self.round_to_f16(rounding, first)
            } else {
                self.round_to_bf16(rounding, first)
            }
        }
        self.asm.store_some(W, (count, format.bytes()), (VALUES, first * format.bytes()));
    }

    fn round_to_f16(&mut self, rounding: Rounding, first: usize) {
        let ([_, _, sign_and_exponent, smallest_normal], [power, spare]) = (OF_ROUNDING, SPARE);
        if rounding == Rounding::Nearest {
            return self.asm.unary(ops::F32_TO_F16, W, W);
        }
        if rounding == Rounding::Stochastic {
            self.asm.binary(ops::AND, power, W, sign_and_exponent);
            self.asm.unary(ops::ABS_F32, spare, power);
            self.asm.binary(ops::XOR, power, power, spare);
            self.asm.binary(ops::MAX_I32, spare, spare, smallest_normal);
            self.asm.binary(ops::OR, power, power, spare);
            self.asm.binary(ops::SUBTRACT_F32, W, W, power);
            self.random_bits(DROPPED_BY_F16, first);
            self.asm.binary(ops::OR, power, power, G);
            self.asm.binary(ops::ADD_F32, W, W, power);
        }
        // The conversion has no mode of its own. Where it has rounded away from zero, adding all ones steps back.
        self.asm.unary(ops::F32_TO_F16, G, W);
        self.asm.unary(ops::F16_TO_F32, spare, G);
        self.asm.binary(ops::IS_LARGER_F32, spare, spare, W);
        self.asm.unary(ops::LOW_HALVES, spare, spare);
        self.asm.binary(ops::ADD_HALVES, W, G, spare);
    }

    fn round_to_bf16(&mut self, rounding: Rounding, first: usize) {
        let [_, _, one, almost_half] = OF_ROUNDING;
        if rounding == Rounding::Stochastic {
            self.random_bits(16, first);
        } else if rounding == Rounding::Nearest {
            self.asm.unary(ops::shift_right(16), G, W);
            self.asm.binary(ops::AND, G, G, one);
            self.asm.binary(ops::ADD_I32, G, G, almost_half);
        }
        if rounding != Rounding::Truncate {
            self.asm.binary(ops::ADD_I32, W, W, G);
        }
        self.asm.unary(ops::HIGH_HALVES, W, W);
    }

    /// Sets `G` to `count` random bits for each column.
    fn random_bits(&mut self, count: u32, first: usize) {
        self.asm.load(G, 16, MULTIPLIERS, 4 * first);
        self.asm.binary(ops::MULTIPLY_I32, G, G, SEED);
        self.asm.unary(ops::shift_right(32 - count), G, G);
    }
}
