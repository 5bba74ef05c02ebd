//! How an updated value returns to 16 bits, and where the random bits for that come from.
//!
//! Generated code does the same operations as the functions here.

use super::Format;
use crate::Cpu;
use crate::precision::{from_f16, to_bf16, to_f16};

const LARGEST_F16: f32 = 65_504.0;
const LARGEST_BF16: f32 = f32::from_bits(0x7f7f_0000);
const SIGN_AND_EXPONENT: u32 = 0xff80_0000;
/// 2⁻¹⁴, below which the spacing of fp16 no longer shrinks.
const SMALLEST_NORMAL_F16: u32 = 113 << 23;
/// The bits of an `f32` that fp16 lacks.
pub(super) const DROPPED_BY_F16: u32 = 13;

/// What generated code keeps in registers: the bounds, and then two numbers for the rounding itself.
pub(super) fn constants(format: Format) -> &'static [u32] {
    match format {
        Format::F32 => &[],
        Format::F16 => {
            const { &[LARGEST_F16.to_bits(), (-LARGEST_F16).to_bits(), SIGN_AND_EXPONENT, SMALLEST_NORMAL_F16] }
        }
        Format::Bf16 => const { &[LARGEST_BF16.to_bits(), (-LARGEST_BF16).to_bits(), 1, 0x7fff] },
    }
}

/// How a 16-bit table stores a value that it cannot hold exactly. All three stop at the largest finite value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rounding {
    /// Up or down at random, so that the expected result is the value itself.
    #[default]
    Stochastic,
    /// To the nearest, ties to even. Updates below half a unit in the last place are lost.
    Nearest,
    /// Towards zero, as FBGEMM does. Small updates then shrink the weights.
    Truncate,
}

impl Rounding {
    #[inline(always)]
    pub(super) fn to_f16(self, value: f32, random: u32) -> u16 {
        if value.is_nan() {
            return 0x7e00;
        }
        let mut value = value.clamp(-LARGEST_F16, LARGEST_F16);
        if self == Self::Stochastic {
            // Bit 13 of `power` is worth the spacing of the result, for subnormals too. So this moves the value
            // away from zero by a random fraction of that spacing.
            let power = f32::from_bits(value.to_bits() & SIGN_AND_EXPONENT);
            let power = power.abs().max(f32::from_bits(SMALLEST_NORMAL_F16)).copysign(value);
            value = (value - power) + f32::from_bits(power.to_bits() | random >> (32 - DROPPED_BY_F16));
        }
        let nearest = to_f16(value.clamp(-LARGEST_F16, LARGEST_F16));
        nearest - u16::from(self != Self::Nearest && from_f16(nearest).abs() > value.abs())
    }

    #[inline(always)]
    pub(super) fn to_bf16(self, value: f32, random: u32) -> u16 {
        let value = value.clamp(-LARGEST_BF16, LARGEST_BF16);
        match self {
            Self::Stochastic => (value.to_bits().wrapping_add(random >> 16) >> 16) as u16,
            Self::Nearest => to_bf16(value),
            Self::Truncate => (value.to_bits() >> 16) as u16,
        }
    }
}

/// Decides the random bits of one table in one step.
///
/// Each entry of a batch gets a seed that is a hash of the key, its row and its place. A column's bits are the top
/// of that seed times the column's own odd multiplier, so a whole vector of them costs one multiplication.
#[derive(Clone, Copy, Debug)]
pub struct RandomKey {
    bits: u64,
    /// The number in the whole table of the first row here, and the distance between two.
    shard: (u32, u32),
}

impl RandomKey {
    /// The key for the `table`-th table.
    pub fn new(seed: u64, step: u64, table: u64) -> Self {
        Self { bits: [seed, step, table].into_iter().fold(0, |key, word| mix64(key ^ word)), shard: (0, 1) }
    }

    /// For one of `count` shards to which rows are dealt in turn. Each row keeps the bits that it has in the whole.
    pub fn of_shard(self, (shard, count): (u32, u32)) -> Self {
        Self { shard: (shard, count), ..self }
    }

    /// Sets the `seeds` of entries whose rows count from `first_row`. `place` gives an entry's place in its batch.
    #[inline(always)]
    pub fn seeds(
        self,
        cpu: Cpu,
        first_row: u32,
        rows: &[u32],
        place: impl Fn(usize) -> u32,
        seeds: &mut [u32],
    ) {
        let (low, high) = (self.bits as u32, (self.bits >> 32) as u32);
        let first = first_row.wrapping_mul(self.shard.1).wrapping_add(self.shard.0);
        cpu.vectorized(
            #[inline(always)]
            || {
                for (entry, (seed, row)) in seeds.iter_mut().zip(rows).enumerate() {
                    let of_row = mix32(row.wrapping_mul(self.shard.1).wrapping_add(first) ^ low);
                    *seed = mix32((of_row ^ high).wrapping_add(place(entry).wrapping_mul(0x9e37_79b9)));
                }
            },
        );
    }
}

/// The multipliers of `dim` columns, and of the rest of their last vector.
pub(super) fn column_multipliers(dim: usize) -> impl ExactSizeIterator<Item = u32> {
    (0..dim.next_multiple_of(16)).map(|column| mix64(column as u64) as u32 | 1)
}

/// One step of SplitMix64.
fn mix64(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

/// The final mix of MurmurHash3.
#[inline(always)]
fn mix32(word: u32) -> u32 {
    let word = (word ^ word >> 16).wrapping_mul(0x85eb_ca6b);
    let word = (word ^ word >> 13).wrapping_mul(0xc2b2_ae35);
    word ^ word >> 16
}
