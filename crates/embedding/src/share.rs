//! The entries that one thread updates: all of a table's, or those in a range of its rows.

use halfstep_kernels::embedding::{Run, Runs};
use halfstep_kernels::memory::Arena;

use crate::entries::Entries;
use crate::partition::Piece;

/// Entries in the order of the batch. A run's origin is its bag.
pub(crate) struct Share<'a> {
    /// Their rows count from the first of the range.
    pub(crate) runs: Runs<'a>,
    pub(crate) weights: Option<&'a [f32]>,
    /// Each entry's place among those of the whole table, unless it is that one.
    pub(crate) places: Option<&'a [u32]>,
}

impl<'a> Share<'a> {
    /// The most bytes that a constructor takes for each entry.
    pub(crate) const ENTRY_BYTES: usize = 3 * size_of::<u32>() + size_of::<Run>();

    /// `mean_squares` has one for each bag.
    pub(crate) fn whole(entries: &'a Entries, mean_squares: &[f32], arena: &mut Arena<'a>) -> Self {
        let runs = arena.take(entries.rows.len() + 1);
        let mut count = 0;
        for ((bag, origin), &mean_square) in entries.bags().entries().zip(0..).zip(mean_squares) {
            // Without a branch: the run of an empty bag is overwritten by the next.
            runs[count] = Run { end: bag.end as u32, origin, mean_square };
            count += usize::from(!bag.is_empty());
        }
        let runs = Runs { rows: &entries.rows, runs: &runs[..count] };
        Self { runs, weights: entries.weights.as_deref(), places: None }
    }

    pub(crate) fn of_piece(
        entries: &Entries,
        piece: Piece<'_>,
        mean_squares: &[f32],
        arena: &mut Arena<'a>,
    ) -> Self {
        let first_row = piece.first_row();
        let rows = arena.take(piece.len());
        let places = arena.take(piece.len());
        let runs = arena.take(piece.len());
        let mut filled = 0;
        let mut count = 0;
        let mut previous_bag = u32::MAX;
        for segment in piece.segments() {
            for entry in segment {
                rows[filled] = entry.row - first_row;
                places[filled] = entry.place;
                filled += 1;
                // Without a branch: each entry of a bag writes the same run again, with a later end.
                count += usize::from(entry.bag != previous_bag);
                previous_bag = entry.bag;
                let mean_square = mean_squares[entry.bag as usize];
                runs[count - 1] = Run { end: filled as u32, origin: entry.bag, mean_square };
            }
        }
        let weights = entries.weights.as_ref();
        let weights = weights.map(|all| &*arena.collect(places.iter().map(|&place| all[place as usize])));
        Self { runs: Runs { rows, runs: &runs[..count] }, weights, places: Some(places) }
    }
}
