//! Shares a product out among threads.

use std::cell::RefCell;

use super::serial::Packing;
use super::thin;
use crate::{Cpu, Machine, MatMut, MatRef, Order, Scalar, vector};

/// The depth of one sweep. It fixes the order of summation, so it does not follow the cache's size.
const DEPTH: usize = 256;
/// Rows of A that are packed at a time.
const PACKED_ROWS: usize = 768;
/// Multiply-adds that pay for handing a task to another thread.
const TASK_WORK: usize = 1 << 19;
/// Reading an entry of A from memory takes as long as this many multiply-adds.
const WORK_OF_READING: usize = 16;
/// Rows of a column-major C that fill whole cache lines and vectors.
const ROW_GRANULE: usize = 64;
/// A task streams a column-major A well only if its part of each column has this many bytes.
const STREAMED_BYTES: usize = 8 << 10;

/// How many threads a product is worth.
#[derive(Clone, Copy, Debug)]
pub struct ProductSplit {
    /// The threads that get work, at least one.
    pub threads: usize,
}

impl ProductSplit {
    /// The split of A·B among at most `most_threads`.
    pub fn new<T: Scalar>(a: MatRef<'_, T>, b: MatRef<'_, T>, most_threads: usize) -> Self {
        let work_for_each_entry = b.columns().max(WORK_OF_READING) * T::PARTS.pow(2);
        let work = (a.rows() * a.columns()).saturating_mul(work_for_each_entry);
        Self { threads: (work / TASK_WORK).clamp(1, most_threads) }
    }

    /// How many of C's `lines` go into one task: about `most` at most, in a multiple of `granule`, and so that every
    /// thread gets the same number of tasks.
    pub fn lines_in_a_task(self, lines: usize, most: usize, granule: usize) -> usize {
        let tasks = lines.div_ceil(most).max(1).next_multiple_of(self.threads);
        lines.div_ceil(tasks).max(1).next_multiple_of(granule)
    }
}

/// C ← C − A·B for a column-major C. A complex product must not be thin.
pub(super) fn subtract<T: Scalar>(machine: &Machine, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    let cpu = machine.cpu;
    let split = ProductSplit::new(a, b, machine.team.size());
    let is_thin = T::PARTS == 1 && thin::suits(a, b);
    if is_thin && a.order() == Order::ColumnMajor && a.columns() > thin::DEPTH {
        let streamed_rows = STREAMED_BYTES / size_of::<T>();
        if split.threads > 1 && a.rows() < split.threads * streamed_rows {
            return subtract_by_depths(machine, a, b, c, streamed_rows);
        }
    }
    let serial = |a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>| {
        if is_thin { thin::subtract(cpu, a, b, c) } else { subtract_by_tiles(cpu, a, b, c) }
    };
    if split.threads == 1 {
        serial(a, b, c);
    } else if is_thin || c.rows() >= c.columns() {
        let height = split.lines_in_a_task(c.rows(), usize::MAX, ROW_GRANULE);
        machine.team.for_each(c.row_chunks(height), |(rows, c)| serial(a.part(rows, ..), b, c));
    } else {
        let width = split.lines_in_a_task(c.columns(), usize::MAX, cpu.tile_rows());
        machine.team.for_each(c.column_chunks(width), |(columns, c)| serial(a, b.part(.., columns), c));
    }
}

/// A thin product whose A has columns too short to give every thread a long run. Threads share out the depth as well,
/// and the partial sums join C in the order in which one thread would add them.
fn subtract_by_depths<T: Scalar>(
    machine: &Machine,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    mut c: MatMut<'_, T>,
    task_rows: usize,
) {
    let rows = c.rows();
    let columns = c.columns();
    let depths = a.columns().div_ceil(thin::DEPTH);
    let mut partial_sums = vec![T::ZERO; depths * rows * columns];
    let all_sums = MatMut::new(&mut partial_sums, rows, depths * columns, Order::ColumnMajor);
    let tasks = all_sums.column_chunks(columns.max(1)).enumerate().flat_map(|(index, (_, sums))| {
        let depth = index * thin::DEPTH..a.columns().min((index + 1) * thin::DEPTH);
        sums.row_chunks(task_rows).map(move |(rows, sums)| (rows, depth.clone(), sums))
    });
    machine.team.for_each(tasks, |(rows, depth, sums)| {
        thin::subtract(machine.cpu, a.part(rows, depth.clone()), b.part(depth, ..), sums);
    });
    for (index, sums) in partial_sums.chunks(rows).enumerate() {
        vector::add_multiple(machine.cpu, c.line(index % columns), T::ONE, sums);
    }
}

/// The kernels want a row-major C, so they compute the transposed product.
fn subtract_by_tiles<T: Scalar>(cpu: Cpu, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    thread_local! {
        static PACKING: RefCell<Packing> = RefCell::default();
    }
    PACKING.with_borrow_mut(|packing| {
        for (rows, c) in c.transposed().row_chunks(PACKED_ROWS) {
            packing.subtract(cpu, DEPTH / T::PARTS, b.transposed().part(rows, ..), a.transposed(), c);
        }
    });
}
