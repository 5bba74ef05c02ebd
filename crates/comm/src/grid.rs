//! The process grid, and collective operations along its rows and columns.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::{Alone, CommError, Communicator};

/// Ranks laid out in rows and columns.
#[derive(Clone, Copy)]
pub struct Grid<'a> {
    communicator: &'a dyn Communicator,
    rows: usize,
    columns: usize,
    /// Whether consecutive ranks go down the columns, and not along the rows.
    by_columns: bool,
}

impl<'a> Grid<'a> {
    /// The 1×1 grid, on which no operation sends anything.
    pub const ALONE: Grid<'static> = Grid { communicator: &Alone, rows: 1, columns: 1, by_columns: false };

    /// A grid with one place for each rank of `communicator`, row by row.
    pub fn new(communicator: &'a dyn Communicator, rows: usize, columns: usize) -> Result<Self, CommError> {
        let ranks = communicator.size();
        let grid = Self { communicator, rows, columns, by_columns: false };
        if rows.checked_mul(columns) == Some(ranks) {
            Ok(grid)
        } else {
            Err(CommError::Shape { rows, columns, ranks })
        }
    }

    /// A grid of as many of the first ranks as it needs, or `None` on the others.
    pub fn among_first(
        communicator: &'a dyn Communicator,
        rows: usize,
        columns: usize,
        by_columns: bool,
    ) -> Result<Option<Self>, CommError> {
        let ranks = communicator.size();
        let size = rows
            .checked_mul(columns)
            .filter(|size| (1..=ranks).contains(size))
            .ok_or(CommError::Shape { rows, columns, ranks })?;
        Ok((communicator.rank() < size).then_some(Self { communicator, rows, columns, by_columns }))
    }

    /// The shape for so many ranks that is nearest to a square, and no taller than wide.
    pub fn squarest(ranks: usize) -> (usize, usize) {
        let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows)).unwrap_or(1);
        (rows, ranks / rows)
    }

    /// The ranks in this rank's row, numbered by their column.
    pub fn row(self) -> Group<'a> {
        self.group(self.columns, if self.by_columns { self.rows } else { 1 })
    }

    /// The ranks in this rank's column, numbered by their row.
    pub fn column(self) -> Group<'a> {
        self.group(self.rows, if self.by_columns { 1 } else { self.columns })
    }

    /// All its ranks.
    pub fn all(self) -> Group<'a> {
        self.group(self.rows * self.columns, 1)
    }

    /// The number in [`all`](Self::all) of the rank at a place.
    pub fn member_at(self, row: usize, column: usize) -> usize {
        if self.by_columns { column * self.rows + row } else { row * self.columns + column }
    }

    fn group(self, size: usize, spacing: usize) -> Group<'a> {
        let rank = self.communicator.rank();
        let member = rank / spacing % size;
        Group { communicator: self.communicator, size, member, first: rank - member * spacing, spacing }
    }
}

/// A row or a column of a grid, or all of it. All members call its collective operations in the same order.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub(crate) communicator: &'a dyn Communicator,
    size: usize,
    member: usize,
    first: usize,
    spacing: usize,
}

impl<'a> Group<'a> {
    /// All ranks of `communicator`.
    pub fn of(communicator: &'a dyn Communicator) -> Self {
        Self { communicator, size: communicator.size(), member: communicator.rank(), first: 0, spacing: 1 }
    }

    /// The rank of a member, counted round the group.
    pub(crate) fn rank_of(self, member: usize) -> usize {
        self.first + member % self.size * self.spacing
    }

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
        self.communicator.send(self.rank_of(to), cast_slice(values))
    }

    /// Fills `values` with the next message from a member.
    pub fn receive<T: Pod>(self, from: usize, values: &mut [T]) -> Result<(), CommError> {
        self.communicator.receive(self.rank_of(from), cast_slice_mut(values))
    }

    /// Gives every member the `values` of `root`. The root does not wait, so the others may call this later.
    pub fn broadcast<T: Pod>(self, root: usize, values: &mut [T]) -> Result<(), CommError> {
        if self.member != root {
            return self.receive(root, values);
        }
        self.others().try_for_each(|other| self.send(other, values))
    }

    /// As [`broadcast`](Self::broadcast), down a tree. It is quicker among many, but they must all call it now.
    pub fn spread<T: Pod>(self, root: usize, values: &mut [T]) -> Result<(), CommError> {
        let (parent, children) = self.tree(root);
        parent.into_iter().try_for_each(|parent| self.receive(parent, values))?;
        children.rev().try_for_each(|child| self.send(child, values))
    }

    /// As [`spread`](Self::spread), for values whose number only `root` knows.
    pub fn spread_all<T: Pod>(self, root: usize, values: &mut Vec<T>) -> Result<(), CommError> {
        let mut len = [values.len()];
        self.spread(root, &mut len)?;
        values.resize(len[0], T::zeroed());
        self.spread(root, values)
    }

    /// Whether all members have the same `bytes`.
    pub fn agree(self, bytes: &[u8]) -> Result<bool, CommError> {
        let mut first = bytes.to_vec();
        self.spread_all(0, &mut first)?;
        let mut is_same = [u8::from(first == bytes)];
        self.all_reduce(&mut is_same, u8::min).map(|()| is_same == [1])
    }

    /// Leaves `root` with the `values` of all members, combined in an order that their number fixes. Those of the
    /// others are spoilt.
    pub fn reduce<T: Pod>(
        self,
        root: usize,
        values: &mut [T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<(), CommError> {
        let (parent, children) = self.tree(root);
        for child in children {
            let mut theirs = values.to_vec();
            self.receive(child, &mut theirs)?;
            values.iter_mut().zip(theirs).for_each(|(own, theirs)| *own = combine(*own, theirs));
        }
        parent.into_iter().try_for_each(|parent| self.send(parent, values))
    }

    /// Gives every member the same bits: the `values` of all, combined.
    pub fn all_reduce<T: Pod>(self, values: &mut [T], combine: impl Fn(T, T) -> T) -> Result<(), CommError> {
        self.reduce(0, values, combine).and_then(|()| self.spread(0, values))
    }

    /// Returns once all members have called it.
    pub fn barrier(self) -> Result<(), CommError> {
        self.all_reduce(&mut [0u8], |own, _| own)
    }

    /// Sends each member its part, of any length, and returns what each sent to this one.
    pub fn all_to_all<T: Pod>(self, mut parts: Vec<Vec<T>>) -> Result<Vec<Vec<T>>, CommError> {
        self.others().try_for_each(|other| {
            self.send(other, &[parts[other].len()]).and_then(|()| self.send(other, &parts[other]))
        })?;
        for other in self.others() {
            let mut len = [0];
            self.receive(other, &mut len)?;
            parts[other].resize(len[0], T::zeroed());
            self.receive(other, &mut parts[other])?;
        }
        Ok(parts)
    }

    /// This member's parent and children in a binomial tree.
    fn tree(self, root: usize) -> (Option<usize>, impl DoubleEndedIterator<Item = usize>) {
        let place = (self.member + self.size - root) % self.size;
        let children = (0..place.trailing_zeros().min(self.size.next_power_of_two().ilog2()))
            .map(move |level| place + (1 << level));
        let member = move |place: usize| (place + root) % self.size;
        (
            (place > 0).then(|| member(place & (place - 1))),
            children.filter(move |&child| child < self.size).map(member),
        )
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
