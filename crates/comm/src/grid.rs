//! The process grid, and collective operations along its rows and columns.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::{Alone, CommError, Communicator};

/// Ranks laid out in rows and columns, row by row.
#[derive(Clone, Copy)]
pub struct Grid<'a> {
    communicator: &'a dyn Communicator,
    rows: usize,
    columns: usize,
}

impl<'a> Grid<'a> {
    /// The 1×1 grid, on which no operation sends anything.
    pub const ALONE: Grid<'static> = Grid { communicator: &Alone, rows: 1, columns: 1 };

    /// A grid with one place for each rank of `communicator`.
    pub fn new(communicator: &'a dyn Communicator, rows: usize, columns: usize) -> Result<Self, CommError> {
        let ranks = communicator.size();
        if rows.checked_mul(columns) != Some(ranks) {
            return Err(CommError::Shape { rows, columns, ranks });
        }
        Ok(Self { communicator, rows, columns })
    }

    /// The ranks in this rank's row, numbered by their column.
    pub fn row(self) -> Group<'a> {
        self.group(self.columns, 1)
    }

    /// The ranks in this rank's column, numbered by their row.
    pub fn column(self) -> Group<'a> {
        self.group(self.rows, self.columns)
    }

    fn group(self, size: usize, spacing: usize) -> Group<'a> {
        let rank = self.communicator.rank();
        let member = rank / spacing % size;
        Group { communicator: self.communicator, size, member, first: rank - member * spacing, spacing }
    }
}

/// A row or a column of the grid. All members call its collective operations in the same order.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    communicator: &'a dyn Communicator,
    size: usize,
    member: usize,
    first: usize,
    spacing: usize,
}

impl Group<'_> {
    /// The number of members.
    pub fn size(self) -> usize {
        self.size
    }

    /// This rank's number in the group.
    pub fn member(self) -> usize {
        self.member
    }

    /// Every member but this one.
    pub fn others(self) -> impl Iterator<Item = usize> {
        (0..self.size).filter(move |&other| other != self.member)
    }

    /// Sends `values` to a member, without waiting for it.
    pub fn send<T: Pod>(self, to: usize, values: &[T]) -> Result<(), CommError> {
        self.communicator.send(self.first + to * self.spacing, cast_slice(values))
    }

    /// Fills `values` with the next message from a member.
    pub fn receive<T: Pod>(self, from: usize, values: &mut [T]) -> Result<(), CommError> {
        self.communicator.receive(self.first + from * self.spacing, cast_slice_mut(values))
    }

    /// Gives every member the `values` of `root`. The root does not wait, so the others may call this later.
    pub fn broadcast<T: Pod>(self, root: usize, values: &mut [T]) -> Result<(), CommError> {
        if self.member != root {
            return self.receive(root, values);
        }
        self.others().try_for_each(|other| self.send(other, values))
    }

    /// Gives every member the `values` of all, combined in the members' order, so that all get the same bits.
    pub fn all_reduce<T: Pod>(
        self,
        values: &mut [T],
        combine: impl Fn(&mut [T], &[T]),
    ) -> Result<(), CommError> {
        if self.member > 0 {
            self.send(0, values)?;
        } else if self.size > 1 {
            let mut theirs = values.to_vec();
            for other in self.others() {
                self.receive(other, &mut theirs)?;
                combine(values, &theirs);
            }
        }
        self.broadcast(0, values)
    }

    /// The `values` of all members, which have one length, one after another.
    pub fn all_gather<T: Pod>(self, values: &[T]) -> Result<Vec<T>, CommError> {
        let mut all = values.repeat(self.size);
        self.others().try_for_each(|other| self.send(other, values))?;
        for other in self.others() {
            self.receive(other, &mut all[other * values.len()..][..values.len()])?;
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InProcess;

    #[test]
    fn rows_and_columns_reach_their_own_ranks() {
        let seen = InProcess::run(6, |rank| {
            let grid = Grid::new(rank, 2, 3).unwrap();
            let mut from_last_in_row = [rank.rank()];
            grid.row().broadcast(2, &mut from_last_in_row).unwrap();
            (from_last_in_row[0], grid.column().all_gather(&[rank.rank()]).unwrap())
        });
        for (rank, (last_in_row, column)) in seen.into_iter().enumerate() {
            assert_eq!(last_in_row, rank / 3 * 3 + 2);
            assert_eq!(column, [rank % 3, rank % 3 + 3]);
        }
    }

    #[test]
    fn a_grid_must_fit_the_ranks() {
        assert_eq!(Grid::new(&Alone, 2, 2).err(), Some(CommError::Shape { rows: 2, columns: 2, ranks: 1 }));
    }
}
