//! Streams the records of a data set: delimited text with any kind of cells, libsvm or libffm.

mod amounts;
mod cell;
mod columns;
mod guide;
mod header;
mod layout;
mod plain;
mod reader;
pub mod room;
mod rows;
mod syntax;
mod times;

pub use amounts::{Amount, Amounts, MarkHints, Meanings, is_amount};
pub use cell::{has_grouped_digits, is_missing, parse_number};
pub use columns::{Columns, ColumnsError};
pub use guide::Guide;
pub use reader::Records;
pub use rows::{Cell, Rows};
pub use syntax::Syntax;
pub use times::{DateOrder, Time, Times, is_time};

pub use crate::notation::{Mark, Meaning};
