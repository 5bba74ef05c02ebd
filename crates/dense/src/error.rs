//! Why there is no solution.

use halfstep_comm::CommError;
use halfstep_kernels::MachineError;
use halfstep_kernels::memory::MemoryError;

use crate::Attempt;

/// Why there is no solution. Rows and columns count from 0 in fields, and from 1 in messages.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("A must be square and not empty, but it is {rows} x {columns}")]
    NotSquare { rows: usize, columns: usize },
    #[error("b must have {n} rows as A does, but it is {rows} x {columns}")]
    RightHandSide { n: usize, rows: usize, columns: usize },
    #[error("{matrix} holds {value} in row {}, column {} (counting from 1)", row + 1, column + 1)]
    NotFinite { matrix: &'static str, row: usize, column: usize, value: f64 },
    #[error("the block size must be from 1 to {most}, not {block}")]
    Block { block: usize, most: usize },
    #[error("{0}")]
    Benchmark(&'static str),
    #[error("the solve {0}")]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Machine(#[from] MachineError),
    /// The reciprocal condition number of the equilibrated matrix is below 2⁻⁵³.
    #[error("the matrix is singular{}", singular_detail(*rcond))]
    Singular { rcond: f64 },
    #[error("the matrix is not positive definite: {reason}")]
    NotPositiveDefinite { reason: String },
    /// No factors that were allowed led to a solution that passes the checks.
    #[error("no verified solution: {}", list(attempts))]
    NotConverged { attempts: Vec<Attempt> },
    #[error("the solution is too large or too small for f64; rescale b")]
    OutOfRange,
    #[error("the solve was cancelled")]
    Cancelled,
    #[error(transparent)]
    Communication(#[from] CommError),
}

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The arguments are wrong, or too large for the memory.
    BadInput,
    /// The arguments are fine, but no result could be trusted.
    Untrustworthy,
    /// Something outside the problem failed.
    Other,
}

impl ErrorKind {
    /// The exit code of a command that fails in this way.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Other => 1,
            Self::BadInput => 2,
            Self::Untrustworthy => 3,
        }
    }
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Singular { .. }
            | Self::NotPositiveDefinite { .. }
            | Self::NotConverged { .. }
            | Self::OutOfRange => ErrorKind::Untrustworthy,
            Self::Communication(CommError::Shape { .. }) | Self::Benchmark(_) => ErrorKind::BadInput,
            Self::Cancelled | Self::Communication(_) | Self::Machine(MachineError::ThreadStart(..)) => {
                ErrorKind::Other
            }
            Self::NotSquare { .. }
            | Self::RightHandSide { .. }
            | Self::NotFinite { .. }
            | Self::Block { .. }
            | Self::Memory(_)
            | Self::Machine(_) => ErrorKind::BadInput,
        }
    }
}

fn singular_detail(rcond: f64) -> String {
    if rcond == 0.0 {
        return String::new();
    }
    format!(" to working precision (reciprocal condition number {rcond:.1e})")
}

fn list(attempts: &[Attempt]) -> String {
    attempts.iter().map(Attempt::to_string).collect::<Vec<_>>().join("; ")
}
