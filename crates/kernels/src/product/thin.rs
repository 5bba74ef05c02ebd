//! Products with a few columns. Memory sets their speed, so A is read once where it lies, without packing.

use std::ops::Range;

use super::in_place::{Simd, Sums, add_combinations, add_inner_products, with_simd};
use crate::memory::Buffer;
use crate::threads::recording;
use crate::{Cpu, MatMut, MatRef, Order, Precision, Scalar, vector};

/// Terms summed on their own before they join C, which keeps rounding errors from growing with the depth.
pub(super) const DEPTH: usize = 512;
/// So few terms of a column-major A join C as they come.
const SHALLOW: usize = 32;
/// Rows of a column-major A whose sums are held at a time.
const HEIGHT: usize = 4096;
/// With more real columns than this, packing A pays, since the packed kernels can use wider vectors.
const MOST_COLUMNS: usize = 24;

pub(super) fn suits<T: Scalar>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> bool {
    b.columns() * T::PARTS <= MOST_COLUMNS
        && (a.order() == Order::ColumnMajor || b.order() == Order::ColumnMajor)
}

/// C ← C − A·B for a real, column-major C, where [`suits`] holds.
pub(super) fn subtract<T: Scalar>(cpu: Cpu, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    recording::count_traffic(a.rows() * a.columns() * size_of::<T>());
    if T::PRECISION == Precision::F64 {
        subtract_f64(cpu, a.with_type(), b.with_type(), c.with_type());
    } else {
        subtract_f32(cpu, a.with_type(), b.with_type(), c.with_type());
    }
}

#[inline(never)]
fn subtract_f64(cpu: Cpu, a: MatRef<'_, f64>, b: MatRef<'_, f64>, c: MatMut<'_, f64>) {
    with_simd!(cpu, |simd| subtract_real(cpu, simd, a, b, c));
}

#[inline(never)]
fn subtract_f32(cpu: Cpu, a: MatRef<'_, f32>, b: MatRef<'_, f32>, c: MatMut<'_, f32>) {
    with_simd!(cpu, |simd| subtract_real(cpu, simd, a, b, c));
}

fn subtract_real<T: Scalar>(
    cpu: Cpu,
    simd: impl Simd<T>,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    c: MatMut<'_, T>,
) {
    if a.order() == Order::RowMajor {
        return add_inner_products(simd, a, b, &mut Difference(c));
    }
    if a.columns() <= SHALLOW {
        return add_combinations(simd, a, b, &mut Difference(c));
    }
    // An odd number of cache lines between the columns spreads them over the sets of the cache.
    let line = 64 / size_of::<T>();
    let stride = (c.rows().min(HEIGHT).div_ceil(line) | 1) * line;
    let mut values = Buffer::default();
    let values = values.at_least(b.columns() * stride);
    for (rows, mut c) in c.row_chunks(HEIGHT) {
        for start in (0..a.columns()).step_by(DEPTH) {
            let depth = start..a.columns().min(start + DEPTH);
            values.fill(T::ZERO);
            let mut sums = Difference(
                MatMut::new(values, stride, b.columns(), Order::ColumnMajor).part(..rows.len(), ..),
            );
            add_combinations(simd, a.part(rows.clone(), depth.clone()), b.part(depth, ..), &mut sums);
            for (column, sums) in sums.0.view().lines().enumerate() {
                vector::add_multiple(cpu, c.line(column), T::ONE, sums);
            }
        }
    }
}

/// A matrix from which the product is subtracted.
struct Difference<'a, T>(MatMut<'a, T>);

impl<T: Scalar, S: Simd<T>> Sums<T, S> for Difference<'_, T> {
    type Running = S::Vector;
    const IN_REGISTERS: usize = 12;

    #[inline(always)]
    fn add_terms(simd: S, running: S::Vector, a: S::Vector, b: S::Vector) -> S::Vector {
        simd.multiply_add(a, b, running)
    }

    #[inline(always)]
    fn start_entry(&self, simd: S, _: usize, _: usize) -> S::Vector {
        simd.splat(T::ZERO)
    }

    #[inline(always)]
    fn finish_entries(&mut self, simd: S, rows: Range<usize>, column: usize, running: [S::Vector; 4]) {
        let totals = simd.totals(running);
        let entries = &mut self.0.line(column)[rows];
        match entries.first_chunk_mut::<4>() {
            Some(entries) => *entries = std::array::from_fn(|row| entries[row] - totals[row]),
            None => entries.iter_mut().zip(totals).for_each(|(entry, total)| *entry -= total),
        }
    }

    #[inline(always)]
    fn start_run(&self, simd: S, _: Range<usize>, _: usize) -> S::Vector {
        simd.splat(T::ZERO)
    }

    #[inline(always)]
    fn finish_run(&mut self, simd: S, rows: Range<usize>, column: usize, running: S::Vector) {
        let entries = &mut self.0.line(column)[rows];
        simd.store(simd.subtract(simd.load(entries), running), entries);
    }
}
