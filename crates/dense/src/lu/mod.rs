//! LU factorisation on any process grid, with partial pivoting or without.
//!
//! The row exchanges of a step reach its own block column and those to the right, never the finished columns of
//! L. A solve therefore applies each step's exchanges just before it uses that step's block column.

mod exchange;
mod factor;
mod lazy;
mod panel;
mod solve;

use halfstep_comm::Grid;
use halfstep_kernels::{Machine, Precision, Scalar};
use serde::{Deserialize, Serialize};

pub use self::lazy::{Lazy, Sums};
use crate::layout::BlockMatrix;
use crate::{Error, Observer};

/// When the next panel is factored, and how panels travel. All give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// After the whole update, so that all wait for it.
    Plain,
    /// Before the rest of the update, and sent by its root to each rank.
    Lookahead,
    /// As early, and passed round a ring through one-sided windows with so many buffers.
    Ring(usize),
}

/// How to factor.
#[derive(Clone, Copy)]
pub struct Recipe<'a, T> {
    /// That of the trailing updates.
    pub precision: Precision,
    /// The order of the work.
    pub schedule: Schedule,
    /// Whether rows are exchanged.
    pub pivots: bool,
    /// For a matrix that starts as zeros. It excludes pivoting.
    pub lazy: Option<Lazy<'a, T>>,
    /// Where a trial stops.
    pub most_steps: usize,
}

impl<T> Recipe<'_, T> {
    /// Partial pivoting with look-ahead.
    pub fn new(precision: Precision) -> Self {
        Self { precision, schedule: Schedule::Lookahead, pivots: true, lazy: None, most_steps: usize::MAX }
    }
}

/// Seconds of a rank's calling thread. Its other threads update meanwhile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Phases {
    /// Factoring and packing block columns.
    pub panels: f64,
    /// Exchanging rows, and solving and packing block rows.
    pub rows: f64,
    /// The trailing updates.
    pub updates: f64,
    /// Sending packed panels, and waiting for them.
    pub waiting: f64,
}

/// One rank's share of the factors.
#[derive(Debug)]
pub struct Lu<T> {
    /// U on and above the diagonal, and L, whose diagonal is one, below it.
    pub matrix: BlockMatrix<T>,
    /// Row `i` was exchanged with row `pivots[i]`. The same on all ranks.
    pub pivots: Vec<usize>,
    /// Whether some column had no pivot but zero. A tiny one stands in for it. The same on all ranks.
    pub is_singular: bool,
    /// Where the time went.
    pub phases: Phases,
}

impl<T: Scalar> Lu<T> {
    /// Factors `matrix`, whose entries are of order one. Every rank of `grid` calls this.
    /// The bits do not depend on the grid or on the threads.
    pub fn factor(
        mut matrix: BlockMatrix<T>,
        recipe: Recipe<'_, T>,
        grid: Grid<'_>,
        machine: &Machine,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        assert!(recipe.lazy.is_none() || !recipe.pivots);
        let (rows, columns) = (matrix.rows(), matrix.columns());
        let driver = factor::Driver { recipe, grid, machine, observer, rows, columns };
        let (pivots, is_singular, phases) = driver.run(&mut matrix)?;
        Ok(Self { matrix, pivots, is_singular, phases })
    }
}
