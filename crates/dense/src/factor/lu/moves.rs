//! One step's row exchanges as moves that can all be made at once.

use std::ops::Range;

/// Where each row that the exchanges reach ends up.
pub(in crate::factor) struct RowMoves {
    /// Their global indices: the step's own rows in order, and then the other pivots' rows.
    pub(in crate::factor) rows: Vec<usize>,
    /// For each of them, the place in `rows` of the row whose values it gets.
    pub(in crate::factor) sources: Vec<usize>,
}

impl RowMoves {
    /// The exchange of each of the step's `own_rows` in turn with its entry of `pivots`.
    pub(in crate::factor) fn new(own_rows: Range<usize>, pivots: &[usize]) -> Self {
        let mut others: Vec<_> = pivots.iter().copied().filter(|pivot| !own_rows.contains(pivot)).collect();
        others.sort_unstable();
        others.dedup();
        // No pivot lies above the step's rows, so all are in order.
        let rows: Vec<_> = own_rows.chain(others).collect();
        let mut sources: Vec<_> = (0..rows.len()).collect();
        for (place, pivot) in pivots.iter().enumerate() {
            sources.swap(place, rows.partition_point(|row| row < pivot));
        }
        Self { rows, sources }
    }

    /// For each row, the place in `rows` to which its values go.
    pub(in crate::factor) fn targets(&self) -> Vec<usize> {
        let mut targets = vec![0; self.rows.len()];
        for (target, &source) in self.sources.iter().enumerate() {
            targets[source] = target;
        }
        targets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_can_be_exchanged_more_than_once() {
        let moves = RowMoves::new(4..7, &[9, 6, 9]);
        assert_eq!(moves.rows, [4, 5, 6, 9]);
        assert_eq!(moves.sources, [3, 2, 0, 1]);
        assert_eq!(moves.targets(), [2, 3, 1, 0]);
    }
}
