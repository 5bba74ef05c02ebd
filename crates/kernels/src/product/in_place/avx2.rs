//! [`Simd`] in AVX2, which also serves AVX-512: these products mostly wait for memory.

use std::arch::x86_64::*;

use super::simd::Simd;
use crate::{Cpu, Isa};

/// Proof that this processor has AVX2 and FMA.
#[derive(Clone, Copy)]
pub(in crate::product) struct Avx2(());

impl Avx2 {
    /// Panics unless `cpu` has one of the x86 instruction sets.
    pub(in crate::product) fn new(cpu: Cpu) -> Self {
        assert!(matches!(cpu.isa(), Isa::Avx2 | Isa::Avx512 | Isa::Amx));
        Self(())
    }
}

#[target_feature(enable = "avx2,fma")]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The mask of the first `bytes` of a vector, which are fewer than 32 and a multiple of 4.
#[target_feature(enable = "avx2")]
#[inline]
fn mask_of(bytes: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes as i32), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28))
}

#[target_feature(enable = "avx2")]
#[inline]
fn totals_f32([a, b, c, d]: [__m256; 4]) -> [f32; 4] {
    let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
    let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
    let halves = _mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xee>(ab, cd));
    bytemuck::cast(_mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves)))
}

#[target_feature(enable = "avx2")]
#[inline]
fn totals_f64([a, b, c, d]: [__m256d; 4]) -> [f64; 4] {
    let ab = _mm256_add_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
    let cd = _mm256_add_pd(_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
    let low_halves = _mm256_permute2f128_pd::<0x20>(ab, cd);
    let high_halves = _mm256_permute2f128_pd::<0x31>(ab, cd);
    bytemuck::cast(_mm256_add_pd(low_halves, high_halves))
}

macro_rules! vectors_of {
    ($real:ty, $vector:ty, $splat:ident, $masked_load:ident, $add:ident, $subtract:ident, $multiply:ident, $fused:ident, $totals:ident) => {
        impl Simd<$real> for Avx2 {
            type Vector = $vector;

            #[inline(always)]
            fn vectorized<R>(self, body: impl FnOnce() -> R) -> R {
                // SAFETY: `self` proves that the CPU has the instructions.
                unsafe { with_features(body) }
            }

            #[inline(always)]
            fn prefetch(self, address: *const $real) {
                // SAFETY: this instruction takes any address, and changes nothing that a program can see.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
            }

            #[inline(always)]
            fn splat(self, value: $real) -> $vector {
                // SAFETY: `self` proves that the CPU has the instruction.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            fn load(self, values: &[$real]) -> $vector {
                if size_of_val(values) >= size_of::<$vector>() {
                    // SAFETY: `values` has the bytes, and any bits make a vector.
                    unsafe { values.as_ptr().cast::<$vector>().read_unaligned() }
                } else {
                    // SAFETY: `self` proves that the CPU has the instructions. The mask keeps them within `values`.
                    unsafe { $masked_load(values.as_ptr(), mask_of(size_of_val(values))) }
                }
            }

            #[inline(always)]
            fn store(self, vector: $vector, target: &mut [$real]) {
                let lanes: [$real; 32 / size_of::<$real>()] = bytemuck::cast(vector);
                match target.first_chunk_mut() {
                    Some(whole) => *whole = lanes,
                    None => target.copy_from_slice(&lanes[..target.len()]),
                }
            }

            #[inline(always)]
            fn add(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: `self` proves that the CPU has the instruction.
                unsafe { $add(a, b) }
            }

            #[inline(always)]
            fn subtract(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: as above.
                unsafe { $subtract(a, b) }
            }

            #[inline(always)]
            fn multiply(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: as above.
                unsafe { $multiply(a, b) }
            }

            #[inline(always)]
            fn fused_multiply_add(self, a: $vector, b: $vector, c: $vector) -> $vector {
                // SAFETY: as above.
                unsafe { $fused(a, b, c) }
            }

            #[inline(always)]
            fn multiply_add(self, a: $vector, b: $vector, c: $vector) -> $vector {
                Simd::<$real>::fused_multiply_add(self, a, b, c)
            }

            #[inline(always)]
            fn totals(self, vectors: [$vector; 4]) -> [$real; 4] {
                // SAFETY: `self` proves that the CPU has the instructions.
                unsafe { $totals(vectors) }
            }
        }
    };
}

vectors_of!(
    f32,
    __m256,
    _mm256_set1_ps,
    _mm256_maskload_ps,
    _mm256_add_ps,
    _mm256_sub_ps,
    _mm256_mul_ps,
    _mm256_fmadd_ps,
    totals_f32
);
vectors_of!(
    f64,
    __m256d,
    _mm256_set1_pd,
    _mm256_maskload_pd,
    _mm256_add_pd,
    _mm256_sub_pd,
    _mm256_mul_pd,
    _mm256_fmadd_pd,
    totals_f64
);
