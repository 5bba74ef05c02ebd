//! The options that decide a solver's result, in the form in which an executable keeps them.

use halfstep_comm::CommError;
use halfstep_kernels::Precision;
use serde::{Deserialize, Serialize};

use crate::Error;

const LARGEST_BLOCK: usize = 2048;

/// The options of a [`Solver`](crate::Solver), apart from the machine. Its methods describe them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Settings {
    pub precision: Option<Precision>,
    pub fallback: bool,
    pub force: bool,
    pub block: Option<usize>,
    /// The rows and columns of the grid on which replicas share the work, or `None` if each solves alone.
    pub grid: Option<(usize, usize)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { precision: None, fallback: true, force: false, block: None, grid: None }
    }
}

impl Settings {
    /// Checks the ranges of the options.
    pub fn check(&self) -> Result<(), Error> {
        if let Some((rows, columns)) = self.grid.filter(|&(rows, columns)| rows == 0 || columns == 0) {
            return Err(CommError::Shape { rows, columns, ranks: 0 }.into());
        }
        match self.block.filter(|block| !(1..=LARGEST_BLOCK).contains(block)) {
            Some(block) => Err(Error::Block { block, most: LARGEST_BLOCK }),
            None => Ok(()),
        }
    }

    /// The block size for a matrix of order `n`. Wide blocks feed the kernels best, but put more of the work into
    /// the panels.
    pub fn block_for(&self, n: usize) -> usize {
        self.block.unwrap_or(match n {
            0..1024 => 64,
            1024..3072 => 128,
            _ => 256,
        })
    }
}
