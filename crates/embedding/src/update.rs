//! The backward pass and the optimizer's step: the checks, and the sharing of tables among threads.

use halfstep_kernels::embedding::{RandomKey, Trainable};
use halfstep_kernels::memory::{Arena, Buffer};
use halfstep_kernels::{Machine, MatRef};

use crate::error::expect_size;
use crate::task::Task;
use crate::{Batch, Error, Optimizer, PARALLEL_BYTES, share};

/// The scratch of updates, in proportion to their batch. It grows as needed, and is worth keeping between them.
#[derive(Debug, Default)]
pub struct Workspace(Vec<Buffer<u8>>);

impl Workspace {
    /// Makes room for `threads` that each update a table of `dim` from so many entries and bags.
    pub fn reserve(&mut self, threads: usize, entries: usize, bags: usize, dim: usize) -> Result<(), Error> {
        self.0.resize_with(threads.max(self.0.len()), Buffer::default);
        // Batches differ a little from step to step.
        let bytes = Task::room(entries.next_multiple_of(entries.next_power_of_two().div_ceil(8)), bags, dim);
        Ok(self.0[..threads].iter_mut().try_for_each(|scratch| scratch.reserve(bytes))?)
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|scratch| scratch.len()).sum()
    }
}

/// Takes step number `step`, from 0. `gradient` has the shape of [`look_up`](crate::look_up())'s output.
pub fn update(
    machine: &Machine,
    workspace: &mut Workspace,
    tables: &mut [Trainable<'_>],
    batch: &Batch,
    gradient: MatRef<'_, f32>,
    optimizer: &Optimizer,
    step: u64,
) -> Result<(), Error> {
    optimizer.check()?;
    if tables.is_empty() {
        return Err(Error::Tables { bags: batch.bags(), tables: 0 });
    }
    let (width, bytes) = batch.measure(tables.iter().map(|table| table.rows.view()))?;
    let machine = machine.parallel_if(bytes >= PARALLEL_BYTES);
    let most_pieces = machine.team.size().div_ceil(tables.len());
    let pieces =
        tables.iter().zip(&batch.tables).map(|(table, entries)| share::pieces(table, entries, most_pieces));
    let threads = pieces.sum::<usize>().min(machine.team.size());
    for (Trainable { rows, row_state, value_state }, entries) in tables.iter().zip(&batch.tables) {
        let (for_rows, for_values) = optimizer.rule.state_lens(rows.view().count(), rows.view().dim());
        expect_size("the length of the rows' state", for_rows, row_state.len())?;
        expect_size("the length of the values' state", for_values, value_state.len())?;
        workspace.reserve(threads, entries.rows.len(), batch.bags(), rows.view().dim())?;
    }
    batch.check_gradient(&machine, gradient, width)?;

    let mut first_column = 0;
    let tasks = tables.iter_mut().zip(&batch.tables).enumerate().flat_map(|(index, (table, entries))| {
        let columns = first_column..first_column + table.rows.view().dim();
        first_column = columns.end;
        let pieces = share::pieces(table, entries, most_pieces);
        let task = Task {
            cpu: machine.cpu,
            entries,
            gradient: gradient.part(.., columns),
            step: optimizer.step(step),
            duplicates: optimizer.duplicates,
            key: RandomKey::new(optimizer.seed, step, index as u64)
                .of_shard(optimizer.shard.unwrap_or((0, 1))),
            is_whole: pieces == 1,
        };
        share::cut(table.reborrow(), entries, pieces).map(move |piece| (task, piece))
    });
    machine.team.for_each_with(&mut workspace.0[..threads], tasks, |scratch, (task, (range, table))| {
        task.run(range, table, &mut Arena::new(scratch));
    });
    Ok(())
}
