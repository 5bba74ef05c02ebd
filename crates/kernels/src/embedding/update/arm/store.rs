//! Rounds updated values and stores them, with the operations of [`Rounding`]'s own functions.

use super::registers::{BOUNDS, G, NOISE, OF_ROUNDING, SPARE, W};
use crate::embedding::arm::{Columns, VALUES};
use crate::embedding::rounding::{constants, largest};
use crate::embedding::update::descriptor::Update;
use crate::embedding::{Format, Rounding};
use crate::jit::arm::{Assembler, ops};

pub(super) fn load_rounding_constants(asm: &mut Assembler, format: Format) {
    asm.constant(BOUNDS[0], largest(format).to_bits());
    asm.constant(BOUNDS[1], (-largest(format)).to_bits());
    for (vector, &bits) in OF_ROUNDING.into_iter().zip(constants(format)) {
        asm.constant(vector, bits);
    }
}

/// Stores `W`, and changes `W` and `G`.
pub(super) fn round_and_store(asm: &mut Assembler, update: Update, columns: Columns) {
    let Columns { first, count } = columns;
    let format = update.layout.format;
    if let Some(rounding) = update.rounding {
        asm.binary(ops::MIN_F32, W, W, BOUNDS[0]);
        asm.binary(ops::MAX_F32, W, W, BOUNDS[1]);
        if format == Format::F16 {
            round_to_f16(asm, rounding, columns);
        } else {
            round_to_bf16(asm, rounding, columns);
        }
    }
    asm.store_some(W, (count, format.bytes()), (VALUES, first * format.bytes()));
}

fn round_to_f16(asm: &mut Assembler, rounding: Rounding, columns: Columns) {
    let [sign_and_exponent, smallest_normal, negative_smallest_normal] = OF_ROUNDING;
    let [power, spare] = SPARE;
    if rounding == Rounding::Nearest {
        return asm.unary(ops::F32_TO_F16, W, W);
    }
    if rounding == Rounding::Stochastic {
        asm.binary(ops::AND, power, W, sign_and_exponent);
        // The unsigned maximum raises the size of positive powers only, and the signed one that of negative ones.
        asm.binary(ops::MAX_U32, power, power, smallest_normal);
        asm.binary(ops::MAX_I32, power, power, negative_smallest_normal);
        load_noise(asm, columns);
        asm.binary(ops::FMA_F32, W, power, G);
    }
    // The conversion has no mode of its own. Where it has rounded away from zero, adding all ones steps back.
    asm.unary(ops::F32_TO_F16, G, W);
    asm.unary(ops::F16_TO_F32, spare, G);
    asm.halves_where_larger(spare, spare, W);
    asm.binary(ops::ADD_HALVES, W, G, spare);
}

fn round_to_bf16(asm: &mut Assembler, rounding: Rounding, columns: Columns) {
    let [one, almost_half, _] = OF_ROUNDING;
    if rounding == Rounding::Stochastic {
        load_noise(asm, columns);
    } else if rounding == Rounding::Nearest {
        asm.unary(ops::SHIFT_RIGHT_BY_16, G, W);
        asm.binary(ops::AND, G, G, one);
        asm.binary(ops::ADD_I32, G, G, almost_half);
    }
    if rounding != Rounding::Truncate {
        asm.binary(ops::ADD_I32, W, W, G);
    }
    asm.unary(ops::HIGH_HALVES, W, W);
}

/// Sets `G` to the noise of `columns`. The noise is padded for NEON's whole vectors, but not for SVE's longest.
fn load_noise(asm: &mut Assembler, Columns { first, count }: Columns) {
    let count = if asm.is_scalable() { count } else { asm.lanes() };
    asm.load_some(G, (count, 4), (NOISE, 4 * first), SPARE[1]);
}
