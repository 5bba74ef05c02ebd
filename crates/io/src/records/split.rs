//! Chooses the separator of a data set, by how evenly each candidate splits the sample.

use std::collections::{HashMap, VecDeque};

use super::rows::Rows;
use crate::error::ReadErrorKind;
use crate::tabular::{Line, Separator};

/// In the order of preference. A comma comes late, since it may be a decimal comma.
const CANDIDATES: [Separator; 5] =
    [Separator::TAB, Separator::SEMICOLON, Separator::COMMA, Separator::BAR, Separator::Spaces];
/// A row whose quote is still open after this many lines is left out, so that it cannot swallow the whole sample.
const MOST_LINES_IN_A_SAMPLED_ROW: usize = 50;

/// The sample as one separator cuts it.
pub(super) struct Split {
    pub separator: Separator,
    pub rows: Rows,
    /// The most usual number of cells in a row.
    pub width: usize,
    /// The number of rows that have that width.
    agreeing: usize,
}

/// How well a separator fits. Comparisons go by the fields in their order.
#[derive(PartialEq, PartialOrd)]
struct Merit {
    /// Never set for spaces. They are within many cells, so they separate only if nothing else does in most rows.
    splits_most_rows: bool,
    has_several_columns: bool,
    agreeing: usize,
}

/// A row whose quote is not closed yet.
struct OpenRow {
    first_line: u64,
    text: String,
    lines: usize,
}

impl Split {
    /// The split by the `declared` separator of a `sep=` line, or else by the best candidate.
    pub fn choose(sample: &VecDeque<Line>, declared: Option<Separator>) -> Result<Self, ReadErrorKind> {
        if let Some(separator) = declared {
            return Self::new(sample, separator);
        }
        let [first, others @ ..] = CANDIDATES;
        let mut best = Self::new(sample, first)?;
        for separator in others {
            let split = Self::new(sample, separator)?;
            if split.merit() > best.merit() {
                best = split;
            }
        }
        Ok(best)
    }

    fn new(sample: &VecDeque<Line>, separator: Separator) -> Result<Self, ReadErrorKind> {
        let mut rows = Rows::with_room(0, 0)?;
        let mut rows_by_width = HashMap::<usize, usize>::new();
        let mut open: Option<OpenRow> = None;
        for line in sample {
            let row = match open.take() {
                Some(start) if start.lines < MOST_LINES_IN_A_SAMPLED_ROW => OpenRow {
                    first_line: start.first_line,
                    text: format!("{}\n{}", start.text, line.text),
                    lines: start.lines + 1,
                },
                _ => OpenRow { first_line: line.number, text: line.text.clone(), lines: 1 },
            };
            if rows.push_cells(row.first_line, &row.text, separator)? {
                let width = rows.row(rows.len() - 1).len();
                *rows_by_width.entry(width).or_default() += 1;
            } else {
                open = Some(row);
            }
        }
        // Of two widths that are equally usual, the larger wins.
        let most_usual = rows_by_width.into_iter().max_by_key(|&(width, count)| (count, width));
        let (width, agreeing) = most_usual.unwrap_or((1, 0));
        Ok(Self { separator, rows, width, agreeing })
    }

    fn merit(&self) -> Merit {
        let has_several_columns = self.width > 1;
        let most_rows_agree = 2 * self.agreeing > self.rows.len();
        Merit {
            splits_most_rows: has_several_columns && most_rows_agree && self.separator != Separator::Spaces,
            has_several_columns,
            agreeing: self.agreeing,
        }
    }
}
