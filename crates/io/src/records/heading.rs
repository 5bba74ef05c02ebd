//! Finds what stands above the rows of a data set: titles, and then a header with the names of the columns.

use std::collections::HashSet;

use super::cell::{is_missing, parse_number};
use super::rows::Rows;
use crate::tabular::counts_from;

const MOST_TITLE_LINES: usize = 50;

/// The titles and the header at the top of a sample.
pub(super) struct Heading {
    /// The number of rows that are titles.
    pub titles: usize,
    /// The names in the row after the titles, if that row is a header. There is one name for each column.
    pub names: Option<Vec<String>>,
}

impl Heading {
    /// Most of `rows` have `width` cells. `is_header` may settle whether some names are the header.
    pub fn find(rows: &Rows, width: usize, is_header: &dyn Fn(&[&str]) -> Option<bool>) -> Self {
        let most_titles = rows.len().saturating_sub(1).min(MOST_TITLE_LINES);
        let possible_titles = (0..most_titles).take_while(|&row| may_be_title(rows, row, width)).count();

        let mut candidates = Vec::new();
        if possible_titles < rows.len() {
            candidates.push(possible_titles);
        }
        // The last possible title may itself be the header: numpy.savetxt writes its header as a comment.
        if possible_titles > 0 && filled_cells(rows, possible_titles - 1) > 1 {
            candidates.push(possible_titles - 1);
        }
        for row in candidates {
            let Some(names) = as_names(rows, row, width) else { continue };
            if is_header(&names).unwrap_or_else(|| looks_like_header(&names, rows, row + 1)) {
                return Self { titles: row, names: Some(names.into_iter().map(str::to_owned).collect()) };
            }
        }
        let titles = (0..possible_titles).take_while(|&row| is_surely_title(rows, row, width)).count();
        Self { titles, names: None }
    }
}

fn filled_cells(rows: &Rows, row: usize) -> usize {
    rows.row(row).filter(|cell| !cell.is_empty()).count()
}

/// Whether a row is a title, provided that a header follows.
fn may_be_title(rows: &Rows, row: usize, width: usize) -> bool {
    let cells = rows.row(row).len();
    let filled = filled_cells(rows, row);
    let is_short = cells + 1 < width || (width > 1 && filled < 2 && cells != width);
    let is_comment = rows.cell(row, 0).starts_with('#');
    // A spreadsheet fills a title's line with separators.
    let is_padded = (width > 2 && filled < 2) || filled == 0;
    is_short || is_comment || is_padded
}

/// Whether a row is a title although no header follows. Other short lines are then ragged rows.
fn is_surely_title(rows: &Rows, row: usize, width: usize) -> bool {
    let first = rows.cell(row, 0);
    let is_comment = first.starts_with('#') && rows.row(row).len() != width;
    let is_sentence = filled_cells(rows, row) < 2 && !is_number(first) && first.contains(' ');
    is_comment || is_sentence
}

/// The cells of a row as the names of `width` columns, unless there are too few or too many.
fn as_names(rows: &Rows, row: usize, width: usize) -> Option<Vec<&str>> {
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

/// Whether `names` are unlike the rows from `first_row` on.
fn looks_like_header(names: &[&str], rows: &Rows, first_row: usize) -> bool {
    let after_corner = if names[0].is_empty() { &names[1..] } else { names };
    if names.len() > 2 && counts_from(0, after_corner.iter().copied()) {
        return true;
    }
    if first_row == rows.len() {
        return !after_corner.iter().any(|name| is_number(name));
    }
    let mut votes = 0;
    for (column, name) in names.iter().enumerate() {
        let below: Vec<_> = (first_row..rows.len())
            .filter(|&row| column < rows.row(row).len())
            .map(|row| rows.cell(row, column))
            .filter(|cell| !is_missing(cell))
            .collect();
        votes += vote(name, &below);
    }
    votes > 0
}

/// One column's vote: positive if `name` is unlike the values `below` it, and negative if it is like them.
fn vote(name: &str, below: &[&str]) -> i64 {
    if is_missing(name) || below.is_empty() {
        return 0;
    }
    let distinct: HashSet<_> = below.iter().copied().collect();
    if distinct.contains(name) {
        return -2;
    }
    let numbers = below.iter().filter(|cell| is_number(cell)).count();
    let is_numeric = 10 * numbers >= 9 * below.len();
    if is_numeric {
        return if is_number(name) { -1 } else { 2 };
    }
    // A column with few distinct values would probably have repeated a value in its first row.
    let has_few_values = 5 * distinct.len() <= below.len();
    i64::from(has_few_values)
}

fn is_number(cell: &str) -> bool {
    parse_number(cell, true).is_some()
}
