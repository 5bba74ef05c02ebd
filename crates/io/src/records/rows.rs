//! Rows that have been cut into cells.

use std::ops::Range;

use halfstep_kernels::memory::MemoryError;

use super::room;
use super::syntax::{Feature, Syntax, label_and_weight};
use crate::error::ReadErrorKind;
use crate::tabular::{Dialect, Fit, Form, Separator};

/// Some consecutive rows of a file. Cells have lost their padding and their quotes.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// The cells, each followed by one byte.
    pub(super) text: String,
    /// Where each cell starts, and where a next one would.
    pub(super) starts: Vec<u32>,
    /// For each row, its line and its first cell.
    pub(super) rows: Vec<(u64, usize)>,
    /// How far apart the cells of a row are: 1, unless they were added column by column.
    pub(super) stride: usize,
    /// The cells in each row, if they were added column by column.
    pub(super) width: Option<usize>,
}

impl Rows {
    /// No rows yet, and room for about so many of this `width`.
    pub(super) fn with_room(rows: usize, width: usize) -> Result<Self, MemoryError> {
        let cells = (rows * width).min(1 << 20);
        let mut empty =
            Self { text: String::new(), starts: vec![0], rows: Vec::new(), stride: 1, width: None };
        room::reserve_text(&mut empty.text, 10 * cells)?;
        room::reserve(&mut empty.starts, cells + cells.min(1024))?;
        room::reserve(&mut empty.rows, rows)?;
        Ok(empty)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The line on which a row starts, from 1.
    pub fn line(&self, row: usize) -> u64 {
        self.rows[row].0
    }

    /// The cells of a row.
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = &str> + Clone {
        let end = || self.rows.get(row + 1).map_or(self.starts.len() - 1, |next| next.1);
        (0..self.width.unwrap_or_else(|| end() - self.rows[row].1))
            .map(move |position| self.cell(row, position))
    }

    /// One cell of a row.
    #[inline]
    pub fn cell(&self, row: usize, position: usize) -> &str {
        &self.text[self.place(row, position)]
    }

    /// One cell of a row, with its place.
    #[inline]
    pub fn at(&self, row: usize, position: usize) -> Cell<'_> {
        Cell { rows: self, row, position }
    }

    /// The bytes of a cell as a little-endian number, if they fit. It needs no branch on their count.
    #[inline]
    pub fn short_cell(&self, row: usize, position: usize) -> Option<u64> {
        let place = self.place(row, position);
        let word = self.text.as_bytes()[place.start..].first_chunk().filter(|_| place.len() <= 8)?;
        Some(u64::from_le_bytes(*word) & ((1u128 << (8 * place.len())) - 1) as u64)
    }

    #[inline]
    fn place(&self, row: usize, position: usize) -> Range<usize> {
        let cell = self.rows[row].1 + position * self.stride;
        self.starts[cell] as usize..self.starts[cell + 1] as usize - 1
    }

    /// Whether the last cell of a row is empty.
    pub(super) fn ends_empty(&self, row: usize) -> bool {
        self.row(row).last().is_some_and(str::is_empty)
    }

    /// Whether it is time to hand them on. A line is at most 4 MiB, so places stay far below 2³².
    pub(super) fn is_large(&self) -> bool {
        self.text.len() > 4 << 20
    }

    pub(super) fn pop(&mut self) {
        if let Some((_, first)) = self.rows.pop() {
            self.starts.truncate(first + 1);
            self.text.truncate(self.starts[first] as usize);
        }
    }

    /// Starts a row, with room for the cells of `text`. Every cell takes a separator there, but for the empty field
    /// of a libsvm feature and a missing label.
    fn start_row(&mut self, line: u64, text: &str) -> Result<(), MemoryError> {
        room::reserve_text(&mut self.text, 2 * text.len() + 2)?;
        room::reserve(&mut self.starts, text.len() + 2)?;
        room::reserve(&mut self.rows, 1)?;
        self.rows.push((line, self.starts.len() - 1));
        Ok(())
    }

