//! Turns a batch into steps that threads can take side by side.
//!
//! A *step* changes one row once, with the weighted sum of some bags' gradients. No row has two steps in one *round*.

use std::ops::Range;

use super::Bags;
use crate::kernel::word;

/// The steps of an update, round after round.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Steps {
    /// The row of each step.
    pub(super) rows: Vec<u32>,
    /// What tells its random numbers from those of the row's other steps.
    pub(super) places: Vec<u32>,
    /// Step `i` has the sources from `bounds[i]` up to `bounds[i + 1]`.
    pub(super) bounds: Vec<u32>,
    /// The bag of each source, and its weight unless all are one.
    pub(super) bags: Vec<u32>,
    pub(super) weights: Option<Vec<f32>>,
    /// The steps of each round.
    pub(super) rounds: Vec<Range<usize>>,
}

/// One use of a row. The order is by row, and then that of the batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    row: u32,
    place: u32,
    bag: u32,
}

impl Steps {
    /// One step for each different row, with all its gradients in the batch's order.
    pub(super) fn summed(bags: Bags<'_>) -> Self {
        let entries = by_row(bags);
        let mut steps = Self::with_sources(bags, &entries);
        let mut end = 0;
        for of_row in entries.chunk_by(|first, second| first.row == second.row) {
            end += of_row.len();
            steps.push(of_row[0].row, 0, end);
        }
        steps.rounds.push(0..steps.rows.len());
        steps
    }

    /// One step for each entry. Round `i` has each row's entry number `i`.
    pub(super) fn sequential(bags: Bags<'_>) -> Self {
        let mut in_rounds = Vec::new();
        for of_row in by_row(bags).chunk_by(|first, second| first.row == second.row) {
            in_rounds.extend(of_row.iter().copied().enumerate());
        }
        in_rounds.sort_unstable();
        let entries: Vec<_> = in_rounds.iter().map(|&(_, entry)| entry).collect();
        let mut steps = Self::with_sources(bags, &entries);
        for round in in_rounds.chunk_by(|first, second| first.0 == second.0) {
            let first = steps.rows.len();
            for (_, entry) in round {
                steps.push(entry.row, entry.place, steps.rows.len() + 1);
            }
            steps.rounds.push(first..steps.rows.len());
        }
        steps
    }

    fn with_sources(bags: Bags<'_>, entries: &[Entry]) -> Self {
        let in_order =
            |factors: Vec<f32>| entries.iter().map(|entry| factors[entry.place as usize]).collect();
        Self {
            bounds: vec![0],
            bags: entries.iter().map(|entry| entry.bag).collect(),
            weights: bags.factors().map(in_order),
            ..Self::default()
        }
    }

    fn push(&mut self, row: u32, place: u32, end_of_sources: usize) {
        self.rows.push(row);
        self.places.push(place);
        self.bounds.push(word(end_of_sources));
    }
}

fn by_row(bags: Bags<'_>) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(bags.entries.rows.len());
    for (places, bag) in bags.entries.entries().zip(0..) {
        entries.extend(places.map(|place| Entry { row: bags.entries.rows[place], place: word(place), bag }));
    }
    entries.sort_unstable();
    entries
}

#[cfg(test)]
mod tests {
    use halfstep_kernels::embedding::BagSlice;

    use super::*;

    const BAGS: Bags<'_> = Bags {
        entries: BagSlice { rows: &[7, 2, 7, 7], bounds: &[0, 2, 2, 4] },
        weights: Some(&[1.0, 2.0, 3.0, 4.0]),
        is_mean: true,
    };

    #[test]
    fn a_repeated_row_takes_one_step_with_all_its_gradients() {
        let steps = Steps::summed(BAGS);
        assert_eq!(steps.rows, [2, 7]);
        assert_eq!(steps.bounds, [0, 1, 4]);
        assert_eq!(steps.bags, [0, 0, 2, 2]);
        assert_eq!(steps.weights.unwrap(), [1.0, 0.5, 1.5, 2.0]);
    }

    #[test]
    fn sequential_steps_of_one_row_lie_in_different_rounds() {
        let steps = Steps::sequential(BAGS);
        assert_eq!(steps.rows, [2, 7, 7, 7]);
        assert_eq!(steps.places, [1, 0, 2, 3]);
        assert_eq!(steps.rounds, [0..2, 2..3, 3..4]);
    }
}
