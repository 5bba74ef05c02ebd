//! What the two readers of delimited text share: `delimited` for matrices, and `records` for data sets.
//!
//! The readers choose the separator and recognise a header by rules of their own. A matrix holds only numbers, so
//! `delimited` can ask which reading gives numbers. A data set holds any text, so `records` asks which reading gives
//! rows of equal length, and whether the first row is unlike the others.

mod header;
mod sample;
mod separator;

pub(crate) use header::counts_from;
pub(crate) use sample::{Line, SampleLimit};
pub(crate) use separator::{Cut, Separator, closing_quote};
