//! Reads and writes dense matrices as Matrix Market, NumPy `.npy` and delimited text.
//!
//! A file reads the same however it was saved. Where its meaning is in doubt, the reader either stops with an
//! error that names the cause, or says what it decided in [`Matrix::notes`].
//!
//! ```
//! use halfstep_io::{MatrixOutput, Order, read_matrix};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("a.csv");
//! let output = MatrixOutput::check(&path)?;
//! output.write(2, 2, Order::RowMajor, &[1.5, 2.0, 3.0, 5.0])?;
//!
//! let matrix = read_matrix(&path)?;
//! assert_eq!((matrix.rows, matrix.columns), (2, 2));
//! assert_eq!(matrix.values, [1.5, 2.0, 3.0, 5.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod atomic;
mod delimited;
mod error;
mod lines;
mod matrix;
mod matrix_market;
mod npy;
mod number;
mod output;
mod read;
mod source;

pub use error::{ReadError, ReadErrorKind, Token};
pub use halfstep_kernels::memory::MemoryError;
pub use matrix::{Matrix, Order};
pub use output::{MatrixOutput, WriteError};
pub use read::{read_matrix, read_matrix_with};
