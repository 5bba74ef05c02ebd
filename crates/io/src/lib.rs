//! Reads and writes matrices as Matrix Market, NumPy `.npy` and delimited text, and [`tensors`] as safetensors. It also
//! reads `.npz`, MATLAB, Octave and Harwell-Boeing files, and the [`records`] of data sets.
//!
//! A file reads the same however it was saved. Where its meaning is in doubt, the reader either stops with an
//! error that names the cause, or says what it decided in [`MatrixFile::notes`].
//!
//! ```
//! use halfstep_io::{Matrix, MatrixOutput, Order, read_matrix};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("a.csv");
//! let output = MatrixOutput::check(&path)?;
//! output.write(&Matrix::new(&[1.5, 2.0, 3.0, 5.0], 2, 2, Order::RowMajor)?)?;
//!
//! let matrix = read_matrix(&path)?.matrix;
//! assert_eq!((matrix.rows(), matrix.columns()), (2, 2));
//! assert_eq!(matrix.values(), [1.5, 2.0, 3.0, 5.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod atomic;
mod containers;
mod delimited;
mod draft;
mod error;
mod escape;
mod harwell_boeing;
pub mod hpl;
mod limits;
mod lines;
mod matrix_market;
mod matrix_values;
mod notation;
mod npy;
mod number;
mod output;
mod paths;
mod read;
pub mod records;
mod source;
mod sparse;
mod tabular;
pub mod tensors;

pub use containers::split_array_name;
pub use error::{ReadError, ReadErrorKind, Token};
pub use escape::{Escaped, is_control};
pub use halfstep_kernels::memory::MemoryError;
pub use halfstep_kernels::{Complex64, Matrix, Order};
pub use output::{MatrixOutput, OutputPath, WriteError};
pub use paths::{PathClash, check_paths};
pub use read::{MatrixFile, MatrixShape, read_matrix, read_matrix_with, read_part, read_shape, read_tensor};
