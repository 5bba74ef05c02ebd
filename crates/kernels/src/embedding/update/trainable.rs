//! The memory that an update changes.

use crate::embedding::RowsMut;

/// A table with its optimizer's state. A state that the rule does not keep is empty.
#[derive(Debug)]
pub struct Trainable<'a> {
    /// The table.
    pub rows: RowsMut<'a>,
    /// One value for each row.
    pub row_state: &'a mut [f32],
    /// One value for each value of the table.
    pub value_state: &'a mut [f32],
}

impl Trainable<'_> {
    /// The same table for a shorter time.
    pub fn reborrow(&mut self) -> Trainable<'_> {
        Trainable { rows: self.rows.reborrow(), row_state: self.row_state, value_state: self.value_state }
    }

    /// The rows before `row`, and the others.
    pub fn split_at(self, row: usize) -> (Self, Self) {
        let values = row * self.rows.view().dim();
        let (rows_before, rows_after) = self.rows.split_at(row);
        // A state that the rule does not keep is empty, and so are both of its parts.
        let (row_state_before, row_state_after) = self.row_state.split_at_mut(row.min(self.row_state.len()));
        let (value_state_before, value_state_after) =
            self.value_state.split_at_mut(values.min(self.value_state.len()));
        let before = Self { rows: rows_before, row_state: row_state_before, value_state: value_state_before };
        let after = Self { rows: rows_after, row_state: row_state_after, value_state: value_state_after };
        (before, after)
    }
}
