//! Chooses the separator, by how well each candidate splits the sample.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use super::cells::{Cell, Dialect, Quoting, matrix_cells};
use super::look::Look;
use super::quotes::QuoteRules;
use super::sample::Line;
use super::separator::Separator;
use crate::notation::Spelling;

/// In the order of preference. A comma comes late, since it may be a decimal comma.
const CANDIDATES: [Separator; 5] =
    [Separator::TAB, Separator::SEMICOLON, Separator::COMMA, Separator::BAR, Separator::Spaces];

/// What the cells of a file may hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    /// Numbers, after a label at most. A row is one line, and empty cells at its end mean nothing.
    Matrix,
    /// Any text. The flag is that of [`QuoteRules`].
    DataSet { unescapes_always: bool },
}

/// The sample as one separator cuts it.
pub(crate) struct Split {
    pub separator: Separator,
    pub rows: Vec<SampledRow>,
    /// The number of cells in a row.
    pub width: usize,
    merit: Merit,
}

/// A row of the sample, or a title or header.
pub(crate) struct SampledRow {
    pub line: u64,
    pub last_line: u64,
    pub text: String,
    pub dialect: Dialect,
    pub cells: usize,
}

/// How well a separator fits. Comparisons go by the fields in their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Merit {
    /// For a matrix, the rows that come out as numbers.
    plain_rows: usize,
    /// For a matrix, the last rows that come out as a label and numbers.
    labelled_rows: usize,
    /// For a data set, and never for spaces. They are within many cells, so they separate only if nothing else does.
    splits_most_rows: bool,
    has_several_columns: bool,
    /// The rows that have the width.
    agreeing: usize,
}

impl Split {
    /// The split by the `known` separator, or else by the best candidate.
    pub fn choose(sample: &VecDeque<Line>, known: Option<Separator>, content: Content) -> Self {
        let separator = known.unwrap_or_else(|| best_separator(sample, content));
        let split = Self::new(sample, separator, content, None);
        if content == Content::Matrix {
            return split;
        }
        // Knowing the width settles more of the quotes, which may in turn speak for another width.
        let widths = usual_widths(&split.rows);
        drop(split);
        let mut splits = widths.into_iter().map(|width| Self::new(sample, separator, content, Some(width)));
        let first = splits.next().expect("there is always one width");
        splits.fold(first, |best, other| if other.ragged_rows() < best.ragged_rows() { other } else { best })
    }

    fn ragged_rows(&self) -> usize {
        self.rows.len() - self.merit.agreeing
    }

    fn new(sample: &VecDeque<Line>, separator: Separator, content: Content, width: Option<usize>) -> Self {
        match content {
            Content::Matrix => Self::of_matrix(sample, separator),
            Content::DataSet { unescapes_always } => {
                Self::of_data_set(sample, QuoteRules { separator, width, unescapes_always })
            }
        }
    }

    fn of_matrix(sample: &VecDeque<Line>, separator: Separator) -> Self {
        let rows: Vec<_> = sample.iter().map(|line| SampledRow::of_matrix(line, separator)).collect();
        let plain = plain_rows(&rows, separator);
        let labelled = rows.iter().rev().take_while(|row| is_labelled(row)).count();
        let (above, last_rows) = rows.split_at(rows.len() - labelled);
        // One plain row above labelled ones is a header of numbers.
        let has_labels = labelled > 0 && plain.len() <= 1;
        let numeric = if has_labels { last_rows.iter().rev().collect() } else { plain.clone() };
        let width = numeric.first().map_or_else(|| usual_widths(&rows)[0], |row| row.cells);
        let has_several_values = |row: &&SampledRow| {
            matrix_cells(&row.text, separator).filter(|cell| !cell.text.is_empty()).nth(1).is_some()
        };
        // A label may hold any separator, so its header must agree too.
        let header = above.last().filter(|_| has_labels);
        let witnesses = if numeric.is_empty() { rows.iter().collect() } else { numeric.clone() };
        let merit = Merit {
            plain_rows: plain.len(),
            labelled_rows: last_rows.iter().filter(|row| row.cells == width).count(),
            splits_most_rows: false,
            has_several_columns: numeric.is_empty() && width > 1 || numeric.iter().any(has_several_values),
            agreeing: witnesses.into_iter().chain(header).filter(|row| row.cells == width).count(),
        };
        Self { separator, rows, width, merit }
    }

