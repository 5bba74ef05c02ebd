//! How an updated value returns to 16 bits.
//!
//! Generated code does the same operations as the functions here.

use bytemuck::{cast_slice, cast_slice_mut};

use super::format::Format;
use crate::number::precision::{from_f16, to_bf16, to_f16};

const LARGEST_F16: f32 = 65_504.0;
const LARGEST_BF16: f32 = f32::from_bits(0x7f7f_0000);
const SIGN_AND_EXPONENT: u32 = 0xff80_0000;
/// 2⁻¹⁴, below which the spacing of fp16 no longer shrinks.
const SMALLEST_NORMAL_F16: f32 = f32::from_bits(113 << 23);
/// The most that can be added to the bits which bf16 drops without reaching half of its spacing.
const ALMOST_HALF_OF_BF16: u32 = 0x7fff;

/// What generated code keeps in registers to round to `format`.
pub(super) fn constants(format: Format) -> &'static [u32] {
    match format {
        Format::F32 => &[],
        Format::F16 => {
            const { &[SIGN_AND_EXPONENT, SMALLEST_NORMAL_F16.to_bits(), (-SMALLEST_NORMAL_F16).to_bits()] }
        }
        Format::Bf16 => &[1, ALMOST_HALF_OF_BF16],
    }
}

/// The largest finite value of `format`.
pub(super) fn largest(format: Format) -> f32 {
    match format {
        Format::F32 => f32::MAX,
        Format::F16 => LARGEST_F16,
        Format::Bf16 => LARGEST_BF16,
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
    /// Stores `values` as a row in `format`. `noise` gives a column's number from the [noise](super::noise).
    pub(super) fn narrow(self, format: Format, values: &[f32], row: &mut [u8], noise: impl Fn(usize) -> u32) {
        let halves = cast_slice_mut::<u8, u16>(row).iter_mut().zip(values).enumerate();
        match format {
            Format::F16 => {
                halves.for_each(|(column, (bits, &value))| *bits = self.to_f16(value, noise(column)))
            }
            Format::Bf16 => {
                halves.for_each(|(column, (bits, &value))| *bits = self.to_bf16(value, noise(column)))
            }
            Format::F32 => row.copy_from_slice(cast_slice(values)),
        }
    }

    #[inline(always)]
    pub(super) fn to_f16(self, value: f32, noise: u32) -> u16 {
        if value.is_nan() {
            return 0x7e00;
        }
        let mut value = value.clamp(-LARGEST_F16, LARGEST_F16);
        if self == Self::Stochastic {
            // The spacing is a fixed share of `power`, for subnormals too. So this moves the value away from zero
            // by a random fraction of the spacing.
            let power = f32::from_bits(value.to_bits() & SIGN_AND_EXPONENT);
            let power = power.abs().max(SMALLEST_NORMAL_F16).copysign(value);
            value = power.mul_add(f32::from_bits(noise), value);
        }
        let nearest = to_f16(value.clamp(-LARGEST_F16, LARGEST_F16));
        nearest - u16::from(self != Self::Nearest && from_f16(nearest).abs() > value.abs())
    }

    #[inline(always)]
    pub(super) fn to_bf16(self, value: f32, noise: u32) -> u16 {
        let value = value.clamp(-LARGEST_BF16, LARGEST_BF16);
        match self {
            Self::Stochastic => (value.to_bits().wrapping_add(noise) >> 16) as u16,
            Self::Nearest => to_bf16(value),
            Self::Truncate => (value.to_bits() >> 16) as u16,
        }
    }
}
