//! Cuts a row into cells.
//!
//! The csv crate cannot split on runs of spaces, nor try another reading of a line's quotes.

use std::borrow::Cow;
use std::iter;

use super::separator::{Cut, Separator};

/// How a quote at the start of a cell is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quoting {
    /// It encloses the cell, and a doubled quote inside stands for itself.
    Doubled,
    /// It encloses the cell, and a backslash escapes a quote inside, as Spark writes it.
    Backslash,
    /// As `Doubled` where a quote ends the cell, and else it is text.
    Paired,
    /// As `Paired`, but no cell holds a separator.
    Unprotected,
    /// As `Doubled`, and the brackets of a complex number enclose a cell too.
    Bracketed,
}

/// How the quotes of a cell have turned out, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    Plain,
    Quoted,
    /// Text follows the closing quote. The cell keeps its quotes.
    Broken,
    /// The row ends within the quotes.
    Open,
}

/// A cell without its padding, and without its quotes if it is `Quoted`.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub text: &'a str,
    pub form: Form,
}

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub separator: Separator,
    pub quoting: Quoting,
}

/// How a row comes out in some dialect.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub cells: usize,
    /// The cells up to the last that holds anything.
    pub filled: usize,
    /// The worst among the cells.
    pub form: Form,
}

impl Fit {
    pub const NO_CELLS: Self = Self { cells: 0, filled: 0, form: Form::Plain };

    pub fn add(&mut self, cell: Cell<'_>) {
        self.cells += 1;
        if !cell.text.is_empty() {
            self.filled = self.cells;
        }
        self.form = self.form.max(cell.form);
    }

    /// Empty cells beyond the `width` do not count.
    pub fn has_width(self, width: usize) -> bool {
        self.cells >= width && self.filled <= width
    }

    pub fn has_sound_quotes(self) -> bool {
        self.form <= Form::Quoted
    }
}

impl Dialect {
    /// The cells of `row`, with the empty ones at its end.
    pub fn cells(self, row: &str) -> impl Iterator<Item = Cell<'_>> + Clone {
        let mut rest = Some(if self.separator == Separator::Spaces { row.trim() } else { row });
        iter::from_fn(move || {
            let (cell, after) = self.first_cell(self.separator.skip_padding(rest?));
            rest = after;
            Some(cell)
        })
    }

    pub fn fit(self, row: &str) -> Fit {
        let mut fit = Fit::NO_CELLS;
        self.cells(row).for_each(|cell| fit.add(cell));
        fit
    }

    /// The text of a cell with its escapes resolved.
    pub fn unescaped(self, cell: Cell<'_>) -> Cow<'_, str> {
        if cell.form != Form::Quoted || !cell.text.contains(['"', '\\']) {
            return cell.text.into();
        }
        if self.quoting != Quoting::Backslash {
            return cell.text.replace("\"\"", "\"").into();
        }
        let parts: Vec<_> = cell.text.split("\\\\").map(|part| part.replace("\\\"", "\"")).collect();
        parts.join("\\").into()
    }

    /// The cell with which `text` starts, and what follows its separator.
    fn first_cell(self, text: &str) -> (Cell<'_>, Option<&str>) {
        let cut_as = |form: Form, enclosed: usize| {
            let Cut { cell, rest } = self.separator.cut(text, enclosed);
            (Cell { text: cell, form }, rest)
        };
        if self.quoting == Quoting::Bracketed && text.starts_with('(') {
            return cut_as(Form::Plain, text.find(')').unwrap_or(text.len()));
        }
        if !text.starts_with('"') {
            return cut_as(Form::Plain, 0);
        }
        let closing = match self.quoting {
            Quoting::Backslash => unescaped_quote(text),
            Quoting::Unprotected => undoubled_quote(self.separator.cut(text, 0).cell),
            _ => undoubled_quote(text),
        };
        let (cell, rest) = match closing {
            Some(closing) => cut_as(Form::Broken, closing),
            None => cut_as(Form::Open, text.len()),
        };
        if closing == Some(cell.text.len() - 1) {
            return (Cell { text: cell.text[1..cell.text.len() - 1].trim(), form: Form::Quoted }, rest);
        }
        if matches!(self.quoting, Quoting::Paired | Quoting::Unprotected) {
            return cut_as(Form::Plain, 0);
        }
        (cell, rest)
    }
}

/// Where the quote that opens `text` is closed, if a doubled quote stands for itself.
fn undoubled_quote(text: &str) -> Option<usize> {
    let mut from = 1;
    loop {
        let at = from + text[from..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}

/// Where the quote that opens `text` is closed, if a backslash escapes the next character.
fn unescaped_quote(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut from = 1;
    loop {
        let at = from + memchr::memchr2(b'"', b'\\', bytes.get(from..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        from = at + 2;
    }
}

/// The cells of a row of a matrix, up to the last that holds anything.
pub(crate) fn matrix_cells(row: &str, separator: Separator) -> impl Iterator<Item = Cell<'_>> + Clone {
    let row = trim_empty_cells(row, separator);
    let most = if row.is_empty() { 0 } else { usize::MAX };
    Dialect { separator, quoting: Quoting::Bracketed }.cells(row).take(most)
}

/// `row` without the empty cells at its end, quoted or not.
fn trim_empty_cells(mut row: &str, separator: Separator) -> &str {
    loop {
        row = row.trim_end_matches(|c: char| c.is_whitespace() || separator.is(c));
        match row.strip_suffix("\"\"") {
            Some(before) if before.ends_with(|c| separator.is(c)) => row = before,
            _ => return row,
        }
    }
}