    fn of_data_set(sample: &VecDeque<Line>, rules: QuoteRules) -> Self {
        let separator = rules.separator;
        let rows = rows_of_data_set(sample.clone(), rules);
        let width = rules.width.unwrap_or_else(|| usual_widths(&rows)[0]);
        let agreeing = rows.iter().filter(|row| row.cells == width).count();
        let merit = Merit {
            plain_rows: 0,
            labelled_rows: 0,
            splits_most_rows: width > 1 && 2 * agreeing > rows.len() && separator != Separator::Spaces,
            has_several_columns: width > 1,
            agreeing,
        };
        Self { separator, rows, width, merit }
    }
}

fn best_separator(sample: &VecDeque<Line>, content: Content) -> Separator {
    let merits = CANDIDATES.map(|separator| Split::new(sample, separator, content, None).merit);
    let mut best = 0;
    for candidate in 1..CANDIDATES.len() {
        if merits[candidate] > merits[best] {
            best = candidate;
        }
    }
    // Above one column of numbers, spaces tell the words of a title from a value with a remark.
    let [.., of_spaces] = merits;
    let is_one_column = !merits[best].has_several_columns && of_spaces.plain_rows == merits[best].plain_rows;
    if content == Content::Matrix && is_one_column { Separator::Spaces } else { CANDIDATES[best] }
}

impl SampledRow {
    fn of_matrix(line: &Line, separator: Separator) -> Self {
        Self {
            line: line.number,
            last_line: line.number,
            text: line.text.clone(),
            dialect: Dialect { separator, quoting: Quoting::Bracketed },
            cells: matrix_cells(&line.text, separator).count(),
        }
    }
}

fn rows_of_data_set(mut lines: VecDeque<Line>, rules: QuoteRules) -> Vec<SampledRow> {
    let mut rows = Vec::new();
    while let Some(line) = lines.pop_front() {
        let reading = rules.read(&line.text, &lines);
        let last_line = lines.drain(..reading.more_lines).next_back().map_or(line.number, |last| last.number);
        rows.push(SampledRow {
            line: line.number,
            last_line,
            dialect: reading.dialect,
            cells: reading.fit.cells,
            text: reading.text.into_owned(),
        });
    }
    rows
}

/// Up to three widths, from the most usual on. Of two that are equally usual, the larger comes first.
fn usual_widths(rows: &[SampledRow]) -> Vec<usize> {
    let mut rows_by_width = HashMap::from([(1, 0)]);
    for row in rows {
        *rows_by_width.entry(row.cells).or_default() += 1;
    }
    let mut widths: Vec<usize> = rows_by_width.keys().copied().collect();
    widths.sort_by_key(|width| Reverse((rows_by_width[width], *width)));
    widths.truncate(3);
    widths
}

/// The rows of a matrix that hold only values.
fn plain_rows(rows: &[SampledRow], separator: Separator) -> Vec<&SampledRow> {
    let plain: Vec<_> = rows.iter().filter(|row| holds_values(row, 0)).collect();
    // A tab before every row is indentation. Before the first alone, it is the empty corner of a header.
    let is_indented = separator == Separator::TAB && plain.iter().all(|row| row.text.starts_with('\t'));
    if is_indented && plain.len() > 1 { Vec::new() } else { plain }
}

/// Whether a row of a matrix holds a label and then values.
fn is_labelled(row: &SampledRow) -> bool {
    let first = matrix_cells(&row.text, row.dialect.separator).next();
    first.is_some_and(|first| Look::of(first.text).may_be_label()) && holds_values(row, 1)
}

fn holds_values(row: &SampledRow, labels: usize) -> bool {
    let separator = row.dialect.separator;
    let mut cells = matrix_cells(&row.text, separator).skip(labels);
    row.cells > labels && cells.all(|cell| cell.text.is_empty() || is_value(cell, separator))
}

fn is_value(cell: Cell<'_>, separator: Separator) -> bool {
    // A comma that ends a cell is the real separator, as in "1, 2".
    if cell.text.ends_with(',') {
        return false;
    }
    let may_be_grouped = separator != Separator::COMMA || !cell.text.contains(' ');
    Look::of(cell.text) == Look::Value || may_be_grouped && Spelling::of_grouped(cell.text).is_some()
}
