//! The number formats of a matrix product, and the conversions to and from the 16-bit ones.
//!
//! The conversions are branch-free bit arithmetic, so that loops over them vectorise on any CPU.

use std::fmt;
use std::str::FromStr;

/// The format in which the operands of a product are multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precision {
    /// Block-scaled 16-bit integers with 32-bit sums.
    I16,
    /// bfloat16 with fp32 sums.
    Bf16,
    /// IEEE half precision with fp32 sums.
    F16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl Precision {
    /// Every format, the narrow ones first.
    pub const ALL: &[Self] = &[Self::I16, Self::Bf16, Self::F16, Self::F32, Self::F64];

    /// The name used in flags and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::I16 => "i16",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// Bytes in one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::I16 | Self::Bf16 | Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The format in which the results of a product are stored.
    pub fn storage(self) -> Self {
        if self == Self::F64 { Self::F64 } else { Self::F32 }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// No precision has this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no precision {0:?}; choose auto, i16, bf16, f16, f32 or f64")]
pub struct PrecisionError(String);

impl FromStr for Precision {
    type Err = PrecisionError;

    fn from_str(name: &str) -> Result<Self, PrecisionError> {
        let known = Self::ALL.iter().copied().find(|precision| precision.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| PrecisionError(name.to_owned()))
    }
}

/// Rounds to the nearest integer, ties to even. `value` must fit in an `i16`.
#[inline(always)]
pub(crate) fn to_i16(value: f32) -> u16 {
    // At 1.5·2²³ one unit in the last place is 1, so the sum's low bits are the rounded integer.
    (value + 12_582_912.0).to_bits() as u16
}

/// Rounds to the nearest bfloat16, ties to even. `value` must be finite.
#[inline(always)]
pub(crate) fn to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    (bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16
}

/// Rounds to the nearest fp16, ties to even. `value` must be at most 65,504 in size.
#[inline(always)]
pub(crate) fn to_f16(value: f32) -> u16 {
    let size = value.abs();
    let bits = size.to_bits();
    let normal = bits.wrapping_sub(112 << 23).wrapping_add(0xfff + (bits >> 13 & 1)) >> 13;
    // At 0.5 one unit in the last place is 2⁻²⁴, the spacing of fp16's subnormals.
    let subnormal = (size + 0.5).to_bits();
    let rounded = if bits < 113 << 23 { subnormal } else { normal };
    (rounded & 0x7fff | value.to_bits() >> 16 & 0x8000) as u16
}

#[inline(always)]
pub(crate) fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
pub(crate) fn from_f16(bits: u16) -> f32 {
    let bits = u32::from(bits);
    let rebias = f32::from_bits((127 + 112) << 23);
    let finite = f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * rebias;
    f32::from_bits(finite.to_bits() | if bits & 0x7c00 == 0x7c00 { 0x7f80_0000 } else { 0 })
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    /// A value of the format, the tie above it, and the neighbours of that tie.
    fn around(low: f32, high: f32) -> impl Iterator<Item = f32> {
        let tie = low + (high - low) / 2.0;
        [low, tie.next_down(), tie, tie.next_up()].into_iter().flat_map(|value| [value, -value])
    }

    #[test]
    fn f16_agrees_with_the_half_crate_at_every_rounding_boundary() {
        for bits in 0..f16::MAX.to_bits() {
            assert_eq!(from_f16(bits), f16::from_bits(bits).to_f32());
            assert_eq!(from_f16(bits | 0x8000), -from_f16(bits));
            for value in around(from_f16(bits), from_f16(bits + 1)) {
                assert_eq!(to_f16(value), f16::from_f32(value).to_bits(), "{value:e}");
            }
        }
    }

    #[test]
    fn bf16_agrees_with_the_half_crate_at_every_rounding_boundary() {
        for bits in 0..bf16::MAX.to_bits() {
            for value in around(from_bf16(bits), from_bf16(bits + 1)) {
                assert_eq!(to_bf16(value), bf16::from_f32(value).to_bits(), "{value:e}");
            }
        }
    }

    #[test]
    fn i16_rounds_ties_to_even() {
        for value in (0..32767).flat_map(|low| around(low as f32, low as f32 + 1.0)) {
            assert_eq!(to_i16(value) as i16, value.round_ties_even() as i16, "{value}");
        }
    }
}
