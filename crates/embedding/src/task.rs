//! One thread's part of an update: a table, or a range of its rows.

use std::iter;

use halfstep_kernels::embedding::{
    BagSlice, Format, Pooler, RandomKey, RowUpdater, Rows, Run, Runs, Step, Trainable, sums_of_squares,
};
use halfstep_kernels::memory::Arena;
use halfstep_kernels::{Cpu, MatMut, MatRef, Order, vector};

use crate::by_row::ByRow;
use crate::share::Share;
use crate::{Duplicates, repeats};

/// Values of summed gradient that are held at a time, in the nearest cache.
const SUMMED_VALUES: usize = 2048;
/// What the lists of a task can take beyond their bytes for each entry: a spare entry, and the rest of a cache line.
const LIST_SLACK: usize = 4096;

/// The update of a table, or of a piece of it.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub(crate) cpu: Cpu,
    /// The gradient of each bag's sum, row after row.
    pub(crate) gradient: &'a [f32],
    pub(crate) step: Step,
    pub(crate) duplicates: Duplicates,
    pub(crate) key: RandomKey,
}

impl<'a> Task<'a> {
    /// The most bytes that a [`Share`] and [`Self::run`] take from an arena, in whole cache lines.
    pub(crate) fn room(entries: usize, dim: usize) -> usize {
        // Entries either have weights, or are split into singles and repeats.
        let for_grouping = ByRow::SUMMED_ENTRY_BYTES + repeats::ENTRY_BYTES.max(ByRow::WEIGHTED_ENTRY_BYTES);
        let of_lists = Arena::room::<u8>(entries * (Share::ENTRY_BYTES + for_grouping + size_of::<u16>()));
        let of_sums = Arena::room::<f32>(SUMMED_VALUES.max(dim));
        let of_runs = Arena::room::<Run>(SUMMED_VALUES) + Arena::room::<f32>(SUMMED_VALUES);
        of_lists + LIST_SLACK + of_sums + of_runs + RowUpdater::room(dim)
    }

    pub(crate) fn run(self, share: Share<'a>, table: Trainable<'a>, arena: &mut Arena<'a>) {
        let limit = table.rows.view().count();
        let dim = table.rows.view().dim();
        // A step whose gradient is simply its bag's is taken directly. The others must first gather theirs.
        let (direct, gathered) = match (self.duplicates, share.weights) {
            (Duplicates::Sequential, None) => (Some(share.runs), None),
            (Duplicates::Sequential, Some(weights)) => {
                (None, Some(ByRow::sequential(share.runs, weights, arena)))
            }
            (Duplicates::Sum, Some(weights)) => {
                (None, Some(ByRow::summed_with_weights(share.runs, weights, limit, arena)))
            }
            (Duplicates::Sum, None) => {
                let (singles, others) = repeats::split(share.runs, arena);
                (Some(singles), Some(ByRow::summed(others, limit, arena)))
            }
        };

        let mut updater = RowUpdater::new(self.cpu, table, &self.step, self.key, arena);
        let seeds = arena.take(share.runs.rows.len());
        if let Some(by_row) = gathered {
            let seeds = &mut seeds[..by_row.rows.len()];
            if updater.is_stochastic() {
                self.draw(by_row.rows, share.places, seeds);
            }
            self.gather_and_apply(dim, &by_row, seeds, &mut updater, arena);
        }
        if let Some(runs) = direct {
            let seeds = &mut seeds[..runs.rows.len()];
            if updater.is_stochastic() {
                self.draw(runs.rows, share.places, seeds);
            }
            updater.apply(
                runs,
                seeds,
                MatRef::new(self.gradient, self.gradient.len() / dim, dim, Order::RowMajor),
            );
        }
    }

    /// Sets the seed of each step. A row that takes only one needs no place to tell its steps apart.
    fn draw(&self, rows: &[u32], places: Option<&[u32]>, seeds: &mut [u16]) {
        match (self.duplicates, places) {
            (Duplicates::Sum, _) => self.key.seeds(self.cpu, rows, iter::repeat(0), seeds),
            (Duplicates::Sequential, Some(places)) => {
                self.key.seeds(self.cpu, rows, places.iter().copied(), seeds)
            }
            (Duplicates::Sequential, None) => self.key.seeds(self.cpu, rows, 0..rows.len() as u32, seeds),
        }
    }

    /// Adds up the gradients of a few steps, takes those steps, and so on.
    fn gather_and_apply(
        &self,
        dim: usize,
        by_row: &ByRow<'_>,
        seeds: &[u16],
        updater: &mut RowUpdater<'_>,
        arena: &mut Arena<'_>,
    ) {
        let gradient =
            Rows::new(self.gradient, Format::F32, dim).expect("the batch and the table have such sizes");
        let pooler = Pooler::new(self.cpu, gradient, by_row.weights, false, None);
        let at_once = (SUMMED_VALUES / dim).max(1).min(by_row.rows.len());
        let sums = arena.take(at_once * dim);
        let mean_squares = arena.take(at_once);
        let runs = arena.collect((0..at_once as u32).map(|origin| Run {
            end: origin + 1,
            origin,
            mean_square: 0.0,
        }));
        for first in (0..by_row.rows.len()).step_by(at_once.max(1)) {
            let count = at_once.min(by_row.rows.len() - first);
            let sources = by_row.sources.part(first..first + count);
            let sums = &mut sums[..count * dim];
            pooler.pool(sources, MatMut::new(sums, count, dim, Order::RowMajor));
            if by_row.weights.is_none() {
                self.restore_single_gradients(sources, sums, dim);
            }
            if self.step.needs_mean_squares() {
                let squares = &mut mean_squares[..count];
                sums_of_squares(self.cpu, MatRef::new(sums, count, dim, Order::RowMajor), |_| 1.0, squares);
                vector::divide(self.cpu, squares, dim as f32);
                for (run, &square) in runs.iter_mut().zip(&*squares) {
                    run.mean_square = square;
                }
            }
            let steps = Runs { rows: &by_row.rows[first..], runs: &runs[..count] };
            updater.apply(steps, &seeds[first..], MatRef::new(sums, count, dim, Order::RowMajor));
        }
    }

    /// A sum starts from +0, and so loses the sign of a −0. Which single rows are gathered depends on how the table
    /// was cut, so they must get the very gradient that a direct step has.
    fn restore_single_gradients(&self, sources: BagSlice<'_>, sums: &mut [f32], dim: usize) {
        for (entries, sum) in sources.entries().zip(sums.chunks_exact_mut(dim)) {
            if let [bag] = sources.rows[entries] {
                sum.copy_from_slice(&self.gradient[bag as usize * dim..][..dim]);
            }
        }
    }
}
