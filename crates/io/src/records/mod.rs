//! Streams the records of a data set: delimited text with any kind of cells, libsvm or libffm.

mod cell;
mod heading;
mod layout;
mod reader;
pub mod room;
mod rows;
mod split;
mod syntax;

pub use cell::{has_grouped_digits, is_missing, parse_number};
pub use reader::Records;
pub use rows::Rows;
pub use syntax::Syntax;
