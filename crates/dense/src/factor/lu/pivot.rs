//! Partial pivoting: the largest entry of a column is chosen among slabs, and then among ranks.

use std::cmp::Reverse;

use bytemuck::{bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};
use halfstep_comm::{CommError, Group};
use halfstep_kernels::{Cpu, MatMut, Scalar, vector};

/// A possible pivot. The greatest is the largest entry, and the first of equals, however the rows are shared out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::factor) struct Candidate<Size> {
    size: Size,
    row: Reverse<usize>,
}

impl<Size> Candidate<Size> {
    pub(in crate::factor) fn row(self) -> usize {
        self.row.0
    }
}

/// The best pivot among `entries`, the first of which is in the row `top`.
pub(in crate::factor) fn search<T: Scalar>(
    cpu: Cpu,
    top: usize,
    entries: &[T],
) -> Option<Candidate<T::Size>> {
    let index = vector::position_of_largest(cpu, entries)?;
    Some(Candidate { size: entries[index].size(), row: Reverse(top + index) })
}

/// The pivot that `entry` gives. A zero is bad, and the error is a tiny value that takes its place.
pub(in crate::factor) fn pivot_of<T: Scalar>(entry: T) -> Result<T, T> {
    if entry == T::ZERO { Err(T::EPSILON) } else { Ok(entry) }
}

/// Exchanges the row of `column`'s diagonal entry with the best row of all ranks, and returns its global index.
///
/// This rank's best is the row `best` of `work`, which is `best_global` in the whole matrix.
pub(in crate::factor) fn bring_pivot_to_diagonal<T: Scalar>(
    group: Group<'_>,
    mut work: MatMut<'_, T>,
    column: usize,
    best: usize,
    best_global: usize,
) -> Result<usize, CommError> {
    if group.size() == 1 {
        work.swap_rows(column, best);
        return Ok(best_global);
    }
    let best_entries: Vec<T> = (0..work.columns()).map(|index| work[(best, index)]).collect();
    let offer = [bytes_of(&best_global), cast_slice(&best_entries)].concat();
    let all_offers = group.all_gather(&offer)?;
    let offers = all_offers.chunks(offer.len()).map(|offer| {
        let (row, entries) = offer.split_at(size_of::<usize>());
        let entries: Vec<T> = pod_collect_to_vec(entries);
        let candidate = Candidate { size: entries[column].size(), row: Reverse(pod_read_unaligned(row)) };
        (candidate, entries)
    });
    let (winner, entries) = offers.max_by_key(|(candidate, _)| *candidate).expect("this rank made an offer");

    if winner.row() == best_global {
        work.swap_rows(column, best);
    } else {
        // Every rank has the diagonal block, so the winner's rank already holds the row that this one replaces.
        for (index, entry) in entries.into_iter().enumerate() {
            work[(column, index)] = entry;
        }
    }
    Ok(winner.row())
}
