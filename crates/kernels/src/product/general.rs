//! The product of matrices in any order, at their own precision.

use std::cell::RefCell;

use super::{Packing, complex, thin};
use crate::{Cpu, Machine, MatMut, MatRef, Order, Scalar, vector};

/// The depth of one sweep. It fixes the order of summation, so it does not follow the cache's size.
const DEPTH: usize = 256;
/// Rows of A packed at a time.
const ROWS: usize = 768;
/// Multiply-adds that pay for handing a task to another thread. Entries read by a thin product count as 8.
const TASK_WORK: usize = 1 << 19;

/// C ← C − A·B. The bits depend on the shapes and the instruction set, never on the number of threads.
pub fn subtract_product<T: Scalar>(machine: &Machine, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    assert_eq!((a.rows(), a.columns(), b.columns()), (c.rows(), b.rows(), c.columns()));
    if c.order() == Order::RowMajor {
        return subtract_product(machine, b.transposed(), a.transposed(), c.transposed());
    }
    let cpu = machine.cpu;
    let is_thin = thin::suits(a, b);
    if T::PARTS == 2 && is_thin {
        return complex::subtract_thin(machine, a, b, c);
    }
    let is_thin = T::PARTS == 1 && is_thin;
    if is_thin && a.order() == Order::ColumnMajor && a.rows() <= thin::DEPTH && a.columns() > thin::DEPTH {
        return subtract_flat(machine, a, b, c);
    }
    let serial = |a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>| match is_thin {
        true => thin::subtract(cpu, a, b, c),
        false => subtract_by_tiles(cpu, b.transposed(), a.transposed(), c.transposed()),
    };
    let work = c.rows().saturating_mul(a.columns()).saturating_mul(c.columns().max(8) * T::PARTS.pow(2));
    let tasks = if machine.team.size() == 1 { 1 } else { (work / TASK_WORK).min(machine.team.size()) };
    if tasks <= 1 {
        serial(a, b, c);
    } else if is_thin || c.rows() >= c.columns() {
        let size = c.rows().div_ceil(tasks).next_multiple_of(64);
        machine.team.for_each(c.row_chunks(size), |(rows, c)| serial(a.part(rows, ..), b, c));
    } else {
        let size = c.columns().div_ceil(tasks).next_multiple_of(12);
        machine.team.for_each(c.column_chunks(size), |(columns, c)| serial(a, b.part(.., columns), c));
    }
}

/// For a thin product whose A has short columns. Cutting those would spoil the prefetching, so threads share out
/// the depth instead, and their sums are added in order.
fn subtract_flat<T: Scalar>(machine: &Machine, a: MatRef<'_, T>, b: MatRef<'_, T>, mut c: MatMut<'_, T>) {
    let (rows, columns) = (c.rows(), c.columns());
    let parts = machine.team.map((0..a.columns()).step_by(thin::DEPTH), |start| {
        let depth = start..a.columns().min(start + thin::DEPTH);
        let mut part = vec![T::ZERO; rows * columns];
        let sums = MatMut::new(&mut part, rows, columns, Order::ColumnMajor);
        thin::subtract(machine.cpu, a.part(.., depth.clone()), b.part(depth, ..), sums);
        part
    });
    for part in parts {
        (0..columns)
            .for_each(|j| vector::add_multiple(machine.cpu, c.line(j), T::ONE, &part[j * rows..][..rows]));
    }
}

fn subtract_by_tiles<T: Scalar>(cpu: Cpu, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    thread_local! {
        static PACKING: RefCell<Packing> = RefCell::default();
    }
    PACKING.with_borrow_mut(|packing| {
        c.row_chunks(ROWS)
            .for_each(|(rows, c)| packing.subtract(cpu, DEPTH / T::PARTS, a.part(rows, ..), b, c));
    });
}
