//! Products with a few columns. Memory sets their speed, so A is read once where it lies, without packing.

use crate::vector::{add_lanes, multiply_add};
use crate::{Cpu, MatMut, MatRef, Order, Scalar};

// Hardware prefetchers follow a few long runs far better than short neighbouring ones. So the lines of A that
// are read side by side are taken far apart, and each then runs on into the line after it.

/// Terms summed on their own before they join C, which keeps rounding errors from growing with the depth.
pub(super) const DEPTH: usize = 512;
/// Columns of a column-major A that are read side by side.
const STREAMS: usize = 8;
/// Rows of a column-major A whose sums are held at a time.
const HEIGHT: usize = 4096;

pub(super) fn suits<T>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> bool {
    b.columns() <= 4 && (a.order() == Order::ColumnMajor || b.order() == Order::ColumnMajor)
}

/// C ← C − A·B for a column-major C, where [`suits`] holds.
pub(super) fn subtract<T: Scalar>(cpu: Cpu, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    match c.columns() {
        0 => {}
        1 => subtract_columns::<T, 1>(cpu, a, b, c),
        2 => subtract_columns::<T, 2>(cpu, a, b, c),
        3 => subtract_columns::<T, 3>(cpu, a, b, c),
        _ => subtract_columns::<T, 4>(cpu, a, b, c),
    }
}

fn subtract_columns<T: Scalar, const K: usize>(
    cpu: Cpu,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    c: MatMut<'_, T>,
) {
    match a.order() {
        Order::RowMajor if size_of::<T>() == 4 => by_rows::<T, K, 16>(cpu, a, b, c),
        Order::RowMajor => by_rows::<T, K, 8>(cpu, a, b, c),
        Order::ColumnMajor if a.columns() <= STREAMS => combine::<T, K>(cpu, a, b, 0..a.columns(), c),
        Order::ColumnMajor => by_columns::<T, K>(cpu, a, b, c),
    }
}

/// Inner products of the rows of A, a few at a time, with the columns of B.
fn by_rows<T: Scalar, const K: usize, const LANES: usize>(
    cpu: Cpu,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    mut c: MatMut<'_, T>,
) {
    const ROWS: usize = 4;
    let spacing = a.rows().div_ceil(ROWS);
    for top in 0..spacing {
        for start in (0..a.columns()).step_by(DEPTH) {
            let depth = start..a.columns().min(start + DEPTH);
            // Rows past the end repeat the last one, and their sums are dropped.
            let rows: [_; ROWS] =
                std::array::from_fn(|i| &a.line((top + i * spacing).min(a.rows() - 1))[depth.clone()]);
            let columns: [_; K] = std::array::from_fn(|j| &b.line(j)[depth.clone()]);
            let sums = lane_sums::<T, ROWS, K, LANES>(cpu, rows, columns);
            let whole = depth.len() / LANES * LANES;
            for ((i, row), sums) in (top..a.rows()).step_by(spacing).zip(rows).zip(sums) {
                for (j, lanes) in sums.into_iter().enumerate() {
                    let tail = row[whole..].iter().zip(&columns[j][whole..]);
                    c.line(j)[i] -= tail.fold(add_lanes(lanes), |sum, (&a, &b)| sum + a * b);
                }
            }
        }
    }
}

#[inline(always)]
fn lane_sums<T: Scalar, const ROWS: usize, const K: usize, const LANES: usize>(
    cpu: Cpu,
    rows: [&[T]; ROWS],
    columns: [&[T]; K],
) -> [[[T; LANES]; K]; ROWS] {
    cpu.vectorized(
        #[inline(always)]
        || {
            let steps = columns[0].len() / LANES;
            let rows = rows.map(|row| &row.as_chunks::<LANES>().0[..steps]);
            let columns = columns.map(|column| &column.as_chunks::<LANES>().0[..steps]);
            let mut sums = [[[T::ZERO; LANES]; K]; ROWS];
            for step in 0..steps {
                for i in 0..ROWS {
                    for j in 0..K {
                        sums[i][j] = multiply_add(sums[i][j], rows[i][step], columns[j][step]);
                    }
                }
            }
            sums
        },
    )
}

/// Combinations of the columns of A.
fn by_columns<T: Scalar, const K: usize>(cpu: Cpu, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    let mut values = vec![T::ZERO; K * c.rows().min(HEIGHT)];
    for (rows, mut c) in c.row_chunks(HEIGHT) {
        for start in (0..a.columns()).step_by(DEPTH) {
            values.fill(T::ZERO);
            let mut sums = MatMut::new(&mut values, rows.len(), K, Order::ColumnMajor);
            let depth = start..a.columns().min(start + DEPTH);
            let spacing = depth.len().div_ceil(STREAMS);
            for first in start..start + spacing {
                let columns = (first..depth.end).step_by(spacing);
                combine::<T, K>(cpu, a.part(rows.clone(), ..), b, columns, sums.reborrow());
            }
            (0..K).for_each(|j| crate::vector::add_multiple(cpu, c.line(j), T::ONE, sums.line(j)));
        }
    }
}

/// C ← C − A·B for at most [`STREAMS`] `columns` of A.
fn combine<T: Scalar, const K: usize>(
    cpu: Cpu,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    columns: impl ExactSizeIterator<Item = usize>,
    mut c: MatMut<'_, T>,
) {
    cpu.vectorized(
        #[inline(always)]
        || {
            let mut terms = [(&[][..], [T::ZERO; K]); STREAMS];
            let terms = &mut terms[..columns.len()];
            for (k, term) in columns.zip(&mut *terms) {
                *term = (a.line(k), std::array::from_fn(|j| b[(k, j)]));
            }
            // With more sums than this, the compiler keeps them in memory.
            let done = if K <= 2 {
                combine_from::<T, K, 32>(0, terms, &mut c)
            } else {
                combine_from::<T, K, 16>(0, terms, &mut c)
            };
            let done = combine_from::<T, K, 8>(done, terms, &mut c);
            combine_from::<T, K, 1>(done, terms, &mut c);
        },
    );
}

/// Handles as many whole runs of `LANES` rows as follow `row`, and returns the row after them.
#[inline(always)]
fn combine_from<T: Scalar, const K: usize, const LANES: usize>(
    mut row: usize,
    terms: &[(&[T], [T; K])],
    c: &mut MatMut<'_, T>,
) -> usize {
    while row + LANES <= c.rows() {
        let mut sums = [[T::ZERO; LANES]; K];
        for (column, weights) in terms {
            let run = column[row..row + LANES].as_chunks::<LANES>().0[0];
            for j in 0..K {
                sums[j] = multiply_add(sums[j], run, [weights[j]; LANES]);
            }
        }
        for (j, sums) in sums.iter().enumerate() {
            c.line(j)[row..row + LANES].iter_mut().zip(sums).for_each(|(c, &sum)| *c -= sum);
        }
        row += LANES;
    }
    row
}
