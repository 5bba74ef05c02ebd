//! The names that pandas gives to columns and rows that have none.

/// Whether `cells` are the integers from `first` on, in order.
pub(crate) fn counts_from<'a>(first: usize, cells: impl Iterator<Item = &'a str>) -> bool {
    cells.zip(first..).all(|(cell, expected)| cell.parse() == Ok(expected))
}
