//! When each piece of a factorization is done, by how many threads, and how panels travel. None of it changes a bit.

use std::ops::Range;

use halfstep_comm::{CommError, Grid, Group, Relay};
use serde::{Deserialize, Serialize};

/// The most threads that share a panel. They meet once for each column, and more would spend their time on that.
const LARGEST_CREW: usize = 32;
/// A thread's slab of a panel has at least this many entries.
const SMALLEST_SLAB: usize = 32 << 10;
/// A column of a panel takes about as long as updating so many columns of the trailing matrix.
const COST_OF_PANEL: usize = 3;

/// When the next panel is factored, and how panels travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// After the whole update, so that all ranks wait for the panel.
    Plain,
    /// As soon as its own block column is updated. Its owner sends it to each rank.
    Lookahead,
    /// As early, and passed round a ring through one-sided windows with so many buffers.
    Ring(usize),
}

/// One step of the factorization, which makes one block column of L and one block row of U.
#[derive(Clone, Debug)]
pub(super) struct Step {
    /// Counts from zero.
    pub(super) number: usize,
    /// The global rows, and columns, of its diagonal block.
    pub(super) indices: Range<usize>,
}

impl Schedule {
    /// How many steps may be under way at once, on a rank with so many `threads`. Each keeps its packed panel.
    pub(super) fn steps_in_flight(self, threads: usize) -> usize {
        match self {
            Self::Plain => 1,
            Self::Lookahead | Self::Ring(_) if threads <= 4 => 2,
            Self::Lookahead | Self::Ring(_) => 4,
        }
    }

    /// The broadcast of messages of up to `bytes` within `group`. All ranks of `grid` call this together.
    pub(super) fn relay<'a>(
        self,
        grid: Grid<'a>,
        group: Group<'a>,
        bytes: usize,
    ) -> Result<Relay<'a>, CommError> {
        match self {
            Self::Plain | Self::Lookahead => Ok(Relay::direct(group)),
            Self::Ring(buffers) => Relay::ring(grid, group, buffers, bytes),
        }
    }
}

/// The number of the first panel that must wait for the work of `step` on the block column with this `number`.
///
/// That is the column's own panel, or the panel that needs the step's buffer, whichever comes first. Work on the next
/// column is therefore due first, and it is the critical path.
pub(super) fn deadline(step: &Step, number: usize, steps_in_flight: usize) -> usize {
    number.min(step.number + steps_in_flight)
}

/// How many of `threads` factor a panel of `rows × width`, while the others update so many trailing columns.
///
/// The panel gets four times its share of the work, since the next step cannot begin without it.
pub(super) fn panel_threads(
    threads: usize,
    rows: usize,
    width: usize,
    columns_being_updated: usize,
) -> usize {
    let weight = 4 * COST_OF_PANEL * width;
    let share = (threads * weight) as f64 / (weight + columns_being_updated) as f64;
    let slabs = rows * width / SMALLEST_SLAB;
    (share as usize).min(slabs).clamp(1, LARGEST_CREW)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_column_is_due_first_and_the_rest_when_the_buffer_is_needed() {
        let step = Step { number: 3, indices: 30..40 };
        let deadlines = |schedule: Schedule, threads| {
            [4, 5, 6, 20].map(|number| deadline(&step, number, schedule.steps_in_flight(threads)))
        };
        assert_eq!(deadlines(Schedule::Plain, 64), [4, 4, 4, 4]);
        assert_eq!(deadlines(Schedule::Lookahead, 2), [4, 5, 5, 5]);
        assert_eq!(deadlines(Schedule::Lookahead, 64), [4, 5, 6, 7]);
    }

    #[test]
    fn a_panel_gets_threads_as_the_update_needs_fewer() {
        assert_eq!(panel_threads(2, 8000, 256, 0), 2);
        assert_eq!(panel_threads(2, 8000, 256, 8000), 1);
        assert!(panel_threads(64, 8000, 256, 8000) < panel_threads(64, 4000, 256, 4000));
        assert_eq!(panel_threads(64, 100, 256, 0), 1);
    }
}
