//! Tells the titles and headers of a data set from its rows. A header is unlike the rows below it.

use std::collections::HashSet;

use super::amounts::is_amount;
use super::cell::is_missing;
use super::guide::Guide;
use super::rows::Rows;
use super::times::is_time;
use crate::tabular::{Role, counts_from};

const MOST_TITLE_LINES: usize = 50;
const MOST_HEADERS: usize = 4;
/// Below so many rows, a column of two values has probably shown both.
const ROWS_THAT_SHOW_ALL_CLASSES: usize = 50;

/// The sample of a data set, in which most `rows` have `width` cells.
pub(super) struct Top<'a> {
    pub rows: &'a Rows,
    pub width: usize,
    pub guide: &'a dyn Guide,
}

impl<'a> Top<'a> {
    /// The role of a row below these `headers`.
    pub fn role(&self, row: usize, headers: &[usize]) -> Role {
        if let Some(&first) = headers.first() {
            let is_header = headers.len() < MOST_HEADERS && self.is_further_header(first, row);
            return if is_header { Role::Header } else { Role::Row };
        }
        if !self.may_be_title(row) {
            return if self.is_header(row) { Role::Header } else { Role::Row };
        }
        // The last possible title may itself be the header: numpy.savetxt writes its header as a comment.
        let is_last = !self.may_be_title(row + 1) && !self.is_header(row + 1);
        if is_last && self.filled_cells(row) > 1 && self.is_header(row) {
            return Role::Header;
        }
        if self.is_surely_title(row) { Role::Title } else { Role::PossibleTitle }
    }

