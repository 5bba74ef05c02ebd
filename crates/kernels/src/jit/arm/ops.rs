//! The vector instructions that generators use, in their encodings for NEON and SVE, with the register fields at zero.
//! Lanes have 32 bits unless the name says otherwise. The predicate field is zero too, and that predicate is all true.

use Scalable::{InPlace, Merging, Plain};

/// An instruction on whole vectors, or on their lowest lanes.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub(super) neon: Option<u32>,
    pub(super) sve: Option<Scalable>,
}

/// An instruction of SVE, by how it takes its registers.
#[derive(Clone, Copy)]
pub(super) enum Scalable {
    /// As NEON's do.
    Plain(u32),
    /// The result takes the place of the first operand.
    InPlace(u32),
    /// It has one operand, but also waits for the old value of its destination.
    Merging(u32),
}

/// An instruction of NEON whose last operand is one lane of a vector.
#[derive(Clone, Copy)]
pub(crate) struct ByLane {
    pub(super) code: u32,
    /// The number of lanes in that vector.
    pub(super) lanes: usize,
}

const fn both(neon: u32, sve: Scalable) -> Op {
    Op { neon: Some(neon), sve: Some(sve) }
}

pub(super) const fn neon(code: u32) -> Op {
    Op { neon: Some(code), sve: None }
}

const fn sve(form: Scalable) -> Op {
    Op { neon: None, sve: Some(form) }
}

// NEON keeps 16-bit values side by side in the lower half of a register. SVE leaves each in its lane of 32 bits.

pub(crate) const ADD_F32: Op = both(0x4e20_d400, Plain(0x6580_0000));
pub(crate) const ADD_HALVES: Op = both(0x0e60_8400, Plain(0x04a0_0000));
pub(crate) const ADD_I32: Op = both(0x4ea0_8400, Plain(0x04a0_0000));
pub(crate) const ADD_PAIRS_F32: Op = neon(0x6e20_d400);
pub(crate) const AND: Op = both(0x4e20_1c00, Plain(0x0420_3000));
pub(crate) const DIVIDE_F32: Op = both(0x6e20_fc00, InPlace(0x658d_8000));
/// On every 16 bits.
pub(crate) const FMA_F16: Op = sve(Plain(0x6560_0000));
pub(crate) const FMA_F32: Op = both(0x4e20_cc00, Plain(0x65a0_0000));
pub(crate) const FMA_F64: Op = sve(Plain(0x65e0_0000));
/// In every 128 bits, adds to a 2×2 matrix the products of the first operand's two runs of four with the second's.
pub(crate) const MATRIX_BF16: Op = both(0x6e40_ec00, Plain(0x6460_e400));
pub(crate) const MAX_F32: Op = both(0x4e20_f400, InPlace(0x6586_8000));
pub(crate) const MAX_I32: Op = both(0x4ea0_6400, InPlace(0x0488_0000));
pub(crate) const MAX_U32: Op = both(0x6ea0_6400, InPlace(0x0489_0000));
pub(crate) const MIN_F32: Op = both(0x4ea0_f400, InPlace(0x6587_8000));
pub(crate) const MULTIPLY_F32: Op = both(0x6e20_dc00, Plain(0x6580_0800));
pub(crate) const OR: Op = both(0x4ea0_1c00, Plain(0x0460_3000));
pub(crate) const SUBTRACT_F32: Op = both(0x4ea0_d400, Plain(0x6580_0400));
pub(crate) const SUBTRACT_F64: Op = both(0x4ee0_d400, Plain(0x65c0_0400));
/// The even, or the odd, lanes of 64 bits: those of the first operand, and then those of the second.
pub(crate) const UNZIP_64: [Op; 2] = [sve(Plain(0x05e0_6800)), sve(Plain(0x05e0_6c00))];
/// Adds the products of four `i16` to every 64 bits.
pub(crate) const WIDE_DOT_I16: Op = sve(Plain(0x44c0_0000));
/// The first, or the second, 32 or 64 bits of both operands side by side.
pub(crate) const ZIP_32: [Op; 2] = [neon(0x0e80_3800), neon(0x0e80_7800)];
pub(crate) const ZIP_64: [Op; 2] = [neon(0x4ec0_3800), neon(0x4ec0_7800)];

// With one operand.
pub(crate) const BF16_TO_F32: Op = both(0x2e61_3800, Plain(0x0470_9c00));
pub(crate) const BROADCAST_LOWEST: Op = both(0x4e04_0400, Plain(0x0524_2000));
pub(crate) const F16_TO_F32: Op = both(0x0e21_7800, Merging(0x6589_a000));
pub(crate) const F32_TO_F16: Op = both(0x0e21_6800, Merging(0x6588_a000));
pub(crate) const HIGH_HALVES: Op = both(0x0f10_8400, Plain(0x0470_9400));
pub(crate) const I32_TO_F32: Op = neon(0x4e21_d800);
/// Each result stays in the lower half of its lane of 64 bits.
pub(crate) const I64_TO_F32: Op = sve(Merging(0x65d4_a000));
pub(crate) const SHIFT_RIGHT_BY_16: Op = both(0x6f30_0400, Plain(0x0470_9400));
/// Gives each 16 bits of the lower, or the upper, half of a register a lane of their own.
pub(crate) const SPREAD_HALVES: [Op; 2] = [sve(Plain(0x05b2_3800)), sve(Plain(0x05b3_3800))];
pub(crate) const SQRT_F32: Op = both(0x6ea1_f800, Merging(0x658d_a000));

/// On the lowest `f32` alone. The rest of the destination becomes zero.
pub(crate) mod scalar {
    use super::{Op, Plain, both};

    const fn scalar(code: u32) -> Op {
        both(code, Plain(code))
    }

    pub(crate) const ADD: Op = scalar(0x1e20_2800);
    pub(crate) const DIVIDE: Op = scalar(0x1e20_1800);
    pub(crate) const MAX: Op = scalar(0x1e20_4800);
    pub(crate) const MULTIPLY: Op = scalar(0x1e20_0800);
    pub(crate) const SQRT: Op = scalar(0x1e21_c000);
}

pub(crate) const FMA_F32_BY_LANE: ByLane = ByLane { code: 0x4f80_1000, lanes: 4 };
pub(crate) const FMA_F64_BY_LANE: ByLane = ByLane { code: 0x4fc0_1000, lanes: 2 };
pub(crate) const MULTIPLY_F32_BY_LANE: ByLane = ByLane { code: 0x4f80_9000, lanes: 4 };
/// Widens the low, or the high, four of eight values as it multiplies and adds.
pub(crate) const LONG_F16_BY_LANE: [ByLane; 2] =
    [ByLane { code: 0x4f80_0000, lanes: 8 }, ByLane { code: 0x6f80_8000, lanes: 8 }];
pub(crate) const LONG_I16_BY_LANE: [ByLane; 2] =
    [ByLane { code: 0x0f40_2000, lanes: 8 }, ByLane { code: 0x4f40_2000, lanes: 8 }];
