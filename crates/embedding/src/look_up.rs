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
    // Threads take whole rows of the output, so that no two write to one cache line.
    let pieces = if machine.team.size() == 1 { 1 } else { 4 * machine.team.size() };
    let out = MatMut::new(out, batch.bags(), width, Order::RowMajor);
    machine.team.for_each(out.row_chunks(batch.bags().div_ceil(pieces).max(1)), |(bags, mut out)| {
        for (&table, entries) in tables.iter().zip(&batch.tables) {
            let (own, rest) = out.split_columns(table.dim());
            let pooler = Pooler::new(machine.cpu, table, entries.weights.as_deref(), entries.mean, None);
            pooler.pool(entries.bags().part(bags.clone()), own);
            out = rest;
        }
    });
    Ok(())
}
