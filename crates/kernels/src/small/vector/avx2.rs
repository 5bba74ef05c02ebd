//! A block in two registers of AVX2.

use std::arch::x86_64::*;

use super::Vector;
use crate::small::{LANES, Lanes, Mask};

/// The first four lanes, and the last four.
#[derive(Clone, Copy)]
pub(in crate::small) struct Avx2([__m256d; 2]);

/// Applies an intrinsic that works lane by lane to both halves of its operands.
macro_rules! on_halves {
    ($intrinsic:ident($($operand:expr),*)) => {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Avx2(unsafe { [$intrinsic($($operand.0[0]),*), $intrinsic($($operand.0[1]),*)] })
    };
}

impl Vector for Avx2 {
    const IN_REGISTERS: usize = 8;

    #[inline(always)]
    fn enabled<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn with_features<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has these features, or this type would not be in use.
        unsafe { with_features(body) }
    }

    #[inline(always)]
    fn splat(value: f64) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self([unsafe { _mm256_set1_pd(value) }; 2])
    }

    #[inline(always)]
    fn load(values: &Lanes) -> Self {
        // SAFETY: the CPU has these instructions, and they read the eight values.
        Self(unsafe { [_mm256_loadu_pd(values.as_ptr()), _mm256_loadu_pd(values[4..].as_ptr())] })
    }

    #[inline(always)]
    fn lanes(self) -> Lanes {
        // SAFETY: both types are eight `f64` values.
        unsafe { std::mem::transmute::<[__m256d; 2], Lanes>(self.0) }
    }

    #[inline(always)]
    fn spread(self, lane: usize) -> Self {
        let half = if lane < 4 { self.0[0] } else { self.0[1] };
        let low_word = 2 * (lane % 4) as i64;
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        unsafe {
            let words = _mm256_set1_epi64x((low_word + 1) << 32 | low_word);
            Self([_mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(half), words)); 2])
        }
    }

    #[inline(always)]
    fn largest(self) -> f64 {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        unsafe {
            let halves = _mm256_max_pd(self.0[0], self.0[1]);
            let pair = _mm_max_pd(_mm256_castpd256_pd128(halves), _mm256_extractf128_pd::<1>(halves));
            _mm_cvtsd_f64(_mm_max_pd(pair, _mm_unpackhi_pd(pair, pair)))
        }
    }

    #[inline(always)]
    fn transpose(vectors: [Self; LANES]) -> [Self; LANES] {
        let mut result = vectors;
        for [from_half, to_half] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            let from = &vectors[4 * to_half..];
            let to = &mut result[4 * from_half..];
            // SAFETY: the CPU has these instructions, or this type would not be in use.
            unsafe {
                let even_of_first = _mm256_unpacklo_pd(from[0].0[from_half], from[1].0[from_half]);
                let odd_of_first = _mm256_unpackhi_pd(from[0].0[from_half], from[1].0[from_half]);
                let even_of_last = _mm256_unpacklo_pd(from[2].0[from_half], from[3].0[from_half]);
                let odd_of_last = _mm256_unpackhi_pd(from[2].0[from_half], from[3].0[from_half]);
                to[0].0[to_half] = _mm256_permute2f128_pd::<0x20>(even_of_first, even_of_last);
                to[1].0[to_half] = _mm256_permute2f128_pd::<0x20>(odd_of_first, odd_of_last);
                to[2].0[to_half] = _mm256_permute2f128_pd::<0x31>(even_of_first, even_of_last);
                to[3].0[to_half] = _mm256_permute2f128_pd::<0x31>(odd_of_first, odd_of_last);
            }
        }
        result
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        on_halves!(_mm256_add_pd(self, other))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        on_halves!(_mm256_sub_pd(self, other))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        on_halves!(_mm256_mul_pd(self, other))
    }

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        on_halves!(_mm256_div_pd(self, other))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        on_halves!(_mm256_sqrt_pd(self))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        on_halves!(_mm256_max_pd(self, other))
    }

    #[inline(always)]
    fn keep_bits(self, bits: u64) -> Self {
        let bits = Self::splat(f64::from_bits(bits));
        on_halves!(_mm256_and_pd(self, bits))
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        on_halves!(_mm256_fmadd_pd(a, b, self))
    }

    #[inline(always)]
    fn sub_product(self, a: Self, b: Self) -> Self {
        on_halves!(_mm256_fnmadd_pd(a, b, self))
    }

    #[inline(always)]
    fn less(self, other: Self) -> Mask {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        unsafe {
            let first = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LT_OQ>(self.0[0], other.0[0]));
            let last = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LT_OQ>(self.0[1], other.0[1]));
            (first | last << 4) as Mask
        }
    }

    #[inline(always)]
    fn select(mask: Mask, chosen: Self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        let signs = Self(unsafe {
            let bits = _mm256_set1_epi64x(mask.into());
            let first = _mm256_sllv_epi64(bits, _mm256_setr_epi64x(63, 62, 61, 60));
            let last = _mm256_sllv_epi64(bits, _mm256_setr_epi64x(59, 58, 57, 56));
            [_mm256_castsi256_pd(first), _mm256_castsi256_pd(last)]
        });
        on_halves!(_mm256_blendv_pd(other, chosen, signs))
    }
}
