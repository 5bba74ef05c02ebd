//! Rounds updated values and stores them, with the operations of [`Rounding`]'s own functions.

use super::registers::{BOUNDS, Columns, G, NOISE, OF_ROUNDING, SPARE, W};
use crate::embedding::rounding::{constants, largest};
use crate::embedding::update::descriptor::Update;
use crate::embedding::x86::VALUES;
use crate::embedding::{Format, Rounding};
use crate::jit::x86::{Assembler, emit, ops};

/// The rounding modes of `vcvtps2ph`.
const TO_NEAREST: i32 = 0;
const TO_ZERO: i32 = 3;

pub(super) fn load_rounding_constants(asm: &mut Assembler, format: Format) {
    asm.constant(BOUNDS[0], largest(format).to_bits());
    asm.constant(BOUNDS[1], (-largest(format)).to_bits());
    for (vector, &bits) in OF_ROUNDING.into_iter().zip(constants(format)) {
        asm.constant(vector, bits);
    }
}

/// Whether values are clamped before they are rounded. Converting a finite value to fp16 towards zero needs none.
pub(super) fn saturates(update: Update) -> bool {
    match update.layout.format {
        Format::F32 => false,
        Format::F16 => update.may_overflow || update.rounding == Some(Rounding::Nearest),
        Format::Bf16 => true,
    }
}

/// Stores `W`, and changes `W` and `G`.
pub(super) fn round_and_store(asm: &mut Assembler, update: Update, columns: Columns) {
    if saturates(update) {
        // With the bound as first operand, a NaN stays a NaN.
        emit!(asm, ops::MIN_F32, W, BOUNDS[0], W);
        emit!(asm, ops::MAX_F32, W, BOUNDS[1], W);
    }
    match (update.layout.format, update.rounding) {
        (Format::F16, Some(rounding)) => store_f16(asm, rounding, columns),
        (Format::Bf16, Some(rounding)) => store_bf16(asm, rounding, columns),
        _ => asm.store_some(columns.of(VALUES, 4), W, (columns.count, 4)),
    }
}

fn store_f16(asm: &mut Assembler, rounding: Rounding, columns: Columns) {
    if rounding == Rounding::Stochastic {
        let [sign_and_exponent, smallest_normal @ ..] = OF_ROUNDING;
        let power = SPARE[0];
        emit!(asm, ops::AND, power, W, sign_and_exponent);
        asm.raise_size_to(power, smallest_normal);
        emit!(asm, ops::FMA_F32, W, power, columns.of(NOISE, 4));
    }
    let mode = if rounding == Rounding::Nearest { TO_NEAREST } else { TO_ZERO };
    // On Zen3, converting straight into memory is slower than these two instructions.
    emit!(asm, ops::F32_TO_F16, W.half(), W, mode);
    asm.store_some(columns.of(VALUES, 2), W, (columns.count, 2));
}

fn store_bf16(asm: &mut Assembler, rounding: Rounding, columns: Columns) {
    match rounding {
        Rounding::Stochastic => emit!(asm, ops::ADD_I32, W, W, columns.of(NOISE, 4)),
        Rounding::Nearest => {
            let [one, almost_half, _] = OF_ROUNDING;
            emit!(asm, ops::SHIFT_RIGHT_32, G, W, 16);
            emit!(asm, ops::AND, G, G, one);
            emit!(asm, ops::ADD_I32, G, G, almost_half);
            emit!(asm, ops::ADD_I32, W, W, G);
        }
        Rounding::Truncate => {}
    }
    emit!(asm, ops::SHIFT_RIGHT_32, W, W, 16);
    asm.narrow_to_half(W, G);
    asm.store_some(columns.of(VALUES, 2), W, (columns.count, 2));
}
