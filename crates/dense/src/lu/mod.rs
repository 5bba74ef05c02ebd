//! LU factorisation with partial pivoting, on any process grid.
//!
//! The row exchanges of a step reach its own block column and those to the right, never the finished columns of
//! L. A solve therefore applies each step's exchanges just before it uses that step's block column.

mod exchange;
mod factor;
mod panel;
mod solve;

use halfstep_comm::Grid;
use halfstep_kernels::{Machine, Precision, Scalar};

use crate::layout::BlockMatrix;
use crate::{Error, Observer};

/// One rank's share of the factors.
#[derive(Debug)]
pub struct Lu<T> {
    /// U on and above the diagonal, and L, whose diagonal is one, below it.
    pub matrix: BlockMatrix<T>,
    /// Row `i` was exchanged with row `pivots[i]`. The same on all ranks.
    pub pivots: Vec<usize>,
    /// Whether some column had no pivot but zero. A tiny one stands in for it. The same on all ranks.
    pub is_singular: bool,
}

impl<T: Scalar> Lu<T> {
    /// Factors `matrix`, whose entries are of order one, with its trailing updates in `precision`. Every rank of
    /// `grid` calls this. The bits do not depend on the grid or on the threads.
    pub fn factor(
        mut matrix: BlockMatrix<T>,
        precision: Precision,
        grid: Grid<'_>,
        machine: &Machine,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (rows, columns) = (matrix.rows(), matrix.columns());
        let driver = factor::Driver { precision, grid, machine, observer, rows, columns };
        let (pivots, is_singular) = driver.run(&mut matrix)?;
        Ok(Self { matrix, pivots, is_singular })
    }
}
