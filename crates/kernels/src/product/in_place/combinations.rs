//! The product with a column-major A: combinations of a few of its columns at a time, a cache line of rows after another.

use std::ops::Range;

use super::simd::Simd;
use super::sums::Sums;
use crate::{MatRef, Order, Scalar};

/// Columns of A that are read side by side. Each tile of sums is loaded and stored once for so many terms.
const STREAMS: usize = 16;
/// With more columns of B than this, the sums no longer stay in the first-level cache, and twice the streams pay.
const FEW_COLUMNS: usize = 4;
/// How far prefetching runs ahead in each column.
const PREFETCH_BYTES: usize = 512;
/// Columns up to this size that follow one another without gaps are prefetched as one run, in the order of memory.
const SHORT_COLUMN_BYTES: usize = 4096;

/// Gives `sums` the product of a column-major A and B.
pub(in crate::product) fn add_combinations<T: Scalar, S: Simd<T>, C: Sums<T, S>>(
    simd: S,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    sums: &mut C,
) {
    assert!(a.order() == Order::ColumnMajor && a.columns() == b.rows());
    if b.columns() == 0 {
        return;
    }
    let groups = b.columns().div_ceil(C::IN_REGISTERS / 2);
    let group_width = b.columns().div_ceil(groups);
    let streams = if b.columns() <= FEW_COLUMNS { STREAMS } else { 2 * STREAMS };
    let is_one_run = a.without_gaps().is_some() && a.rows() * size_of::<T>() <= SHORT_COLUMN_BYTES;
    for start in (0..a.columns()).step_by(streams) {
        let depth = start..a.columns().min(start + streams);
        let band = Band { a: a.part(.., depth.clone()), b: b.part(depth, ..), is_one_run };
        simd.vectorized(
            #[inline(always)]
            || band.add(simd, group_width, sums),
        );
    }
}

/// The columns of A that are read side by side, and their rows of B.
#[derive(Clone, Copy)]
struct Band<'a, T> {
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    /// Whether the columns of A are short and have no gaps between them.
    is_one_run: bool,
}

/// The entries that a tile prefetches, one for each column of its band.
#[derive(Clone, Copy)]
struct Coming<T> {
    first: *const T,
    spacing: usize,
}

impl<T: Scalar> Band<'_, T> {
    #[inline(always)]
    fn add<S: Simd<T>, C: Sums<T, S>>(self, simd: S, group_width: usize, sums: &mut C) {
        let line = 2 * S::LANES;
        let mut top = 0;
        while top + line <= self.a.rows() {
            let mut coming = self.coming(top, line);
            let mut left = 0;
            while left < self.b.columns() {
                let width = group_width.min(self.b.columns() - left);
                let rows = top..top + line;
                match width {
                    6 if C::IN_REGISTERS >= 12 => self.add_tile::<S, C, 2, 6>(simd, rows, left, coming, sums),
                    5 if C::IN_REGISTERS >= 10 => self.add_tile::<S, C, 2, 5>(simd, rows, left, coming, sums),
                    4 if C::IN_REGISTERS >= 8 => self.add_tile::<S, C, 2, 4>(simd, rows, left, coming, sums),
                    3 if C::IN_REGISTERS >= 6 => self.add_tile::<S, C, 2, 3>(simd, rows, left, coming, sums),
                    2 => self.add_tile::<S, C, 2, 2>(simd, rows, left, coming, sums),
                    _ => self.add_tile::<S, C, 2, 1>(simd, rows, left, coming, sums),
                }
                left += width;
                // The later groups of columns have nothing new to fetch.
                coming.spacing = 0;
            }
            top += line;
        }
        while top < self.a.rows() {
            let rows = top..self.a.rows().min(top + S::LANES);
            let coming = self.coming(top, line);
            for left in 0..self.b.columns() {
                self.add_tile::<S, C, 1, 1>(simd, rows.clone(), left, coming, sums);
            }
            top = rows.end;
        }
    }

    /// What the tile of one `line` of rows from `top` on prefetches.
    #[inline(always)]
    fn coming(self, top: usize, line: usize) -> Coming<T> {
        let (first, stride) = self.a.raw();
        let next_band = self.a.columns() * stride;
        if self.is_one_run {
            return Coming { first: first.wrapping_add(next_band + top * self.a.columns()), spacing: line };
        }
        let row = top + self.a.rows().min(PREFETCH_BYTES / size_of::<T>());
        // Beyond the last row, prefetching goes on at the top of the next band.
        let offset = if row < self.a.rows() { row } else { next_band + row - self.a.rows() };
        Coming { first: first.wrapping_add(offset), spacing: stride }
    }

    /// Gives `sums` the products of `rows` with `COLUMNS` columns of B from `left` on. The rows are `RUNS` vectors, or
    /// part of a single one.
    #[inline(always)]
    fn add_tile<S: Simd<T>, C: Sums<T, S>, const RUNS: usize, const COLUMNS: usize>(
        self,
        simd: S,
        rows: Range<usize>,
        left: usize,
        coming: Coming<T>,
        sums: &mut C,
    ) {
        let run_len = if RUNS == 1 { rows.len() } else { S::LANES };
        let run = |index: usize| rows.start + index * run_len..rows.start + (index + 1) * run_len;
        let (mut entries, a_stride) = self.a.part(rows.start..run(RUNS - 1).end, ..).raw();
        let (mut weights, b_stride) = self.b.part(.., left..left + COLUMNS).raw();
        let (down, across) = if self.b.order() == Order::ColumnMajor { (1, b_stride) } else { (b_stride, 1) };

        let mut running = [[sums.start_run(simd, run(0), left); RUNS]; COLUMNS];
        for j in 0..COLUMNS {
            for i in 0..RUNS {
                running[j][i] = sums.start_run(simd, run(i), left + j);
            }
        }

        let mut prefetched = coming.first;
        for _ in 0..self.a.columns() {
            simd.prefetch(prefetched);
            let mut of_a = [simd.splat(T::ZERO); RUNS];
            for i in 0..RUNS {
                // SAFETY: `entries` is the top of a column in the part of A that has all the runs.
                of_a[i] = simd.load(unsafe { std::slice::from_raw_parts(entries.add(i * run_len), run_len) });
            }
            for j in 0..COLUMNS {
                // SAFETY: `weights` starts a row in the part of B that has `COLUMNS` columns, and a row for each column of A.
                let weight = simd.splat(unsafe { *weights.add(j * across) });
                for i in 0..RUNS {
                    running[j][i] = C::add_terms(simd, running[j][i], of_a[i], weight);
                }
            }
            prefetched = prefetched.wrapping_add(coming.spacing);
            entries = entries.wrapping_add(a_stride);
            weights = weights.wrapping_add(down);
        }

        for j in 0..COLUMNS {
            for i in 0..RUNS {
                sums.finish_run(simd, run(i), left + j, running[j][i]);
            }
        }
    }
}
