//! The forward pass.

use halfstep_kernels::embedding::{Pooler, Rows};
use halfstep_kernels::{DefaultFloatMode, Machine, MatMut, Order};

use crate::error::expect_size;
use crate::limits::PARALLEL_BYTES;
use crate::{Batch, Error};

const TASKS_PER_THREAD: usize = 4;

/// Pools each bag. `out` gets one row for each bag, with the features' results side by side.
pub fn look_up(machine: &Machine, tables: &[Rows<'_>], batch: &Batch, out: &mut [f32]) -> Result<(), Error> {
    let _mode = DefaultFloatMode::enter();
    let bytes = batch.measure(tables.iter().copied())?;
    expect_size("the length of the output", batch.bags().saturating_mul(batch.width()), out.len())?;
    let machine = machine.parallel_if(bytes >= PARALLEL_BYTES);
    // Whole features, where there are enough, keep each table's popular rows in a single core's cache.
    let pieces = match machine.team.size() {
        1 => 1,
        threads => (TASKS_PER_THREAD * threads).div_ceil(batch.features.len().max(1)),
    };
    let height = batch.bags().div_ceil(pieces).max(1);

    let mut rest = Some(MatMut::new(out, batch.bags(), batch.width(), Order::RowMajor));
    let tasks = batch.features.iter().flat_map(|&place| {
        let (own, after) = rest.take().expect("it was put back").split_columns(tables[place.table].dim());
        rest = Some(after);
        own.row_chunks(height).map(move |(bags, out)| (place, bags, out))
    });
    machine.team.for_each(tasks, |(place, bags, out)| {
        let entries = &batch.tables[place.table];
        let first = place.slot * batch.bags();
        let pooler =
            Pooler::new(machine.cpu, tables[place.table], entries.weights.as_deref(), entries.mean, None);
        pooler.pool(entries.bags().part(first + bags.start..first + bags.end), out);
    });
    Ok(())
}
