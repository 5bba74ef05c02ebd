//! Products that are right to about twice the precision of `f64`, for residuals.
//!
//! Each running sum starts from an *offset* that is far larger than its terms. Then the part of a term that the
//! sum absorbs is the exact difference of two sums, and one fused multiply-add gives the part that was rounded
//! away. That is four operations a term, where a two-product and a two-sum take ten.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::in_place::{Simd, Sums, add_combinations, add_inner_products, with_simd};
use crate::threads::recording;
use crate::{Cpu, MatMut, MatRef, Order, Wide};

/// A sum then stays within a quarter of its offset, so the difference of two is exact by Sterbenz's lemma.
const OFFSET_OVER_BOUND: f64 = 4.0;

/// The matrix of sums `high + low`, column-major.
///
/// Every `high` is a multiple of a unit that depends only on its bound. So the `high` of partial products with the
/// same bounds, on other ranks too, add up without rounding.
#[derive(Debug)]
pub struct SplitSums<'a, W> {
    /// For each entry, no less than the sum of the sizes of its terms.
    pub bounds: MatRef<'a, f64>,
    /// The leading parts.
    pub high: MatMut<'a, W>,
    /// What the leading parts leave out.
    pub low: MatMut<'a, W>,
}

/// Adds A·B to `sums`, on the calling thread. B is column-major.
///
/// The error of an entry is below 8·k²·2⁻¹⁰⁶ times its bound, for k terms. Every instruction set gives the same bits.
pub fn add_compensated_product<W: Wide>(
    cpu: Cpu,
    a: MatRef<'_, W>,
    b: MatRef<'_, W>,
    sums: SplitSums<'_, W>,
) {
    assert_eq!((a.rows(), a.columns(), b.columns()), (sums.high.rows(), b.rows(), sums.high.columns()));
    let orders = [b.order(), sums.bounds.order(), sums.high.order(), sums.low.order()];
    assert!(orders == [Order::ColumnMajor; 4]);
    recording::count_traffic(a.rows() * a.columns() * size_of::<W>());
    if W::PARTS == 1 {
        let sums = SplitSums { bounds: sums.bounds, high: sums.high.in_parts(), low: sums.low.in_parts() };
        add_real_product(cpu, a.in_parts(), b.in_parts(), sums);
    } else {
        add_complex_product(cpu, a, b, sums);
    }
}

/// Reads A as a real matrix where it lies, against two real columns for each column of B.
fn add_complex_product<W: Wide>(cpu: Cpu, a: MatRef<'_, W>, b: MatRef<'_, W>, mut sums: SplitSums<'_, W>) {
    let real_a = a.in_parts();
    let is_by_rows = a.order() == Order::RowMajor;
    let real_rows = real_a.rows();
    let real_columns = 2 * b.columns();

    let mut weights = Vec::with_capacity(real_a.columns() * real_columns);
    let mut bounds = Vec::with_capacity(real_rows * real_columns);
    for (column, line) in b.lines().enumerate() {
        let entries: &[[f64; 2]] = cast_slice(line);
        if is_by_rows {
            weights.extend(entries.iter().flat_map(|&[real, imaginary]| [real, -imaginary]));
            weights.extend(entries.iter().flat_map(|&[real, imaginary]| [imaginary, real]));
        } else {
            weights.extend(entries.iter().map(|&[real, _]| real));
            weights.extend(entries.iter().map(|&[_, imaginary]| imaginary));
        }
        for _ in 0..2 {
            bounds.extend((0..real_rows).map(|row| sums.bounds[(row * a.rows() / real_rows, column)]));
        }
    }

    let mut high = vec![0.0; real_rows * real_columns];
    let mut low = vec![0.0; real_rows * real_columns];
    let real_sums = SplitSums {
        bounds: MatRef::new(&bounds, real_rows, real_columns, Order::ColumnMajor),
        high: MatMut::new(&mut high, real_rows, real_columns, Order::ColumnMajor),
        low: MatMut::new(&mut low, real_rows, real_columns, Order::ColumnMajor),
    };
    let real_b = MatRef::new(&weights, real_a.columns(), real_columns, Order::ColumnMajor);
    add_real_product(cpu, real_a, real_b, real_sums);

    for (real_parts, target) in [(high, &mut sums.high), (low, &mut sums.low)] {
        for column in 0..b.columns() {
            let (first, second) = real_parts[2 * column * real_rows..].split_at(real_rows);
            let entries: &mut [[f64; 2]] = cast_slice_mut(target.line(column));
            for (row, [real, imaginary]) in entries.iter_mut().enumerate() {
                if is_by_rows {
                    *real += first[row];
                    *imaginary += second[row];
                } else {
                    *real += first[2 * row] - second[2 * row + 1];
                    *imaginary += first[2 * row + 1] + second[2 * row];
                }
            }
        }
    }
}

