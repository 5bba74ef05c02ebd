//! Complex products as real ones, so that they need no kernels of their own.
//!
//! ```text
//! [ Cᵣ Cᵢ ] −= [ Aᵣ Aᵢ ] · ┌  Bᵣ Bᵢ ┐
//!                          └ −Bᵢ Bᵣ ┘
//! ```
//!
//! With the parts interleaved, the left side is a row-major C as it lies. This is Van Zee's 1m method.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};

use super::subtract_product;
use crate::memory::Buffer;
use crate::{Cpu, Machine, MatMut, MatRef, Order, Scalar};

/// Rows of A, or columns of B, that are in real form at a time. They fill whole strips of every family.
pub(super) const LANES: usize = 96;

/// Calls `work` with [Aᵣ Aᵢ], in the order of `a`.
pub(super) fn with_real_a<T: Scalar>(cpu: Cpu, a: MatRef<'_, T>, work: impl FnOnce(MatRef<'_, T::Real>)) {
    if a.order() == Order::RowMajor {
        return work(a.in_parts());
    }
    with_scratch(2 * a.rows() * a.columns(), |values| {
        doubled(cpu, a, values, |parts, real, imaginary| {
            for ((&[x, y], real), imaginary) in parts.iter().zip(real).zip(imaginary) {
                (*real, *imaginary) = (x, y);
            }
        });
        work(MatRef::new(values, a.rows(), 2 * a.columns(), Order::ColumnMajor));
    });
}

/// Calls `work` with the real form of `b`, in its order.
pub(super) fn with_real_b<T: Scalar>(cpu: Cpu, b: MatRef<'_, T>, work: impl FnOnce(MatRef<'_, T::Real>)) {
    with_scratch(4 * b.rows() * b.columns(), |values| {
        // Two loops, since one with a choice in it does not vectorise.
        match b.order() {
            Order::RowMajor => doubled(cpu, b, values, in_pairs(|[x, y]: [T::Real; 2]| ([x, y], [-y, x]))),
            Order::ColumnMajor => doubled(cpu, b, values, in_pairs(|[x, y]: [T::Real; 2]| ([x, -y], [y, x]))),
        }
        work(MatRef::new(values, 2 * b.rows(), 2 * b.columns(), b.order()));
    });
}

/// Fills two lines with a pair of values each for every entry.
#[inline(always)]
fn in_pairs<R: Scalar>(pairs: impl Fn([R; 2]) -> ([R; 2], [R; 2])) -> impl Fn(&[[R; 2]], &mut [R], &mut [R]) {
    #[inline(always)]
    move |parts, first, second| {
        let lines = first.as_chunks_mut().0.iter_mut().zip(second.as_chunks_mut().0);
        for (&entry, (first, second)) in parts.iter().zip(lines) {
            (*first, *second) = pairs(entry);
        }
    }
}

/// Lets `fill` make two lines of `values` from each line of `matrix`.
#[inline(always)]
fn doubled<T: Scalar>(
    cpu: Cpu,
    matrix: MatRef<'_, T>,
    values: &mut [T::Real],
    fill: impl Fn(&[[T::Real; 2]], &mut [T::Real], &mut [T::Real]),
) {
    let len = values.len() / matrix.lines().count().max(1);
    cpu.vectorized(
        #[inline(always)]
        || {
            for (line, both) in matrix.lines().zip(values.chunks_mut(len.max(1))) {
                let (first, second) = both.split_at_mut(len / 2);
                fill(cast_slice(line), first, second);
            }
        },
    );
}

fn with_scratch<R: Scalar>(len: usize, work: impl FnOnce(&mut [R])) {
    thread_local! {
        static SCRATCH: RefCell<Buffer<u8>> = RefCell::default();
    }
    SCRATCH.with_borrow_mut(|scratch| work(cast_slice_mut(scratch.at_least(len * size_of::<R>()))));
}

/// C ← C − A·B for a column-major C of a few columns. A is read as real where it lies, against two real columns
/// for each of B.
pub(super) fn subtract_thin<T: Scalar>(
    machine: &Machine,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    mut c: MatMut<'_, T>,
) {
    let (real, is_by_rows, count) = (a.in_parts(), a.order() == Order::RowMajor, 2 * b.columns());
    let mut weights = Vec::with_capacity(real.columns() * count);
    for (column, part) in (0..count).map(|index| (index / 2, index % 2)) {
        for [x, y] in (0..b.rows()).map(|row| b[(row, column)].parts().map(T::Real::from_f64)) {
            match is_by_rows {
                true => weights.extend([[x, -y], [y, x]][part]),
                false => weights.push([x, y][part]),
            }
        }
    }
    let mut sums = vec![T::Real::ZERO; real.rows() * count];
    let mut sums = MatMut::new(&mut sums, real.rows(), count, Order::ColumnMajor);
    let weights = MatRef::new(&weights, real.columns(), count, Order::ColumnMajor);
    subtract_product(machine, real, weights, sums.reborrow());

    for column in 0..c.columns() {
        let target = cast_slice_mut::<T, [T::Real; 2]>(c.line(column));
        let [first, second] = [0, 1].map(|part| sums.view().line(2 * column + part));
        machine.cpu.vectorized(
            #[inline(always)]
            || {
                if is_by_rows {
                    for (to, (&x, &y)) in target.iter_mut().zip(first.iter().zip(second)) {
                        *to = [to[0] + x, to[1] + y];
                    }
                    return;
                }
                let (by_real, by_imaginary) = (first.as_chunks::<2>().0, second.as_chunks::<2>().0);
                for (to, (p, q)) in target.iter_mut().zip(by_real.iter().zip(by_imaginary)) {
                    *to = [to[0] + (p[0] - q[1]), to[1] + (p[1] + q[0])];
                }
            },
        );
    }
}
