//! The NEON instructions that generators use, with their register fields at zero. Vectors have four 32-bit lanes
//! unless the name says otherwise.

/// An instruction on whole vectors, or on their lowest lanes.
#[derive(Clone, Copy)]
pub(crate) struct Op(pub(super) u32);

/// An instruction whose last operand is one lane of a vector.
#[derive(Clone, Copy)]
pub(crate) struct ByLane {
    pub(super) code: u32,
    /// The number of lanes in that vector.
    pub(super) lanes: usize,
}

pub(crate) const ADD_F32: Op = Op(0x4e20_d400);
pub(crate) const ADD_HALVES: Op = Op(0x0e60_8400);
pub(crate) const ADD_I32: Op = Op(0x4ea0_8400);
pub(crate) const ADD_PAIRS_F32: Op = Op(0x6e20_d400);
pub(crate) const AND: Op = Op(0x4e20_1c00);
pub(crate) const DIVIDE_F32: Op = Op(0x6e20_fc00);
pub(crate) const FMA_F32: Op = Op(0x4e20_cc00);
/// All ones where the first operand is larger in size.
pub(crate) const IS_LARGER_F32: Op = Op(0x6ea0_ec00);
/// Adds to a 2×2 matrix the products of the first operand's two runs of four with the second's.
pub(crate) const MATRIX_BF16: Op = Op(0x6e40_ec00);
pub(crate) const MAX_F32: Op = Op(0x4e20_f400);
pub(crate) const MAX_I32: Op = Op(0x4ea0_6400);
pub(crate) const MAX_U32: Op = Op(0x6ea0_6400);
pub(crate) const MIN_F32: Op = Op(0x4ea0_f400);
pub(crate) const MULTIPLY_F32: Op = Op(0x6e20_dc00);
pub(crate) const OR: Op = Op(0x4ea0_1c00);
pub(crate) const SUBTRACT_F32: Op = Op(0x4ea0_d400);
pub(crate) const SUBTRACT_F64: Op = Op(0x4ee0_d400);
pub(crate) const XOR: Op = Op(0x6e20_1c00);
/// The first, or the second, 32 or 64 bits of both operands side by side.
pub(crate) const ZIP_32: [Op; 2] = [Op(0x0e80_3800), Op(0x0e80_7800)];
pub(crate) const ZIP_64: [Op; 2] = [Op(0x4ec0_3800), Op(0x4ec0_7800)];

// With one operand.
pub(crate) const BF16_TO_F32: Op = Op(0x2e61_3800);
pub(crate) const BROADCAST_LOWEST: Op = Op(0x4e04_0400);
pub(crate) const F16_TO_F32: Op = Op(0x0e21_7800);
pub(crate) const F32_TO_F16: Op = Op(0x0e21_6800);
pub(crate) const HIGH_HALVES: Op = Op(0x0f10_8400);
pub(crate) const I32_TO_F32: Op = Op(0x4e21_d800);
pub(crate) const LOW_HALVES: Op = Op(0x0e61_2800);
pub(crate) const SQRT_F32: Op = Op(0x6ea1_f800);

pub(crate) const fn shift_right(bits: u32) -> Op {
    Op(0x6f00_0400 | (64 - bits) << 16)
}

/// On the lowest `f32` alone.
pub(crate) mod scalar {
    use super::Op;

    pub(crate) const ADD: Op = Op(0x1e20_2800);
    pub(crate) const DIVIDE: Op = Op(0x1e20_1800);
    pub(crate) const MAX: Op = Op(0x1e20_4800);
    pub(crate) const MULTIPLY: Op = Op(0x1e20_0800);
    pub(crate) const SQRT: Op = Op(0x1e21_c000);
}

pub(crate) const FMA_F32_BY_LANE: ByLane = ByLane { code: 0x4f80_1000, lanes: 4 };
pub(crate) const FMA_F64_BY_LANE: ByLane = ByLane { code: 0x4fc0_1000, lanes: 2 };
pub(crate) const MULTIPLY_F32_BY_LANE: ByLane = ByLane { code: 0x4f80_9000, lanes: 4 };
/// Widens the low, or the high, four of eight values as it multiplies and adds.
pub(crate) const LONG_F16_BY_LANE: [ByLane; 2] =
    [ByLane { code: 0x4f80_0000, lanes: 8 }, ByLane { code: 0x6f80_8000, lanes: 8 }];
pub(crate) const LONG_I16_BY_LANE: [ByLane; 2] =
    [ByLane { code: 0x0f40_2000, lanes: 8 }, ByLane { code: 0x4f40_2000, lanes: 8 }];
