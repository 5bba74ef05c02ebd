//! Why a call was refused. The tables are then as they were.

use halfstep_io::WriteError;
use halfstep_io::tensors::LoadError;
use halfstep_kernels::MachineError;
use halfstep_kernels::embedding::RowsError;
use halfstep_kernels::memory::MemoryError;

use crate::limits::LARGEST_GRADIENT;

/// Why a call was refused. Positions count from 0, in the array as it was given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("indices[{position}] is {value}, but table {table} has {rows} rows")]
    Index { position: usize, value: i64, table: usize, rows: usize },
    #[error("lengths[{position}] is {value}, but it must be from 0 to the {left} indices that are left")]
    Length { position: usize, value: i64, left: usize },
    #[error(
        "offsets[{position}] is {value} after {previous}, but a bag must have from 0 to the {left} indices that are left"
    )]
    Offset { position: usize, value: i64, previous: i64, left: usize },
    #[error("offsets needs one more entry than there are bags, but it is empty")]
    NoOffsets,
    #[error("the bags hold {in_bags} indices, but there are {indices}{}", if *offsets { " (offsets must end with the end of the last bag)" } else { "" })]
    Total { in_bags: usize, indices: usize, offsets: bool },
    #[error("a batch can have at most 4294967295 indices and bags, not {0}")]
    TooMany(usize),
    #[error("{bags} bags cannot be shared equally among {tables} tables or features")]
    Tables { bags: usize, tables: usize },
    #[error("sums and means cannot be joined into one batch")]
    MixedPooling,
    #[error("batches of different features cannot be joined into one")]
    MixedFeatures,
    #[error("weights[{position}] is {value}")]
    Weight { position: usize, value: f32 },
    #[error(
        "gradient[{row}, {column}] is {value:e}; it must be finite and, with its weight, within ±{LARGEST_GRADIENT:e}"
    )]
    Gradient { row: usize, column: usize, value: f32 },
    /// `what` has `found` of something, where the other arguments need `expected`.
    #[error("{what} must be {expected}, not {found}")]
    Size { what: &'static str, expected: usize, found: usize },
    #[error("{name} must be {allowed}, not {value:e}")]
    Setting { name: &'static str, value: f32, allowed: &'static str },
    #[error("the padding row of table {table} is {row}, but it has {rows} rows")]
    Padding { table: usize, row: usize, rows: usize },
    #[error("there is no table {table}, only {tables} of them")]
    NoTable { table: usize, tables: usize },
    #[error(transparent)]
    Rows(#[from] RowsError),
    #[error("this {0}")]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Machine(#[from] MachineError),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Save(#[from] WriteError),
}

pub(crate) fn expect_size(what: &'static str, expected: usize, found: usize) -> Result<(), Error> {
    if expected == found { Ok(()) } else { Err(Error::Size { what, expected, found }) }
}
