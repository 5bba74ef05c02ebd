//! Copies between matrices of either order.

use std::ops::Range;

use crate::vector::prefetch;
use crate::{Cpu, MatMut, MatRef, Order, Scalar};

/// Lines on each side of a square that stays in the first-level cache while it is transposed.
const SQUARE: usize = 16;
/// Bytes of a row after which the hardware has taken up prefetching it.
const PREFETCHED: usize = 2048;

impl<T> MatRef<'_, T> {
    /// Starts to bring those of `lines` that exist into the cache, if lines are too short for the hardware to take up
    /// prefetching them.
    #[inline(always)]
    pub fn prefetch_short_lines(self, lines: Range<usize>) {
        let (count, len) = match self.order() {
            Order::RowMajor => (self.rows(), self.columns()),
            Order::ColumnMajor => (self.columns(), self.rows()),
        };
        if len * size_of::<T>() <= 2 * PREFETCHED {
            (lines.start..lines.end.min(count)).for_each(|line| prefetch(self.line(line)));
        }
    }
}

/// Copies `from` into `to`, which has the same shape.
pub fn copy<T: Scalar>(cpu: Cpu, from: MatRef<'_, T>, mut to: MatMut<'_, T>) {
    assert_eq!((from.rows(), from.columns()), (to.rows(), to.columns()));
    if from.order() == to.order() {
        for (index, line) in from.lines().enumerate() {
            to.line(index).copy_from_slice(line);
        }
    } else if from.order() == Order::RowMajor {
        rows_to_columns(cpu, from, to);
    } else {
        rows_to_columns(cpu, from.transposed(), to.transposed());
    }
}

fn rows_to_columns<T: Scalar>(cpu: Cpu, from: MatRef<'_, T>, mut to: MatMut<'_, T>) {
    let rows = from.rows();
    let columns = from.columns();
    for top in (0..rows).step_by(SQUARE) {
        let band = top..rows.min(top + SQUARE);
        let from = from.part(band.clone(), ..);
        let mut to = to.reborrow().part(band.clone(), ..);
        // Rows that are read across, a piece of each at a time, would each wait for memory in turn.
        from.lines().for_each(|row| prefetch(&row[..columns.min(PREFETCHED / size_of::<T>())]));
        let (done_rows, done_columns) =
            if size_of::<T>() < 16 { transpose_in_registers(cpu, from, &mut to) } else { (0, 0) };
        let first_column = if done_rows == band.len() { done_columns } else { 0 };
        for column in first_column..columns {
            let first_row = if column < done_columns { done_rows } else { 0 };
            for (row, entry) in to.line(column).iter_mut().enumerate().skip(first_row) {
                *entry = from.line(row)[column];
            }
        }
    }
}

/// Copies the leading rows and columns that fill whole register squares, and returns how many those are.
#[cfg(target_arch = "x86_64")]
fn transpose_in_registers<T: Scalar>(
    cpu: Cpu,
    from: MatRef<'_, T>,
    to: &mut MatMut<'_, T>,
) -> (usize, usize) {
    if cpu.isa() == crate::Isa::Portable {
        return (0, 0);
    }
    // SAFETY: every x86 set above the portable one has AVX2. The caller checked that the shapes are equal,
    // that `from` is row-major and that `to` is column-major.
    unsafe { avx2::transpose(from, to) }
}

#[cfg(target_arch = "aarch64")]
fn transpose_in_registers<T: Scalar>(
    cpu: Cpu,
    from: MatRef<'_, T>,
    to: &mut MatMut<'_, T>,
) -> (usize, usize) {
    use std::arch::aarch64::*;

    let side = 16 / size_of::<T>();
    let [rows, columns] = [from.rows(), from.columns()]
        .map(|len| if cpu.isa() == crate::Isa::Portable { 0 } else { len / side * side });
    for (column, row) in
        (0..columns).step_by(side).flat_map(|column| (0..rows).step_by(side).map(move |row| (column, row)))
    {
        let load = |i: usize| {
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from.line(row + i)[column..][..side]))
        };
        let mut store_pair = |j: usize, a: uint32x4_t, b: uint32x4_t| {
            let [a, b] = [a, b].map(bytemuck::cast);
            // SAFETY: every AArch64 CPU that Rust supports with its standard library has NEON.
            for (j, values) in (j..).zip(unsafe { [vzip1q_u64(a, b), vzip2q_u64(a, b)] }) {
                to.line(column + j)[row..][..side].copy_from_slice(bytemuck::cast_slice(&[values]));
            }
        };
        if side == 2 {
            store_pair(0, load(0), load(1));
        } else {
            // SAFETY: as above.
            let [top, bottom] = unsafe { [vzipq_u32(load(0), load(1)), vzipq_u32(load(2), load(3))] };
            store_pair(0, top.0, bottom.0);
            store_pair(2, top.1, bottom.1);
        }
    }
    (rows, columns)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn transpose_in_registers<T: Scalar>(_: Cpu, _: MatRef<'_, T>, _: &mut MatMut<'_, T>) -> (usize, usize) {
    (0, 0)
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use crate::{MatMut, MatRef, Scalar};

    /// Works in pieces of 32 bytes of a column by 16 bytes of a row. Loading two rows into the halves of a
    /// register leaves only shuffles inside each half.
    ///
    /// # Safety
    /// The shapes are equal, `from` is row-major and `to` is column-major.
    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn transpose<T: Scalar>(from: MatRef<'_, T>, to: &mut MatMut<'_, T>) -> (usize, usize) {
        let half = 16 / size_of::<T>();
        let rows = from.rows() / (2 * half) * 2 * half;
        let columns = from.columns() / half * half;
        let (source, source_stride) = from.raw();
        let (target, target_stride) = to.raw();
        for column in (0..columns).step_by(half) {
            for row in (0..rows).step_by(2 * half) {
                let load = |i: usize| {
                    let low = source.wrapping_add((row + i) * source_stride + column);
                    // SAFETY: `i < half`, so both loads are of `half` entries inside the piece.
                    unsafe { _mm256_loadu2_m128(low.add(half * source_stride).cast(), low.cast()) }
                };
                let store = |j: usize, values| {
                    // SAFETY: `j < half`, so the store is of one column of the piece.
                    unsafe { _mm256_storeu_ps(target.add((column + j) * target_stride + row).cast(), values) }
                };
                let store_pair = |j: usize, a, b| {
                    store(j, _mm256_shuffle_ps::<0x44>(a, b));
                    store(j + 1, _mm256_shuffle_ps::<0xee>(a, b));
                };
                if half == 2 {
                    store_pair(0, load(0), load(1));
                } else {
                    let a = load(0);
                    let b = load(1);
                    let c = load(2);
                    let d = load(3);
                    store_pair(0, _mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
                    store_pair(2, _mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
                }
            }
        }
        (rows, columns)
    }
}
