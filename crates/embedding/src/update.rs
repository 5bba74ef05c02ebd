//! The backward pass and the optimizer's step.

use std::ops::Range;

use halfstep_kernels::embedding::{BagSlice, Format, Pooler, RandomKey, RowUpdater, Rows, Step, Trainable};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Cpu, Machine, MatMut, MatRef, Order};

use crate::batch::Entries;
use crate::by_row::ByRow;
use crate::error::expect_size;
use crate::repeats::Repeats;
use crate::share::{Share, cut};
use crate::{Batch, Duplicates, Error, Optimizer, PARALLEL_BYTES, gradient};

/// Values of summed gradient that are held at a time, in the nearest cache.
const SUMMED_VALUES: usize = 2048;

/// Takes step number `step`, from 0. `gradient` has the shape of [`look_up`](crate::look_up())'s output.
pub fn update(
    machine: &Machine,
    tables: &mut [Trainable<'_>],
    batch: &Batch,
    gradient: MatRef<'_, f32>,
    optimizer: &Optimizer,
    step: u64,
) -> Result<(), Error> {
    optimizer.check()?;
    let (width, bytes) = batch.measure(&tables.iter().map(|table| table.rows.view()).collect::<Vec<_>>())?;
    for Trainable { rows, row_state, value_state } in &*tables {
        let (for_rows, for_values) = optimizer.rule.state_lens(rows.view().count(), rows.view().dim());
        expect_size("the length of the rows' state", for_rows, row_state.len())?;
        expect_size("the length of the values' state", for_values, value_state.len())?;
    }
    let machine = machine.parallel_if(bytes >= PARALLEL_BYTES);
    batch.check_gradient(&machine, gradient, width)?;

    let (most_pieces, mut first_column, mut tasks) =
        (machine.team.size().div_ceil(tables.len()), 0, Vec::new());
    for (index, (table, entries)) in tables.iter_mut().zip(&batch.tables).enumerate() {
        let columns = first_column..first_column + table.rows.view().dim();
        first_column = columns.end;
        let pieces = cut(table.reborrow(), entries, most_pieces);
        let task = Task {
            cpu: machine.cpu,
            entries,
            gradient: gradient.part(.., columns),
            step: optimizer.step(step),
            duplicates: optimizer.duplicates,
            key: RandomKey::new(optimizer.seed, step, index as u64),
            is_whole: pieces.len() == 1,
        };
        tasks.extend(pieces.into_iter().map(|piece| (task, piece)));
    }
    machine.team.for_each(tasks, |(task, (range, table))| task.run(range, table));
    Ok(())
}

/// The update of one table, to be run on each of its pieces.
#[derive(Clone, Copy)]
struct Task<'a> {
    cpu: Cpu,
    entries: &'a Entries,
    gradient: MatRef<'a, f32>,
    step: Step,
    duplicates: Duplicates,
    key: RandomKey,
    is_whole: bool,
}

impl Task<'_> {
    fn run(self, range: Range<u32>, table: Trainable<'_>) {
        let share = if self.is_whole {
            Share::whole(self.entries)
        } else {
            Share::within(self.entries, range.clone())
        };
        let (bags, dim, mut scratch) = (share.bags(), self.gradient.columns(), Buffer::default());
        let mut updater = RowUpdater::new(self.cpu, table, &self.step);
        let is_stochastic = updater.is_stochastic();
        let seeds = |rows: &[u32]| match (self.duplicates, &share.places) {
            _ if !is_stochastic => Vec::new(),
            (Duplicates::Sum, _) => self.key.seeds(self.cpu, range.start, rows, |_| 0),
            (_, Some(places)) => self.key.seeds(self.cpu, range.start, rows, |entry| places[entry]),
            (_, None) => self.key.seeds(self.cpu, range.start, rows, |entry| entry as u32),
        };

        // A step whose gradient is simply its bag's is taken directly. The others must first gather theirs.
        let singles;
        let (direct, gathered) = match (self.duplicates, share.weights.as_deref()) {
            (Duplicates::Sequential, None) => (Some(bags), None),
            (Duplicates::Sequential, Some(weights)) => (None, Some(ByRow::sequential(bags, weights))),
            (Duplicates::Sum, Some(weights)) => {
                (None, Some(ByRow::summed_with_weights(bags, weights, range.len())))
            }
            (Duplicates::Sum, None) => {
                let others;
                (singles, others) = Repeats::new(&self.entries.rows).split(bags, range.start);
                (Some(singles.bags()), Some(ByRow::summed(others, range.len())))
            }
        };
        let gradient = gradient::of_sums(self.cpu, self.entries, self.gradient, &mut scratch);
        if let Some(by_row) = gathered {
            let gradient =
                Rows::new(gradient, Format::F32, dim).expect("the batch and the table have such sizes");
            gather_and_apply(self.cpu, gradient, &by_row, &seeds(&by_row.rows), &mut updater);
        }
        if let Some(bags) = direct {
            updater.apply(bags, &seeds(bags.rows), MatRef::new(gradient, bags.count(), dim, Order::RowMajor));
        }
    }
}

/// Adds up the gradients of a few steps, takes those steps, and so on.
fn gather_and_apply(
    cpu: Cpu,
    gradient: Rows<'_>,
    by_row: &ByRow,
    seeds: &[u32],
    updater: &mut RowUpdater<'_>,
) {
    let pooler = Pooler::new(cpu, gradient, by_row.weights.as_deref(), false, None);
    let (dim, steps) = (gradient.dim(), by_row.rows.len());
    let (at_once, mut sums, mut bounds) = ((SUMMED_VALUES / dim).max(1), Buffer::default(), Vec::new());
    for first in (0..steps).step_by(at_once) {
        let some = first..steps.min(first + at_once);
        let mut sums = MatMut::new(sums.at_least(some.len() * dim), some.len(), dim, Order::RowMajor);
        pooler.pool(by_row.sources().part(some.clone()), sums.reborrow());
        bounds.clear();
        bounds.extend(some.start as u32..=some.end as u32);
        updater.apply(BagSlice { rows: &by_row.rows, bounds: &bounds }, seeds, sums.view());
    }
}
