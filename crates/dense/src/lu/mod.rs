//! LU factorisation on any process grid, with partial pivoting or without. Cholesky's is the case U = Lᴴ.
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

/// Which factors are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// P·A = L·U.
    Pivoted,
    /// A = L·U.
    Unpivoted,
    /// A = L·Lᴴ. It needs and changes only the blocks on and below the diagonal, and stops at a bad pivot.
    Cholesky,
}

/// How to factor.
#[derive(Clone, Copy)]
pub struct Recipe<'a, T> {
    /// That of the trailing updates.
    pub precision: Precision,
    /// The order of the work.
    pub schedule: Schedule,
    /// Which factors are made.
    pub form: Form,
    /// For a matrix that starts as zeros. Only for [`Form::Unpivoted`].
    pub lazy: Option<Lazy<'a, T>>,
    /// Where a trial stops.
    pub most_steps: usize,
}

impl<T> Recipe<'_, T> {
    /// Partial pivoting with look-ahead.
    pub fn new(precision: Precision) -> Self {
        Self {
            precision,
            schedule: Schedule::Lookahead,
            form: Form::Pivoted,
            lazy: None,
            most_steps: usize::MAX,
        }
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
    /// U on and above the diagonal, and L, whose diagonal is one, below it. Cholesky's L has its own diagonal.
    pub matrix: BlockMatrix<T>,
    /// Which factors these are.
    pub form: Form,
    /// Row `i` was exchanged with row `pivots[i]`. The same on all ranks.
    pub pivots: Vec<usize>,
    /// The columns whose pivot was zero, or for Cholesky's not positive. Another stands in. The same on all ranks.
    pub bad_pivots: Vec<usize>,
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
        assert!(recipe.lazy.is_none() || recipe.form == Form::Unpivoted);
        let (rows, columns) = (matrix.rows(), matrix.columns());
        let driver = factor::Driver { recipe, grid, machine, observer, rows, columns };
        let (pivots, bad_pivots, phases) = driver.run(&mut matrix)?;
        Ok(Self { matrix, form: recipe.form, pivots, bad_pivots, phases })
    }
}