    /// Adds a row of delimited text. Empty cells at its end are kept: they are missing values.
    pub(super) fn push_cells(&mut self, line: u64, text: &str, dialect: Dialect) -> Result<Fit, MemoryError> {
        self.start_row(line, text)?;
        // The usual line has neither quotes nor padding.
        if let Separator::Each(byte) = dialect.separator
            && !text
                .bytes()
                .fold(false, |any, own| any | (own == b'"') | (own != byte) & !own.is_ascii_graphic())
        {
            self.push_plainly(text, byte);
            let cells = self.row(self.len() - 1).len();
            let final_separators = text.bytes().rev().take_while(|&own| own == byte).count();
            let filled = if final_separators == text.len() { 0 } else { cells - final_separators };
            return Ok(Fit { cells, filled, form: Form::Plain });
        }
        let mut fit = Fit::NO_CELLS;
        for cell in dialect.cells(text) {
            self.push(&dialect.unescaped(cell));
            fit.add(cell);
        }
        Ok(fit)
    }

    /// Adds a row of so many empty cells.
    pub(super) fn push_empty(&mut self, line: u64, cells: usize) -> Result<(), MemoryError> {
        let separators = ",".repeat(cells - 1);
        self.start_row(line, &separators)?;
        self.push_plainly(&separators, b',');
        Ok(())
    }

    /// Cells are short, so finding each separator on its own would mostly mispredict branches.
    fn push_plainly(&mut self, text: &str, separator: u8) {
        let mut after = self.text.len() as u32;
        for piece in text.as_bytes().chunks(256) {
            let (mut found, mut count) = ([0; 256], 0u8);
            // The last byte is left out, so that the count fits.
            for (&byte, next) in piece.iter().zip(after + 1..).take(255) {
                found[usize::from(count)] = next;
                count += u8::from(byte == separator);
            }
            after += piece.len() as u32;
            self.starts.extend(&found[..count.into()]);
            self.starts.extend((piece.get(255) == Some(&separator)).then_some(after));
        }
        self.push(text);
    }

    /// Adds a row of libsvm or libffm.
    pub(super) fn push_features(
        &mut self,
        line: u64,
        text: &str,
        syntax: Syntax,
    ) -> Result<(), ReadErrorKind> {
        self.start_row(line, text)?;
        let mut words = text.split_ascii_whitespace().peekable();
        let label = words.next_if(|word| !word.contains(':'));
        self.push(label.unwrap_or_default());
        if label.is_none()
            && let Some((label, weight)) = words.peek().copied().and_then(label_and_weight)
        {
            self.push("");
            self.push(label);
            self.push(weight);
            words.next();
        }
        for word in words.filter(|word| !word.starts_with("qid:")) {
            let expected = if syntax == Syntax::Libffm { "field:feature:value" } else { "feature:value" };
            match Feature::parse(word) {
                Some(Feature { field, name, value }) if field.is_empty() == (syntax == Syntax::Libsvm) => {
                    self.push(field);
                    self.push(name);
                    self.push(value);
                }
                _ => return Err(ReadErrorKind::unexpected(expected, word)),
            }
        }
        Ok(())
    }

    fn push(&mut self, cell: &str) {
        self.text.extend([cell, " "]);
        self.starts.push(self.text.len() as u32);
    }
}

/// A cell among its rows, with what is needed to read it or to complain of it.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    rows: &'a Rows,
    row: usize,
    position: usize,
}

impl<'a> Cell<'a> {
    /// Its text.
    #[inline]
    pub fn text(self) -> &'a str {
        self.rows.cell(self.row, self.position)
    }

    /// The line on which its row starts.
    pub fn line(self) -> u64 {
        self.rows.line(self.row)
    }

    /// The cells of its column, in all the rows that were read with it.
    pub fn column(self) -> impl Iterator<Item = Self> + Clone {
        (0..self.rows.len()).map(move |row| Self { row, ..self })
    }
}
