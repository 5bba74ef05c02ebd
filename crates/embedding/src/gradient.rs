//! The gradient of a look-up's output: its checks, and one table's part of it.

use std::sync::atomic::{AtomicBool, Ordering};

use halfstep_kernels::memory::Arena;
use halfstep_kernels::{Cpu, Machine, MatMut, MatRef, Order, copy, vector};

use crate::batch::Entries;
use crate::error::expect_size;
use crate::{Batch, Error, PARALLEL_BYTES};

/// Beyond this, squares overflow in the optimizer's state, and a row would stop learning without a sign.
pub(crate) const LARGEST_GRADIENT: f32 = 1e15;

impl Batch {
    /// Checks the shape and the values of a gradient for tables whose dims add up to `width`.
    pub fn check_gradient(
        &self,
        machine: &Machine,
        gradient: MatRef<'_, f32>,
        width: usize,
    ) -> Result<(), Error> {
        expect_size("the gradient's rows, one for each bag,", self.bags(), gradient.rows())?;
        expect_size("the gradient's columns", width, gradient.columns())?;
        let (cpu, rows) = (machine.cpu, gradient.rows());
        let weights = self.tables.iter().flat_map(|entries| &entries.weights);
        let limit =
            LARGEST_GRADIENT / weights.map(|weights| vector::largest(cpu, weights)).fold(1.0, f32::max);
        let fits = |values: &[f32]| vector::largest(cpu, values) <= limit;

        let height = (PARALLEL_BYTES / size_of::<f32>()).div_ceil(width.max(1));
        let pieces = (0..rows).step_by(height).map(|top| gradient.part(top..rows.min(top + height), ..));
        let all_fit = AtomicBool::new(true);
        machine.team.for_each(pieces, |piece| {
            let verdict = piece.without_gaps().map_or_else(|| piece.lines().all(fits), fits);
            all_fit.fetch_and(verdict, Ordering::Relaxed);
        });
        if all_fit.into_inner() {
            return Ok(());
        }
        let mut places = (0..rows).flat_map(|row| (0..width).map(move |column| (row, column)));
        let (row, column) = places.find(|&place| !fits(&[gradient[place]])).unwrap_or_default();
        Err(Error::Gradient { row, column, value: gradient[(row, column)] })
    }
}

/// The gradient of each bag's sum, row after row without gaps. It is put into the arena unless it is that already.
///
/// Rows that lie a power of two apart, as those of one table among several often do, would crowd into a few of
/// the cache's sets.
pub(crate) fn of_sums<'a>(
    cpu: Cpu,
    entries: &Entries,
    gradient: MatRef<'a, f32>,
    arena: &mut Arena<'a>,
) -> &'a [f32] {
    if let Some(values) =
        gradient.without_gaps().filter(|_| gradient.order() == Order::RowMajor && !entries.mean)
    {
        return values;
    }
    let (bags, dim) = (gradient.rows(), gradient.columns());
    let values = arena.take(bags * dim);
    copy(cpu, gradient, MatMut::new(values, bags, dim, Order::RowMajor));
    for (row, bag) in values.chunks_mut(dim).zip(entries.bags().entries()).take_while(|_| entries.mean) {
        let reciprocal = 1.0 / bag.len().max(1) as f32;
        row.iter_mut().for_each(|value| *value *= reciprocal);
    }
    values
}
