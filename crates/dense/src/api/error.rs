//! Why there is no solution.

use halfstep_comm::CommError;
use halfstep_kernels::memory::MemoryError;
use halfstep_kernels::{MachineError, Precision};

use super::report::Attempt;

/// Why there is no solution. Rows and columns count from 0 in fields, and from 1 in messages.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("A must be square and not empty, but it is {rows} x {columns}{}", other_shapes(*rows, *columns))]
    NotSquare { rows: usize, columns: usize },
    #[error("b must have {n} rows as A does, but it is {rows} x {columns}")]
    RightHandSide { n: usize, rows: usize, columns: usize },
    #[error("a stack of {matrices} matrices needs one B, or as many for each matrix, but there are {sides}")]
    StackCounts { matrices: usize, sides: usize },
    /// The `error` of one system of a stack, which counts from 0 in the message too.
    #[error("system {system} of the stack (counting from 0): {error}")]
    InStack { system: usize, error: Box<Error> },
    #[error("{matrix} holds {value} in row {}, column {} (counting from 1)", row + 1, column + 1)]
    NotFinite { matrix: &'static str, row: usize, column: usize, value: f64 },
    #[error("the block size must be from 1 to {most}, not {block}")]
    Block { block: usize, most: usize },
    #[error("{name} must be finite and not negative, but it is {value}")]
    Negative { name: &'static str, value: f64 },
    #[error("{0}")]
    Benchmark(&'static str),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("the gpu device has no {0}; choose the precision auto, f16, f32 or f64")]
    NotOnGpu(Precision),
    #[error(transparent)]
    Gpu(#[from] halfstep_gpu::Error),
    #[error("the solve {0}")]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Machine(#[from] MachineError),
    /// The reciprocal condition number of the equilibrated matrix is below 2⁻⁵³.
    #[error("{}; force=True, or --force on the command line, gives the best x anyway", singular(*rcond))]
    Singular { rcond: f64 },
    #[error("the matrix is not positive definite: {reason}")]
    NotPositiveDefinite { reason: String },
    /// No factors that were allowed led to a solution that passes the checks.
    #[error("no verified solution: {}", list(attempts))]
    NotConverged { attempts: Vec<Attempt> },
    /// The same for least squares.
    #[error("no verified solution: {attempts}")]
    NotFitted { attempts: String },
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
            Self::InStack { error, .. } => error.kind(),
            Self::Singular { .. }
            | Self::NotPositiveDefinite { .. }
            | Self::NotConverged { .. }
            | Self::NotFitted { .. }
            | Self::OutOfRange => ErrorKind::Untrustworthy,
            Self::Communication(CommError::Shape { .. }) | Self::Benchmark(_) => ErrorKind::BadInput,
            Self::Gpu(error) if error.is_bad_input() => ErrorKind::BadInput,
            Self::Cancelled
            | Self::Gpu(_)
            | Self::Communication(_)
            | Self::Machine(MachineError::ThreadStart(..)) => ErrorKind::Other,
            Self::NotSquare { .. }
            | Self::RightHandSide { .. }
            | Self::StackCounts { .. }
            | Self::NotFinite { .. }
            | Self::Block { .. }
            | Self::Negative { .. }
            | Self::Unsupported(_)
            | Self::NotOnGpu(_)
            | Self::Memory(_)
            | Self::Machine(_) => ErrorKind::BadInput,
        }
    }

    /// Whether the values of the system are at fault, so that another of the same shape could be solved.
    pub fn is_fault_of_values(&self) -> bool {
        match self {
            Self::InStack { error, .. } => error.is_fault_of_values(),
            Self::NotFinite { .. } => true,
            _ => self.kind() == ErrorKind::Untrustworthy,
        }
    }

    /// The error without the number of its system, for a stack of one.
    pub fn out_of_stack(self) -> Self {
        match self {
            Self::InStack { error, .. } => *error,
            other => other,
        }
    }

    /// The same error once more, for another system with the same matrix.
    pub(crate) fn copy_if_fault_of_values(&self) -> Option<Self> {
        match *self {
            Self::NotFinite { matrix, row, column, value } => {
                Some(Self::NotFinite { matrix, row, column, value })
            }
            Self::Singular { rcond } => Some(Self::Singular { rcond }),
            Self::NotPositiveDefinite { ref reason } => {
                Some(Self::NotPositiveDefinite { reason: reason.clone() })
            }
            Self::NotConverged { ref attempts } => Some(Self::NotConverged { attempts: attempts.clone() }),
            Self::OutOfRange => Some(Self::OutOfRange),
            _ => None,
        }
    }
}

/// Says that a matrix with this reciprocal condition number is singular.
pub(super) fn singular(rcond: f64) -> String {
    if rcond == 0.0 {
        return "the matrix is singular".to_owned();
    }
    format!("the matrix is singular to working precision (reciprocal condition number {rcond:.1e})")
}

fn other_shapes(rows: usize, columns: usize) -> &'static str {
    if rows == columns { "" } else { "; lstsq gives the least-squares solution for any shape" }
}

fn list(attempts: &[Attempt]) -> String {
    attempts.iter().map(Attempt::to_string).collect::<Vec<_>>().join("; ")
}
