//! A matrix whose blocks are lent to tasks on several threads.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::MatMut;

/// Lends blocks of a matrix, and checks at run time that no two loans overlap.
///
/// The dependencies between tasks keep their blocks apart, which the compiler cannot see. A missing dependency
/// becomes a panic here instead of a data race.
#[derive(Debug)]
pub struct SharedMatrix<'a, T> {
    rows: usize,
    state: Mutex<State<'a, T>>,
}

#[derive(Debug)]
struct State<'a, T> {
    /// Used only to make the views that are lent.
    whole: MatMut<'a, T>,
    lent: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq)]
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Block {
    fn overlaps(&self, other: &Self) -> bool {
        let intersect = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        intersect(&self.rows, &other.rows) && intersect(&self.columns, &other.columns)
    }
}

impl<'a, T> SharedMatrix<'a, T> {
    /// Takes over `matrix`.
    pub fn new(matrix: MatMut<'a, T>) -> Self {
        Self { rows: matrix.rows(), state: Mutex::new(State { whole: matrix, lent: Vec::new() }) }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Lends a block until the loan is dropped. Panics if any of its entries is lent already.
    pub fn lend(&self, rows: Range<usize>, columns: Range<usize>) -> Loan<'_, 'a, T> {
        let block = Block { rows, columns };
        let mut state = self.lock();
        assert!(!state.lent.iter().any(|lent| lent.overlaps(&block)), "{block:?} is lent already");
        // SAFETY: `whole` is never read or written, no other loan reaches this block, and the block stays on the
        // list of loans for as long as the view can be used.
        let view = unsafe { state.whole.alias() }.part(block.rows.clone(), block.columns.clone());
        state.lent.push(block.clone());
        Loan { owner: self, block, view }
    }

    fn lock(&self) -> MutexGuard<'_, State<'a, T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A block of a [`SharedMatrix`].
#[derive(Debug)]
pub struct Loan<'s, 'a, T> {
    owner: &'s SharedMatrix<'a, T>,
    block: Block,
    view: MatMut<'a, T>,
}

impl<T> Loan<'_, '_, T> {
    /// The lent block.
    pub fn matrix(&mut self) -> MatMut<'_, T> {
        self.view.reborrow()
    }
}

impl<T> Drop for Loan<'_, '_, T> {
    fn drop(&mut self) {
        let lent = &mut self.owner.lock().lent;
        if let Some(index) = lent.iter().position(|block| *block == self.block) {
            lent.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::Order;

    #[test]
    fn an_entry_is_lent_once_at_a_time() {
        let mut values = [0; 8];
        let shared = SharedMatrix::new(MatMut::new(&mut values, 4, 2, Order::RowMajor));
        let mut corner = shared.lend(0..2, 0..1);
        shared.lend(2..4, 0..2).matrix().line(1).fill(7);
        shared.lend(0..4, 1..2).matrix().line(0).fill(4);
        assert!(catch_unwind(AssertUnwindSafe(|| drop(shared.lend(1..3, 0..2)))).is_err());
        corner.matrix().line(0).fill(5);
        drop(corner);
        shared.lend(1..3, 0..2).matrix().line(0).fill(6);
        assert_eq!(values, [5, 4, 6, 6, 0, 0, 7, 7]);
    }
}
