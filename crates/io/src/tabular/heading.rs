//! What stands above the values: titles, and headers with the names of the columns.

use super::split::SampledRow;

/// What a row at the top of a file is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Title,
    /// A title if a header follows, and else a row.
    PossibleTitle,
    Header,
    Row,
}

/// The titles and headers at the top of a sample.
#[derive(Default)]
pub(crate) struct Heading {
    /// The rows of the sample that it takes.
    pub rows: usize,
    /// Those of them that are headers.
    pub headers: Vec<usize>,
    /// Its lines that have a letter, which no row of numbers can equal.
    texts: Vec<String>,
}

impl Heading {
    /// `role` judges the row with some index, and receives the headers that were found above it.
    pub fn find(rows: &[SampledRow], role: impl Fn(usize, &[usize]) -> Role) -> Self {
        let mut heading = Self::default();
        for (index, row) in rows.iter().enumerate() {
            let own = if is_underline(&row.text) { Role::Title } else { role(index, &heading.headers) };
            match own {
                Role::Row => break,
                Role::Header => {
                    heading.headers.push(index);
                    heading.rows = index + 1;
                }
                Role::Title if heading.rows == index => heading.rows += 1,
                Role::Title | Role::PossibleTitle => {}
            }
        }
        let texts = rows[..heading.rows].iter().map(|row| row.text.trim().to_owned());
        heading.texts =
            texts.filter(|text| text.contains(char::is_alphabetic) || is_underline(text)).collect();
        heading
    }

    /// Whether `line` is one of its own again, as where the parts of a file were joined.
    pub fn is_repeated_by(&self, line: &str) -> bool {
        self.texts.iter().any(|text| text == line.trim())
    }

    /// Whether it has a line whose first cell may be this one.
    pub fn has_line_that_starts_with(&self, cell: &str) -> bool {
        let goes_on = |rest: &str| rest.starts_with(char::is_alphanumeric);
        self.texts.iter().any(|text| text.strip_prefix(cell).is_some_and(|rest| !goes_on(rest)))
    }

    /// Tells which of the `rows` it takes, if any. Its last row `names_columns` or not.
    pub fn note(&self, rows: &[SampledRow], names_columns: bool) -> Option<String> {
        let first = rows.first()?.line;
        let last = rows[..self.rows].last()?.last_line;
        let what = match self.rows {
            _ if !names_columns => "a title",
            rows if rows == self.headers.len() => "a header",
            _ => "a title and header",
        };
        Some(if first == last {
            format!("line {first} is taken as {what}")
        } else {
            format!("lines {first} to {last} are taken as {what}")
        })
    }
}

/// A line such as `-----` or `===+===`. Single dashes are missing values.
fn is_underline(line: &str) -> bool {
    let is_drawn = |c: char| c.is_whitespace() || "-=_+|,;".contains(c);
    line.chars().all(is_drawn) && ["---", "===", "___", "-- --"].iter().any(|run| line.contains(run))
}

/// Whether `cells` are the integers from `first` on, in order. pandas names columns and rows so.
pub(crate) fn counts_from<'a>(first: usize, cells: impl Iterator<Item = &'a str>) -> bool {
    cells.zip(first..).all(|(cell, expected)| cell.parse() == Ok(expected))
}
