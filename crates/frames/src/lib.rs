//! Parquet files and Arrow frames as the rows of a data set.
//!
//! Each value becomes the text that a clean CSV file would have for it, so that all sources give the same model.

#![forbid(unsafe_code)]

mod cells;
mod frame;
mod parquet_file;
mod reader;

pub use arrow_array;
pub use arrow_schema;
pub use cells::{ColumnType, SEPARATOR_IN_LISTS, write_float};
pub use frame::{Frame, Written};
pub use parquet_file::ParquetFile;
pub use reader::{Error, Reader};
