//! The forward pass.

use halfstep_kernels::embedding::{Pooler, Rows};
use halfstep_kernels::{Machine, MatMut, Order};

use crate::error::expect_size;
use crate::{Batch, Error, PARALLEL_BYTES};

/// Pools each bag. `out` gets one row for each bag, with the tables' results side by side.
pub fn look_up(machine: &Machine, tables: &[Rows<'_>], batch: &Batch, out: &mut [f32]) -> Result<(), Error> {
    let (width, bytes) = batch.measure(tables.iter().copied())?;
    expect_size("the length of the output", batch.bags().saturating_mul(width), out.len())?;
    let machine = machine.parallel_if(bytes >= PARALLEL_BYTES);
    // Whole tables, where there are enough, keep each one's popular rows in a single core's cache.
    let pieces =
        if machine.team.size() == 1 { 1 } else { (4 * machine.team.size()).div_ceil(tables.len().max(1)) };
    let mut rest = Some(MatMut::new(out, batch.bags(), width, Order::RowMajor));
    let tasks = tables.iter().zip(&batch.tables).flat_map(|(&table, entries)| {
        let (own, after) = rest.take().expect("it was put back").split_columns(table.dim());
        rest = Some(after);
        own.row_chunks(batch.bags().div_ceil(pieces).max(1)).map(move |piece| (table, entries, piece))
    });
    machine.team.for_each(tasks, |(table, entries, (bags, out))| {
        let pooler = Pooler::new(machine.cpu, table, entries.weights.as_deref(), entries.mean, None);
        pooler.pool(entries.bags().part(bags), out);
    });
    Ok(())
}