fn add_real_product(cpu: Cpu, a: MatRef<'_, f64>, b: MatRef<'_, f64>, mut sums: SplitSums<'_, f64>) {
    with_simd!(cpu, |simd| match a.order() {
        Order::RowMajor => add_inner_products(simd, a, b, &mut sums),
        Order::ColumnMajor => add_combinations(simd, a, b, &mut sums),
    });
}

/// Running sums, side by side in the lanes of a vector.
#[derive(Clone, Copy)]
pub(super) struct Shifted<V> {
    /// The offset, and the leading parts of the terms.
    high: V,
    low: V,
}

impl SplitSums<'_, f64> {
    /// The offset of one entry, in every lane.
    #[inline(always)]
    fn offset_of_entry<S: Simd<f64>>(&self, simd: S, row: usize, column: usize) -> S::Vector {
        simd.splat(OFFSET_OVER_BOUND * self.bounds[(row, column)])
    }

    /// The offsets of `rows`, one in each lane.
    #[inline(always)]
    fn offsets_of_run<S: Simd<f64>>(&self, simd: S, rows: Range<usize>, column: usize) -> S::Vector {
        simd.multiply(simd.splat(OFFSET_OVER_BOUND), simd.load(&self.bounds.line(column)[rows]))
    }

    #[inline(always)]
    fn add_run<S: Simd<f64>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        column: usize,
        high: S::Vector,
        low: S::Vector,
    ) {
        let entries = &mut self.high.line(column)[rows.clone()];
        simd.store(simd.add(simd.load(entries), high), entries);
        let entries = &mut self.low.line(column)[rows];
        simd.store(simd.add(simd.load(entries), low), entries);
    }
}

impl<S: Simd<f64>> Sums<f64, S> for SplitSums<'_, f64> {
    type Running = Shifted<S::Vector>;
    const IN_REGISTERS: usize = 4;

    #[inline(always)]
    fn add_terms(simd: S, running: Self::Running, a: S::Vector, b: S::Vector) -> Self::Running {
        let high = simd.fused_multiply_add(a, b, running.high);
        let rounded_away = simd.fused_multiply_add(a, b, simd.subtract(running.high, high));
        Shifted { high, low: simd.add(running.low, rounded_away) }
    }

    #[inline(always)]
    fn start_entry(&self, simd: S, row: usize, column: usize) -> Self::Running {
        Shifted { high: self.offset_of_entry(simd, row, column), low: simd.splat(0.0) }
    }

    #[inline(always)]
    fn finish_entries(&mut self, simd: S, rows: Range<usize>, column: usize, running: [Self::Running; 4]) {
        let mut high = [simd.splat(0.0); 4];
        let mut low = high;
        for (index, running) in running.into_iter().enumerate() {
            let row = (rows.start + index).min(rows.end - 1);
            high[index] = simd.subtract(running.high, self.offset_of_entry(simd, row, column));
            low[index] = running.low;
        }
        self.add_run(simd, rows, column, simd.load(&simd.totals(high)), simd.load(&simd.totals(low)));
    }

    #[inline(always)]
    fn start_run(&self, simd: S, rows: Range<usize>, column: usize) -> Self::Running {
        Shifted { high: self.offsets_of_run(simd, rows, column), low: simd.splat(0.0) }
    }

    #[inline(always)]
    fn finish_run(&mut self, simd: S, rows: Range<usize>, column: usize, running: Self::Running) {
        let high = simd.subtract(running.high, self.offsets_of_run(simd, rows.clone(), column));
        self.add_run(simd, rows, column, high, running.low);
    }
}