    /// The cells of a row as the names of the columns, unless there are too few or too many.
    pub fn names(&self, row: usize) -> Option<Vec<&'a str>> {
        let Self { rows, width, .. } = *self;
        let mut names: Vec<_> = rows.row(row).collect();
        names[0] = names[0].trim_start_matches(['#', ' ']);
        // R leaves the column of row labels out of its header.
        let lacks_first = names.len() + 1 == width && row + 1 < rows.len() && !rows.ends_empty(row + 1);
        if lacks_first {
            names.insert(0, "");
        }
        let has_too_few = names.len() + 1 < width;
        let has_too_many = names.iter().skip(width).any(|name| !name.is_empty());
        if has_too_few || has_too_many {
            return None;
        }
        names.resize(width, "");
        Some(names)
    }

    fn filled_cells(&self, row: usize) -> usize {
        self.rows.row(row).filter(|cell| !cell.is_empty()).count()
    }

    /// Whether a row is a title, provided that a header follows.
    fn may_be_title(&self, row: usize) -> bool {
        let Self { rows, width, .. } = *self;
        if row + 1 >= rows.len() || row >= MOST_TITLE_LINES {
            return false;
        }
        let cells = rows.row(row).len();
        let filled = self.filled_cells(row);
        let is_short = cells + 1 < width || (width > 1 && filled < 2 && cells != width);
        let is_comment = rows.cell(row, 0).starts_with('#');
        // A spreadsheet fills a title's line with separators.
        let is_padded = (width > 2 && filled < 2) || filled == 0;
        // Only its name tells the header of one column from a title above it.
        let is_above_name = width == 1 && self.guide.is_header(&[rows.cell(row, 0)]) != Some(true) && {
            let mut below = row + 1..rows.len().min(MOST_TITLE_LINES);
            below.any(|other| self.guide.is_header(&[rows.cell(other, 0)]) == Some(true))
        };
        is_short || is_comment || is_padded || is_above_name
    }

    /// Whether a row is a title although no header follows. Other short lines are then ragged rows.
    fn is_surely_title(&self, row: usize) -> bool {
        let first = self.rows.cell(row, 0);
        let has_full_width = self.rows.row(row).len() == self.width;
        if has_full_width && self.guide.keeps_empty_rows() {
            return false;
        }
        let is_comment = first.starts_with('#') && !has_full_width;
        let is_sentence = self.filled_cells(row) < 2 && !is_value(first) && first.contains(' ');
        is_comment || is_sentence
    }

    fn is_header(&self, row: usize) -> bool {
        let Some(names) = self.names(row) else { return false };
        self.guide.is_header(&names).unwrap_or_else(|| self.looks_like_header(&names, row + 1))
    }

    /// Whether `names` are unlike the rows from `first_row` on.
    fn looks_like_header(&self, names: &[&str], first_row: usize) -> bool {
        let after_corner = if names[0].is_empty() { &names[1..] } else { names };
        if names.len() > 2 && counts_from(0, after_corner.iter().copied()) {
            return true;
        }
        if first_row == self.rows.len() {
            return !after_corner.iter().any(|name| is_value(name));
        }
        let below = self.rows_to_compare(first_row - 1);
        let votes = names.iter().enumerate().map(|(position, name)| self.column(position, &below).vote(name));
        votes.sum::<i64>() > 0
    }

    /// Losing a row is worse than a refusal, so a second header may have nothing in common with the rows.
    fn is_further_header(&self, first: usize, row: usize) -> bool {
        let (Some(header), Some(names)) = (self.names(first), self.names(row)) else { return false };
        if self.rows.row(row).len() < self.rows.row(first).len() {
            return false;
        }
        if let Some(known) = self.guide.is_further_header(&header, &names) {
            return known;
        }
        let below = self.rows_to_compare(row);
        let mut is_unlike = false;
        for (position, name) in names.iter().enumerate().filter(|(_, name)| !is_missing(name)) {
            let column = self.column(position, &below);
            if column.distinct.contains(name) || is_value(name) {
                return false;
            }
            let has_two_classes = column.distinct.len() == 2 && column.filled >= ROWS_THAT_SHOW_ALL_CLASSES;
            is_unlike |= column.is_numeric() || has_two_classes;
        }
        is_unlike
    }

    /// The rows below a possible `header`. Where parts were joined it comes again, with the lines above it. Those
    /// copies are left out, provided that no other row shares a cell with it.
    fn rows_to_compare(&self, header: usize) -> Vec<usize> {
        let rows = self.rows;
        let below = header + 1..rows.len();
        let is_copy = |row: usize| (0..=header).any(|above| rows.row(row).eq(rows.row(above)));
        let others: Vec<_> = below.clone().filter(|&row| !is_copy(row)).collect();
        let shares_a_cell =
            |&row: &usize| rows.row(row).zip(rows.row(header)).any(|(a, b)| a == b && !a.is_empty());
        if self.width == 1 || others.iter().any(shares_a_cell) { below.collect() } else { others }
    }

    fn column(&self, position: usize, rows: &[usize]) -> Column<'a> {
        let mut column = Column::default();
        for &row in rows.iter().filter(|&&row| position < self.rows.row(row).len()) {
            let cell = self.rows.cell(row, position);
            if !is_missing(cell) {
                column.filled += 1;
                column.values += usize::from(is_value(cell));
                column.distinct.insert(cell);
            }
        }
        column
    }
}

/// The cells of a column below some row, without the missing ones.
#[derive(Default)]
struct Column<'a> {
    filled: usize,
    /// Those that are amounts or times.
    values: usize,
    distinct: HashSet<&'a str>,
}

impl Column<'_> {
    /// One word is allowed for a second header.
    fn is_numeric(&self) -> bool {
        let words = self.filled - self.values;
        self.values > words && (words <= 1 || 10 * words <= self.filled)
    }

    /// Positive if `name` is unlike these cells, and negative if it is like them.
    fn vote(&self, name: &str) -> i64 {
        if is_missing(name) || self.filled == 0 {
            return 0;
        }
        if self.distinct.contains(name) {
            return -2;
        }
        if self.is_numeric() {
            return if is_value(name) { -1 } else { 2 };
        }
        // A column with few distinct values would probably have repeated a value in its first row.
        i64::from(5 * self.distinct.len() <= self.filled)
    }
}

fn is_value(cell: &str) -> bool {
    is_amount(cell) || is_time(cell)
}
