//! The portable twin of the micro-kernel. It reads the strips of any family, so it can stand in for any kernel.

use bytemuck::{Pod, cast_slice};

use super::tile::Family;
use crate::cpu::Multiply;
use crate::number::precision::{from_bf16, from_f16, to_f16};
use crate::{MatMut, Precision, Scalar};

/// With 32 bytes of sums in each, so many rows fit sixteen 128-bit registers beside their operands.
const ROWS: usize = 4;

/// Subtracts the product of the strips `a` and `b` from `c`, whose columns fill whole vectors.
pub(super) fn subtract<T: Scalar>(family: Family, steps: usize, a: &[u8], b: &[u8], c: MatMut<'_, T>) {
    #[cfg(target_arch = "x86_64")]
    if family.isa == crate::Isa::Amx {
        return super::amx::subtract_portably(family, steps, a, b, c.with_type());
    }
    let strips = Strips { family, steps, a, b };
    if T::PRECISION == Precision::F64 {
        subtract_f64(strips, c.with_type())
    } else {
        subtract_f32(strips, c.with_type())
    }
}

#[inline(never)]
fn subtract_f64(strips: Strips<'_>, c: MatMut<'_, f64>) {
    strips.subtract::<_, _, _, 4>(c, |sum: f64, a: f64, b| sum + a * b);
}

#[inline(never)]
fn subtract_f32(strips: Strips<'_>, c: MatMut<'_, f32>) {
    match strips.family.multiply {
        Multiply::F64 => unreachable!("f64 products are stored in f64"),
        Multiply::AmxBf16 | Multiply::AmxI16 => unreachable!("AMX has its own twin"),
        Multiply::F32 => strips.subtract::<_, _, _, 8>(c, |sum: f32, a: f32, b| sum + a * b),
        Multiply::WidenedF16 | Multiply::LongF16 => {
            strips.subtract::<_, _, _, 8>(c, |sum: f32, a, b| sum + from_f16(a) * from_f16(b))
        }
        Multiply::SummedF16 => strips
            .subtract::<_, _, _, 8>(c, |sum: f32, a, b| from_f16(to_f16(sum + from_f16(a) * from_f16(b)))),
        Multiply::WidenedBf16 => {
            strips.subtract::<_, _, _, 8>(c, |sum: f32, a, b| sum + from_bf16(a) * from_bf16(b));
        }
        Multiply::DotBf16 => strips.subtract::<_, _, _, 8>(c, |sum: f32, a: [u16; 2], b| {
            sum + from_bf16(a[1]) * from_bf16(b[1]) + from_bf16(a[0]) * from_bf16(b[0])
        }),
        Multiply::MatrixBf16 => strips.subtract::<_, _, _, 8>(c, |sum: f32, a: [u16; 4], b| {
            a.into_iter().zip(b).fold(sum, |sum, (a, b)| sum + from_bf16(a) * from_bf16(b))
        }),
        Multiply::LongI16 => strips
            .subtract::<_, _, _, 8>(c, |sum: i32, a: i16, b| sum.wrapping_add(i32::from(a) * i32::from(b))),
        Multiply::WideDotI16 => strips.subtract::<_, _, _, 8>(c, |sum: i32, a: [i16; 4], b| {
            a.into_iter().zip(b).fold(sum, |sum, (a, b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
        }),
        Multiply::PairedI16 | Multiply::DotI16 => {
            strips.subtract::<_, _, _, 8>(c, |sum: i32, a: [i16; 2], b| {
                let product = |i: usize| i32::from(a[i]) * i32::from(b[i]);
                sum.wrapping_add(product(0).wrapping_add(product(1)))
            })
        }
    }
}

struct Strips<'a> {
    family: Family,
    steps: usize,
    a: &'a [u8],
    b: &'a [u8],
}

impl Strips<'_> {
    #[inline(always)]
    fn subtract<T: Scalar, Word: Pod, Sum: Copy + Default + Into<f64>, const LANES: usize>(
        &self,
        mut c: MatMut<'_, T>,
        multiply_add: impl Fn(Sum, Word, Word) -> Sum,
    ) {
        let Family { rows, columns, multiply, .. } = self.family;
        let (a, a_scales) = self.a.split_at(self.steps * rows * size_of::<Word>());
        let (b, b_scales) = self.b.split_at(self.steps * columns * size_of::<Word>());
        let (a, b): (&[Word], &[Word]) = (cast_slice(a), cast_slice(b));
        for top in (0..c.rows()).step_by(ROWS) {
            for left in (0..c.columns()).step_by(LANES) {
                let sums = block_sums::<_, _, LANES>((a, rows, top), (b, columns, left), &multiply_add);
                for (row, sums) in (top..c.rows()).zip(sums) {
                    for (column, sum) in (left..c.columns()).zip(sums) {
                        let mut product = T::from_f64(sum.into());
                        if multiply.is_scaled() {
                            product = product * cast_slice(a_scales)[row] * cast_slice(b_scales)[column];
                        }
                        c[(row, column)] -= product;
                    }
                }
            }
        }
    }
}

/// Each operand comes as its words, its lanes, and the first lane wanted. Kept apart from the scaling so that the
/// compiler vectorises the loop along the lanes.
#[inline(never)]
fn block_sums<Word: Pod, Sum: Copy + Default, const LANES: usize>(
    (a, rows, top): (&[Word], usize, usize),
    (b, columns, left): (&[Word], usize, usize),
    multiply_add: &impl Fn(Sum, Word, Word) -> Sum,
) -> [[Sum; LANES]; ROWS] {
    // Rows past the strip repeat its last one; the caller drops their sums.
    let lanes: [usize; ROWS] = std::array::from_fn(|row| (top + row).min(rows - 1));
    let mut sums = [[Sum::default(); LANES]; ROWS];
    for (a, b) in a.chunks_exact(rows).zip(b.chunks_exact(columns)) {
        let b = &b[left..][..LANES];
        for row in 0..ROWS {
            for lane in 0..LANES {
                sums[row][lane] = multiply_add(sums[row][lane], a[lanes[row]], b[lane]);
            }
        }
    }
    sums
}
