//! What is particular to LU: pivots, row exchanges, and the solve for each block row of U.

mod exchange;
mod moves;
mod pivot;
mod row;

pub(super) use moves::RowMoves;
pub(super) use pivot::{Candidate, bring_pivot_to_diagonal, pivot_of, search};
pub(super) use row::RowSolve;
