//! One thread's part of an update: a table, or a range of its rows.

use std::ops::Range;

use halfstep_kernels::embedding::{BagSlice, Format, Pooler, RandomKey, RowUpdater, Rows, Step, Trainable};
use halfstep_kernels::memory::Arena;
use halfstep_kernels::{Cpu, MatMut, MatRef, Order};

use crate::batch::Entries;
use crate::by_row::ByRow;
use crate::repeats::Repeats;
use crate::share::Share;
use crate::{Duplicates, gradient};

/// Values of summed gradient that are held at a time, in the nearest cache.
const SUMMED_VALUES: usize = 2048;

/// The update of one table, to be run on each of its pieces.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub(crate) cpu: Cpu,
    pub(crate) entries: &'a Entries,
    pub(crate) gradient: MatRef<'a, f32>,
    pub(crate) step: Step,
    pub(crate) duplicates: Duplicates,
    pub(crate) key: RandomKey,
    pub(crate) is_whole: bool,
}

impl<'a> Task<'a> {
    /// The most bytes that [`Self::run`] takes from its arena.
    pub(crate) fn room(entries: usize, bags: usize, dim: usize) -> usize {
        let lists = Share::room(entries, bags) + Repeats::room(entries, bags) + ByRow::room(entries);
        let own = [entries, bags * dim, SUMMED_VALUES.max(dim), SUMMED_VALUES + 1].map(Arena::room::<f32>);
        lists + RowUpdater::room(dim) + own.iter().sum::<usize>()
    }

    pub(crate) fn run(self, range: Range<u32>, table: Trainable<'a>, arena: &mut Arena<'a>) {
        let Share { bags, weights, places } = match self.is_whole {
            true => Share::whole(self.entries),
            false => Share::within(self.entries, range.clone(), arena),
        };
        // A step whose gradient is simply its bag's is taken directly. The others must first gather theirs.
        let (direct, gathered) = match (self.duplicates, weights) {
            (Duplicates::Sequential, None) => (Some(bags), None),
            (Duplicates::Sequential, Some(weights)) => (None, Some(ByRow::sequential(bags, weights, arena))),
            (Duplicates::Sum, Some(weights)) => {
                (None, Some(ByRow::summed_with_weights(bags, weights, range.len(), arena)))
            }
            (Duplicates::Sum, None) => {
                let (singles, others) =
                    Repeats::new(&self.entries.rows, arena).split(bags, range.start, arena);
                (Some(singles), Some(ByRow::summed(others, range.len(), arena)))
            }
        };

        let (dim, gradient) =
            (self.gradient.columns(), gradient::of_sums(self.cpu, self.entries, self.gradient, arena));
        let (mut updater, seeds) =
            (RowUpdater::new(self.cpu, table, &self.step, arena), arena.take(bags.rows.len()));
        let is_stochastic = updater.is_stochastic();
        let draw = |rows: &[u32], seeds: &mut [u32]| match (self.duplicates, places) {
            _ if !is_stochastic => {}
            (Duplicates::Sum, _) => self.key.seeds(self.cpu, range.start, rows, |_| 0, seeds),
            (_, Some(places)) => self.key.seeds(self.cpu, range.start, rows, |entry| places[entry], seeds),
            (_, None) => self.key.seeds(self.cpu, range.start, rows, |entry| entry as u32, seeds),
        };
        if let Some(by_row) = gathered {
            let gradient =
                Rows::new(gradient, Format::F32, dim).expect("the batch and the table have such sizes");
            draw(by_row.rows, seeds);
            gather_and_apply(self.cpu, gradient, &by_row, &seeds[..by_row.rows.len()], &mut updater, arena);
        }
        if let Some(bags) = direct {
            draw(bags.rows, seeds);
            updater.apply(
                bags,
                &seeds[..bags.rows.len()],
                MatRef::new(gradient, bags.count(), dim, Order::RowMajor),
            );
        }
    }
}

/// Adds up the gradients of a few steps, takes those steps, and so on.
fn gather_and_apply(
    cpu: Cpu,
    gradient: Rows<'_>,
    by_row: &ByRow<'_>,
    seeds: &[u32],
    updater: &mut RowUpdater<'_>,
    arena: &mut Arena<'_>,
) {
    let pooler = Pooler::new(cpu, gradient, by_row.weights, false, None);
    let (dim, steps, at_once) = (gradient.dim(), by_row.rows.len(), (SUMMED_VALUES / gradient.dim()).max(1));
    let (sums, bounds) = (arena.take(at_once * dim), arena.take(at_once + 1));
    for first in (0..steps).step_by(at_once) {
        let some = first..steps.min(first + at_once);
        let mut sums = MatMut::new(sums, some.len(), dim, Order::RowMajor);
        pooler.pool(by_row.sources.part(some.clone()), sums.reborrow());
        bounds.iter_mut().zip(some.start..).for_each(|(bound, step)| *bound = step as u32);
        updater.apply(BagSlice { rows: by_row.rows, bounds: &bounds[..=some.len()] }, seeds, sums.view());
    }
}
