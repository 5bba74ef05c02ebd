//! The options that decide a solver's result, in the form in which an executable keeps them.

use std::fmt;
use std::str::FromStr;

use halfstep_comm::CommError;
use halfstep_kernels::Precision;
use serde::{Deserialize, Serialize};

use crate::Error;

const LARGEST_BLOCK: usize = 2048;

/// What is known of a matrix beforehand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Assume {
    /// Nothing. Cholesky's factors are tried on a matrix that could have them, and LU otherwise.
    #[default]
    Auto,
    /// It gets LU, whatever it looks like.
    General,
    /// It is symmetric or Hermitian, and positive definite. Any other is refused.
    PositiveDefinite,
}

impl fmt::Display for Assume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::General => "general",
            Self::PositiveDefinite => "positive-definite",
        })
    }
}

/// No assumption has this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no assumption {0:?}; choose auto, general or positive-definite")]
pub struct AssumeError(String);

impl FromStr for Assume {
    type Err = AssumeError;

    /// Also takes the names that SciPy has for these.
    fn from_str(name: &str) -> Result<Self, AssumeError> {
        match &*name.to_lowercase().replace([' ', '_'], "-") {
            "auto" => Ok(Self::Auto),
            "general" | "gen" => Ok(Self::General),
            "positive-definite" | "pos" => Ok(Self::PositiveDefinite),
            _ => Err(AssumeError(name.to_owned())),
        }
    }
}

/// How far x is refined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Accuracy {
    /// About as accurate as LAPACK's x, or better.
    #[default]
    Standard,
    /// Until x is right to the last bit or two of its largest entry.
    Full,
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Standard => "standard",
            Self::Full => "full",
        })
    }
}

/// No accuracy has this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no accuracy {0:?}; choose standard or full")]
pub struct AccuracyError(String);

impl FromStr for Accuracy {
    type Err = AccuracyError;

    fn from_str(name: &str) -> Result<Self, AccuracyError> {
        match &*name.to_lowercase() {
            "standard" => Ok(Self::Standard),
            "full" => Ok(Self::Full),
            _ => Err(AccuracyError(name.to_owned())),
        }
    }
}

/// The options of a [`Solver`](crate::Solver), apart from the machine. Its methods describe them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Settings {
    pub precision: Option<Precision>,
    pub assume: Assume,
    #[serde(default)]
    pub accuracy: Accuracy,
    pub fallback: bool,
    pub force: bool,
    pub block: Option<usize>,
    /// The rows and columns of the grid on which replicas share the work, or `None` if each solves alone.
    pub grid: Option<(usize, usize)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            precision: None,
            assume: Assume::Auto,
            accuracy: Accuracy::Standard,
            fallback: true,
            force: false,
            block: None,
            grid: None,
        }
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
            3072..6144 => 192,
            _ => 256,
        })
    }
}
