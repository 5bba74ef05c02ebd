//! The product with a row-major A: inner products of a few of its rows with a few columns of B at a time.

use std::ops::Range;

use super::simd::Simd;
use super::sums::Sums;
use crate::{MatRef, Order, Scalar};

/// Rows of A that are read side by side.
const ROWS: usize = 4;
/// The most entries of a row that are used with every column of B before the next ones.
const PIECE: usize = 512;
/// How far prefetching runs ahead, if a tile is smaller than this.
const PREFETCH_BYTES: usize = 16 << 10;

/// Gives `sums` the product of a row-major A and a column-major B.
pub(in crate::product) fn add_inner_products<T: Scalar, S: Simd<T>, C: Sums<T, S>>(
    simd: S,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    sums: &mut C,
) {
    assert!(a.order() == Order::RowMajor && b.order() == Order::ColumnMajor && a.columns() == b.rows());
    if a.columns() == 0 || b.columns() == 0 {
        return;
    }
    let line = 2 * S::LANES;
    let piece = a.columns().div_ceil(a.columns().div_ceil(PIECE)).next_multiple_of(line);
    let rows_ahead = ROWS * (PREFETCH_BYTES / (ROWS * piece * size_of::<T>())).max(1);
    let groups = b.columns().div_ceil(C::IN_REGISTERS / ROWS);
    let group_width = b.columns().div_ceil(groups);
    let pace = line.div_ceil(groups);
    let stride = a.raw().1;
    simd.vectorized(
        #[inline(always)]
        || {
            for top in (0..a.rows()).step_by(ROWS) {
                let mut start = 0;
                while start < a.columns() {
                    let depth = start..a.columns().min(start + piece);
                    let is_last_piece = depth.end == a.columns();
                    let mut tile = Tile {
                        a: a.part(top..a.rows().min(top + ROWS), depth.clone()),
                        b: b.part(depth.clone(), ..),
                        top,
                        ahead: if is_last_piece { (rows_ahead * stride).wrapping_sub(start) } else { piece },
                        pace,
                    };
                    let mut left = 0;
                    while left < b.columns() {
                        let width = group_width.min(b.columns() - left);
                        match width {
                            3 if C::IN_REGISTERS >= 3 * ROWS => tile.add::<S, C, 3>(simd, left, sums),
                            2 if C::IN_REGISTERS >= 2 * ROWS => tile.add::<S, C, 2>(simd, left, sums),
                            _ => tile.add::<S, C, 1>(simd, left, sums),
                        }
                        left += width;
                    }
                    start = depth.end;
                }
            }
        },
    );
}

/// A piece of at most [`ROWS`] rows of A. It stays in the first-level cache while each group of columns of B passes by.
struct Tile<'a, T> {
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    /// Its first row in the whole product.
    top: usize,
    /// The distance from the start of each row to the next entry that is prefetched.
    ahead: usize,
    /// The entries by which prefetching moves on for each cache line that is read. Every group of columns prefetches its
    /// share of a later tile, so that memory is never idle.
    pace: usize,
}

impl<T: Scalar> Tile<'_, T> {
    /// Gives `sums` the products with `COLUMNS` columns of B from `left` on.
    #[inline(always)]
    fn add<S: Simd<T>, C: Sums<T, S>, const COLUMNS: usize>(&mut self, simd: S, left: usize, sums: &mut C) {
        let depth = self.a.columns();
        let last_row = self.a.rows() - 1;
        // Rows past the end repeat the last one, and their sums are dropped.
        let mut rows = [&[][..]; ROWS];
        let mut columns = [&[][..]; COLUMNS];
        let mut running = [[sums.start_entry(simd, self.top, left); ROWS]; COLUMNS];
        for i in 0..ROWS {
            rows[i] = self.a.line(i.min(last_row));
            for j in 0..COLUMNS {
                columns[j] = self.b.line(left + j);
                running[j][i] = sums.start_entry(simd, self.top + i.min(last_row), left + j);
            }
        }

        let mut start = 0;
        while start + 2 * S::LANES <= depth {
            for row in rows {
                simd.prefetch(row.as_ptr().wrapping_add(self.ahead));
            }
            self.ahead = self.ahead.wrapping_add(self.pace);
            for _ in 0..2 {
                // SAFETY: the rows and the columns have `depth` entries, within which the loop stays.
                unsafe {
                    add_step::<T, S, C, COLUMNS>(simd, rows, columns, start..start + S::LANES, &mut running)
                };
                start += S::LANES;
            }
        }
        while start < depth {
            let end = depth.min(start + S::LANES);
            // SAFETY: as above.
            unsafe { add_step::<T, S, C, COLUMNS>(simd, rows, columns, start..end, &mut running) };
            start = end;
        }

        for j in 0..COLUMNS {
            sums.finish_entries(simd, self.top..self.top + self.a.rows(), left + j, running[j]);
        }
    }
}

/// Adds the `terms`, which are at most one vector, to the sums of every row with every column.
///
/// # Safety
/// `terms` lies within all `rows` and `columns`.
#[inline(always)]
unsafe fn add_step<T: Scalar, S: Simd<T>, C: Sums<T, S>, const COLUMNS: usize>(
    simd: S,
    rows: [&[T]; ROWS],
    columns: [&[T]; COLUMNS],
    terms: Range<usize>,
    running: &mut [[C::Running; ROWS]; COLUMNS],
) {
    let mut of_b = [simd.splat(T::ZERO); COLUMNS];
    for j in 0..COLUMNS {
        // SAFETY: the caller vouches for the range.
        of_b[j] = simd.load(unsafe { columns[j].get_unchecked(terms.clone()) });
    }
    for i in 0..ROWS {
        // SAFETY: as above.
        let of_a = simd.load(unsafe { rows[i].get_unchecked(terms.clone()) });
        for j in 0..COLUMNS {
            running[j][i] = C::add_terms(simd, running[j][i], of_a, of_b[j]);
        }
    }
}
