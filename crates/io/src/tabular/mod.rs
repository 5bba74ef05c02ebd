//! The layout of delimited text, for matrices (`delimited`) and for data sets (`records`) alike.
//!
//! Both readers take a sample of the first lines, [`Split`] it by the separator that fits best, and find its
//! [`Heading`]. They differ in their [`Content`]: a matrix holds only numbers, and a data set holds any text.

mod cells;
mod heading;
mod look;
mod quotes;
mod sample;
mod separator;
mod split;
mod tally;

pub(crate) use cells::{Dialect, Fit, Form, Quoting, matrix_cells};
pub(crate) use heading::{Heading, Role, counts_from};
pub(crate) use look::{Look, pieces};
pub(crate) use quotes::{Doubt, MOST_LINES_IN_A_ROW, QuoteRules};
pub(crate) use sample::{Line, SampleLimit};
pub(crate) use separator::Separator;
pub(crate) use split::{Content, SampledRow, Split};
pub(crate) use tally::LineTally;
