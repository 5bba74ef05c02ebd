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

use crate::cpu::ALL_TILES;
use crate::memory::Buffer;
use crate::{Cpu, MatRef, Order, Scalar};

/// Rows of A, or columns of B, that are in real form at a time. They fill whole strips of every family,
/// since a complex column of B is two real ones.
pub(super) const LANES: usize = ALL_TILES.common_multiple / 2;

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
