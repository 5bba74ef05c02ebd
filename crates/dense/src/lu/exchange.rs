//! One step's row exchanges in the trailing columns.
//!
//! The rank that holds the step's rows does them all, in order. Pivot rows of other ranks visit it as *guests*,
//! and go home afterwards with what they were exchanged for. On a grid of one row there are no guests.

use halfstep_comm::{CommError, Group};
use halfstep_kernels::{MatMut, Scalar, vector};

use crate::layout::Cyclic;

/// How many exchanges before its turn a row is fetched.
const AHEAD: usize = 3;

pub(super) struct Exchange<'a> {
    rows: Cyclic,
    start: usize,
    pivots: &'a [usize],
    /// The guests' global rows, by owner and then by row.
    guests: Vec<usize>,
}

impl<'a> Exchange<'a> {
    /// The exchange of each row from `start` on with its entry of `pivots`.
    pub(super) fn new(rows: Cyclic, start: usize, pivots: &'a [usize]) -> Self {
        let mut guests: Vec<_> =
            pivots.iter().copied().filter(|&row| rows.owner(row) != rows.owner(start)).collect();
        guests.sort_unstable_by_key(|&row| (rows.owner(row), row));
        guests.dedup();
        Self { rows, start, pivots, guests }
    }

    /// Brings the guests to the host, which gets them as one row-major matrix for each block column.
    pub(super) fn gather<T: Scalar>(
        &self,
        group: Group<'_>,
        columns: &mut [MatMut<'_, T>],
    ) -> Result<Vec<Vec<T>>, CommError> {
        let mut guests = vec![Vec::new(); columns.len()];
        for (owner, rows) in self.parties() {
            let mut message = Vec::new();
            if self.rows.holds(self.start) {
                message.resize(rows.len() * columns.iter().map(MatMut::columns).sum::<usize>(), T::ZERO);
                group.receive(owner, &mut message)?;
                let mut values = message.into_iter();
                for (guests, column) in guests.iter_mut().zip(&*columns) {
                    guests.extend(values.by_ref().take(rows.len() * column.columns()));
                }
            } else if owner == group.member() {
                for column in &mut *columns {
                    rows.iter().for_each(|&row| message.extend_from_slice(column.line(self.rows.local(row))));
                }
                group.send(self.rows.owner(self.start), &message)?;
            }
        }
        Ok(guests)
    }

    /// On the host, does the exchanges in one block column.
    pub(super) fn swap<T: Scalar>(&self, mut column: MatMut<'_, T>, guests: &mut [T]) {
        let width = column.columns();
        for (index, (row, &pivot)) in (self.rows.local(self.start)..).zip(self.pivots).enumerate() {
            // Pivot rows lie anywhere in memory, so no hardware prefetcher sees them coming.
            if let Some(&coming) = self.pivots.get(index + AHEAD).filter(|&&row| self.rows.holds(row)) {
                vector::prefetch(column.line(self.rows.local(coming)));
            }
            match self.guests.iter().position(|&guest| guest == pivot) {
                Some(guest) => column.line(row).swap_with_slice(&mut guests[guest * width..][..width]),
                None => column.swap_rows(row, self.rows.local(pivot)),
            }
        }
    }

    /// Sends the guests home.
    pub(super) fn scatter<T: Scalar>(
        &self,
        group: Group<'_>,
        guests: &[Vec<T>],
        columns: &mut [MatMut<'_, T>],
    ) -> Result<(), CommError> {
        let mut first = 0;
        for (owner, rows) in self.parties() {
            let mut message = Vec::new();
            if self.rows.holds(self.start) {
                for (guests, width) in guests.iter().zip(columns.iter().map(MatMut::columns)) {
                    message.extend_from_slice(&guests[first * width..][..rows.len() * width]);
                }
                group.send(owner, &message)?;
            } else if owner == group.member() {
                message.resize(rows.len() * columns.iter().map(MatMut::columns).sum::<usize>(), T::ZERO);
                group.receive(self.rows.owner(self.start), &mut message)?;
                let mut values = message.into_iter();
                for column in &mut *columns {
                    for &row in rows {
                        column
                            .line(self.rows.local(row))
                            .iter_mut()
                            .zip(&mut values)
                            .for_each(|(to, v)| *to = v);
                    }
                }
            }
            first += rows.len();
        }
        Ok(())
    }

    /// Each owner of guests, with their rows.
    fn parties(&self) -> impl Iterator<Item = (usize, &[usize])> {
        let owner = |row: usize| self.rows.owner(row);
        self.guests.chunk_by(move |&a, &b| owner(a) == owner(b)).map(move |rows| (owner(rows[0]), rows))
    }
}
