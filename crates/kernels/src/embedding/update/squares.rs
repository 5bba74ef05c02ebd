//! Sums of squares of a gradient's rows, in FBGEMM's order: that of eight lanes, on any vector width.

use crate::{Cpu, MatRef, Order};

const LANES: usize = 8;

/// Sets each of `sums` to that of (factor · g)² over a row g of the row-major `gradient`. `factor` takes the row's number.
#[inline(always)]
pub fn sums_of_squares(cpu: Cpu, gradient: MatRef<'_, f32>, factor: impl Fn(usize) -> f32, sums: &mut [f32]) {
    assert_eq!(gradient.order(), Order::RowMajor);
    assert_eq!(gradient.rows(), sums.len());
    let done = match cpu.isa() {
        // SAFETY: `cpu` proves that the processor has one of these sets, and all include AVX2.
        #[cfg(target_arch = "x86_64")]
        crate::Isa::Avx2 | crate::Isa::Avx512 | crate::Isa::Amx => unsafe {
            x86::sums_of_squares(gradient, &factor, sums)
        },
        _ => 0,
    };
    for (row, sum) in sums.iter_mut().enumerate().skip(done) {
        *sum = sum_of_squares(gradient.line(row), factor(row));
    }
}

/// The mean of g², as the row-wise rules take it.
pub(super) fn mean_square(g: &[f32]) -> f32 {
    sum_of_squares(g, 1.0) / g.len() as f32
}

#[inline(always)]
fn sum_of_squares(g: &[f32], factor: f32) -> f32 {
    let mut s = [0.0f32; LANES];
    let mut add_squares = |values: &[f32]| {
        for (sum, value) in s.iter_mut().zip(values) {
            let scaled = value * factor;
            *sum += scaled * scaled;
        }
    };
    let (vectors, tail) = g.as_chunks::<LANES>();
    for vector in vectors {
        add_squares(vector);
    }
    add_squares(tail);
    ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
}

/// The compiler would shuffle every vector into the order of the last additions, and take three times as long.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::array;

    use super::LANES;
    use crate::MatRef;

    /// Rows that share the additions across lanes.
    const ROWS: usize = 4;

    /// Returns how many of the first `sums` it has set.
    #[target_feature(enable = "avx2")]
    pub(super) fn sums_of_squares(
        gradient: MatRef<'_, f32>,
        factor: impl Fn(usize) -> f32,
        sums: &mut [f32],
    ) -> usize {
        let whole = gradient.columns() / LANES * LANES;
        let tail = (gradient.columns() - whole) as i32;
        let tail_mask =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(tail), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        let (groups, _) = sums.as_chunks_mut::<ROWS>();
        for (group, first) in groups.iter_mut().zip((0..).step_by(ROWS)) {
            let rows: [*const f32; ROWS] = array::from_fn(|row| gradient.line(first + row).as_ptr());
            let factors: [f32; ROWS] = array::from_fn(|row| factor(first + row));
            let mut lanes = [_mm256_setzero_ps(); ROWS];
            for column in (0..whole).step_by(LANES) {
                for row in 0..ROWS {
                    // SAFETY: each row has at least `whole` values.
                    let values = unsafe { _mm256_loadu_ps(rows[row].add(column)) };
                    lanes[row] = add_squares(lanes[row], values, factors[row]);
                }
            }
            if tail > 0 {
                for row in 0..ROWS {
                    // SAFETY: the mask selects the `tail` values that the row has after `whole`.
                    let values = unsafe { _mm256_maskload_ps(rows[row].add(whole), tail_mask) };
                    lanes[row] = add_squares(lanes[row], values, factors[row]);
                }
            }
            let halves =
                _mm256_hadd_ps(_mm256_hadd_ps(lanes[0], lanes[1]), _mm256_hadd_ps(lanes[2], lanes[3]));
            *group = bytemuck::cast(_mm_add_ps(
                _mm256_castps256_ps128(halves),
                _mm256_extractf128_ps::<1>(halves),
            ));
        }
        groups.len() * ROWS
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add_squares(sums: __m256, values: __m256, factor: f32) -> __m256 {
        let scaled = _mm256_mul_ps(values, _mm256_set1_ps(factor));
        _mm256_add_ps(sums, _mm256_mul_ps(scaled, scaled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::embedding::testing::{dims, noise};

    #[test]
    fn every_instruction_set_gives_the_portable_bits() {
        const ROWS: usize = 11;
        for dim in dims() {
            let values = noise(ROWS * (dim + 3), 1);
            let gradient = MatRef::new(&values, ROWS, dim + 3, Order::RowMajor).part(.., 1..=dim);
            let sums = |cpu| {
                let mut sums = [f32::NAN; ROWS];
                sums_of_squares(cpu, gradient, |row| 1.0 / (row + 1) as f32, &mut sums);
                sums
            };
            let expected = sums(Cpu::PORTABLE);
            assert_eq!(expected[0] / dim as f32, mean_square(gradient.line(0)));
            for cpu in Cpu::variants() {
                assert_eq!(sums(cpu), expected, "{cpu:?}, dim {dim}");
            }
        }
    }
}
