//! A block in one register of AVX-512.

use std::arch::x86_64::*;

use super::Vector;
use crate::small::{LANES, Lanes, Mask};

#[derive(Clone, Copy)]
pub(in crate::small) struct Avx512(__m512d);

impl Vector for Avx512 {
    const IN_REGISTERS: usize = 32;

    #[inline(always)]
    fn enabled<R>(body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,avx512f,avx512dq,avx512vl")]
        fn with_features<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has these features, or this type would not be in use.
        unsafe { with_features(body) }
    }

    #[inline(always)]
    fn splat(value: f64) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_set1_pd(value) })
    }

    #[inline(always)]
    fn load(values: &Lanes) -> Self {
        // SAFETY: the CPU has these instructions, and they read the eight values.
        Self(unsafe { _mm512_loadu_pd(values.as_ptr()) })
    }

    #[inline(always)]
    fn lanes(self) -> Lanes {
        // SAFETY: both types are eight `f64` values.
        unsafe { std::mem::transmute::<__m512d, Lanes>(self.0) }
    }

    #[inline(always)]
    fn spread(self, lane: usize) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_permutexvar_pd(_mm512_set1_epi64(lane as i64), self.0) })
    }

    #[inline(always)]
    fn largest(self) -> f64 {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        unsafe {
            let halves = _mm512_max_pd(self.0, _mm512_shuffle_f64x2::<0b0100_1110>(self.0, self.0));
            let pairs = _mm512_max_pd(halves, _mm512_permutex_pd::<0b0100_1110>(halves));
            _mm512_cvtsd_f64(_mm512_max_pd(pairs, _mm512_permute_pd::<0b0101_0101>(pairs)))
        }
    }

    #[inline(always)]
    fn transpose(mut vectors: [Self; LANES]) -> [Self; LANES] {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        unsafe {
            for first in [0, 2, 4, 6] {
                let [a, b] = [vectors[first].0, vectors[first + 1].0];
                vectors[first] = Self(_mm512_unpacklo_pd(a, b));
                vectors[first + 1] = Self(_mm512_unpackhi_pd(a, b));
            }
            // Pairs of lanes move as a whole from here on. Each round parts the even pairs from the odd ones.
            for [first, second] in [[0, 2], [1, 3], [4, 6], [5, 7], [0, 4], [1, 5], [2, 6], [3, 7]] {
                let [a, b] = [vectors[first].0, vectors[second].0];
                vectors[first] = Self(_mm512_shuffle_f64x2::<0b1000_1000>(a, b));
                vectors[second] = Self(_mm512_shuffle_f64x2::<0b1101_1101>(a, b));
            }
        }
        vectors
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_add_pd(self.0, other.0) })
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_sub_pd(self.0, other.0) })
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_mul_pd(self.0, other.0) })
    }

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_div_pd(self.0, other.0) })
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_sqrt_pd(self.0) })
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_max_pd(self.0, other.0) })
    }

    #[inline(always)]
    fn keep_bits(self, bits: u64) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_and_pd(self.0, _mm512_set1_pd(f64::from_bits(bits))) })
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_fmadd_pd(a.0, b.0, self.0) })
    }

    #[inline(always)]
    fn sub_product(self, a: Self, b: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_fnmadd_pd(a.0, b.0, self.0) })
    }

    #[inline(always)]
    fn less(self, other: Self) -> Mask {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        unsafe { _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0) }
    }

    #[inline(always)]
    fn select(mask: Mask, chosen: Self, other: Self) -> Self {
        // SAFETY: the CPU has these instructions, or this type would not be in use.
        Self(unsafe { _mm512_mask_blend_pd(mask, other.0, chosen.0) })
    }
}
