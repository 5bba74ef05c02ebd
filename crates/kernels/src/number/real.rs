//! Functions of `f32` and `f64` that give the same bits on every machine.
//!
//! In `f32`, the exponential and what is built on it are branch-free arithmetic, so that loops over them vectorise.

use crate::Scalar;

/// A [`Scalar`] with an order and the elementary functions.
#[allow(missing_docs)]
pub trait Real: Scalar<Real = Self> + PartialOrd {
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn tanh(self) -> Self;

    #[inline(always)]
    fn abs(self) -> Self {
        Self::from_size(self.size())
    }

    /// Unlike `f32::max`, this keeps a NaN.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if self >= other || self.to_f64().is_nan() { self } else { other }
    }
}

impl Real for f64 {
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }

    fn exp(self) -> Self {
        libm::exp(self)
    }

    fn tanh(self) -> Self {
        libm::tanh(self)
    }
}

impl Real for f32 {
    #[inline(always)]
    fn sqrt(self) -> Self {
        self.sqrt()
    }

    /// eˣ = 2ⁿ·eʳ with |r| ≤ ½·ln 2.
    #[inline(always)]
    fn exp(self) -> Self {
        /// Adding this leaves the nearest integer in the low bits.
        const ROUNDER: f32 = 12_582_912.0;
        /// The first part is short enough that its multiples are exact.
        const LN_2: (f32, f32) = (355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32);
        let x = self.clamp(-105.0, 89.0);
        let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
        let r = x - (shifted - ROUNDER) * LN_2.0 - (shifted - ROUNDER) * LN_2.1;
        let series = 1.0 + (r + r * r * horner(r, [2.0, 6.0, 24.0, 120.0, 720.0, 5040.0].map(f32::recip)));
        // Two factors reach both the subnormals and infinity.
        let n = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed();
        let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) << 23).cast_unsigned());
        series * power(n >> 1) * power(n - (n >> 1))
    }

    #[inline(always)]
    fn tanh(self) -> Self {
        const TAYLOR: [f32; 7] = [
            -1.0 / 3.0,
            2.0 / 15.0,
            -17.0 / 315.0,
            62.0 / 2835.0,
            -1382.0 / 155_925.0,
            21_844.0 / 6_081_075.0,
            -929_569.0 / 638_512_875.0,
        ];
        let x = self.abs();
        let square = self * self;
        let near_zero = x + x * square * horner(square, TAYLOR);
        let far = 1.0 - 2.0 / (Real::exp(x + x) + 1.0);
        (if x < 0.55 { near_zero } else { far }).copysign(self)
    }
}

/// The polynomial with these coefficients, the constant first.
#[inline(always)]
fn horner<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + coefficients[index];
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_precision_is_within_two_units_in_the_last_place() {
        for x in (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain([f32::INFINITY, f32::NEG_INFINITY]) {
            for (found, exact) in [(Real::exp(x), f64::from(x).exp()), (Real::tanh(x), f64::from(x).tanh())] {
                let apart = found.to_bits().abs_diff((exact as f32).to_bits());
                assert!(
                    if exact.is_nan() { found.is_nan() } else { apart <= 2 },
                    "{found} for {exact} at {x}"
                );
            }
        }
    }
}
