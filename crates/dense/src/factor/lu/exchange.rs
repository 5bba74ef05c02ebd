//! One step's row exchanges in the trailing block columns.
//!
//! The *root* is the rank that holds the step's own rows, and it does all exchanges, in order. Pivot rows that other
//! ranks hold are *remote*. They are gathered at the root, exchanged there, and sent back. A grid of one row has none.

use halfstep_comm::{CommError, Group};
use halfstep_kernels::{MatMut, Scalar, vector};

use crate::matrix::Cyclic;

/// How many exchanges before its own a row is prefetched.
const PREFETCH_DISTANCE: usize = 3;

pub(super) struct Exchange<'a> {
    rows: Cyclic,
    /// The step's first global row.
    start: usize,
    pivots: &'a [usize],
    /// The global indices of the remote rows, by owner and then by index.
    remote_rows: Vec<usize>,
}

impl<'a> Exchange<'a> {
    /// The exchange of each row from `start` on with its entry of `pivots`.
    pub(super) fn new(rows: Cyclic, start: usize, pivots: &'a [usize]) -> Self {
        let root = rows.owner(start);
        let mut remote_rows: Vec<_> = pivots.iter().copied().filter(|&row| rows.owner(row) != root).collect();
        remote_rows.sort_unstable_by_key(|&row| (rows.owner(row), row));
        remote_rows.dedup();
        Self { rows, start, pivots, remote_rows }
    }

    /// Brings the remote rows to the root, which gets them as one row-major matrix for each block column.
    pub(super) fn gather<T: Scalar>(
        &self,
        group: Group<'_>,
        columns: &mut [MatMut<'_, T>],
    ) -> Result<Vec<Vec<T>>, CommError> {
        let total_width: usize = columns.iter().map(MatMut::columns).sum();
        let mut gathered = vec![Vec::new(); columns.len()];
        for (owner, rows) in self.rows_by_owner() {
            if self.is_root() {
                let mut message = vec![T::ZERO; rows.len() * total_width];
                group.receive(owner, &mut message)?;
                let mut values = message.into_iter();
                for (gathered, column) in gathered.iter_mut().zip(&*columns) {
                    gathered.extend(values.by_ref().take(rows.len() * column.columns()));
                }
            } else if owner == group.member() {
                let mut message = Vec::with_capacity(rows.len() * total_width);
                for column in &mut *columns {
                    for &row in rows {
                        message.extend_from_slice(column.line(self.rows.local(row)));
                    }
                }
                group.send(self.rows.owner(self.start), &message)?;
            }
        }
        Ok(gathered)
    }

    /// On the root, does the exchanges in one block column and its `gathered` remote rows.
    pub(super) fn swap<T: Scalar>(&self, mut column: MatMut<'_, T>, gathered: &mut [T]) {
        let width = column.columns();
        let first_row = self.rows.local(self.start);
        for (index, &pivot) in self.pivots.iter().enumerate() {
            // Pivot rows lie anywhere in memory, so no hardware prefetcher sees them coming.
            if let Some(&coming) = self.pivots.get(index + PREFETCH_DISTANCE)
                && self.rows.holds(coming)
            {
                vector::prefetch(column.line(self.rows.local(coming)));
            }
            let row = first_row + index;
            match self.remote_rows.iter().position(|&remote| remote == pivot) {
                Some(place) => column.line(row).swap_with_slice(&mut gathered[place * width..][..width]),
                None => column.swap_rows(row, self.rows.local(pivot)),
            }
        }
    }

    /// Sends the remote rows back to their owners.
    pub(super) fn scatter<T: Scalar>(
        &self,
        group: Group<'_>,
        gathered: &[Vec<T>],
        columns: &mut [MatMut<'_, T>],
    ) -> Result<(), CommError> {
        let total_width: usize = columns.iter().map(MatMut::columns).sum();
        let mut first_place = 0;
        for (owner, rows) in self.rows_by_owner() {
            if self.is_root() {
                let mut message = Vec::with_capacity(rows.len() * total_width);
                for (gathered, column) in gathered.iter().zip(&*columns) {
                    let width = column.columns();
                    message.extend_from_slice(&gathered[first_place * width..][..rows.len() * width]);
                }
                group.send(owner, &message)?;
            } else if owner == group.member() {
                let mut message = vec![T::ZERO; rows.len() * total_width];
                group.receive(self.rows.owner(self.start), &mut message)?;
                let mut rest = &message[..];
                for column in &mut *columns {
                    for &row in rows {
                        let (values, after) = rest.split_at(column.columns());
                        column.line(self.rows.local(row)).copy_from_slice(values);
                        rest = after;
                    }
                }
            }
            first_place += rows.len();
        }
        Ok(())
    }

    pub(super) fn is_root(&self) -> bool {
        self.rows.holds(self.start)
    }

    /// Each rank that has remote rows, with those rows.
    fn rows_by_owner(&self) -> impl Iterator<Item = (usize, &[usize])> {
        let owner = |row: usize| self.rows.owner(row);
        let groups = self.remote_rows.chunk_by(move |&first, &second| owner(first) == owner(second));
        groups.map(move |rows| (owner(rows[0]), rows))
    }
}
