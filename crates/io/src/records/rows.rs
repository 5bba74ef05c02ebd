//! Rows that have been cut into cells.
//!
//! Lines are decoded before they come here, and runs of spaces can separate, so the csv crate does not fit.

use std::ops::Range;

use super::Syntax;
use crate::delimited::{Separator, closing_quote};
use crate::error::ReadErrorKind;

/// Some consecutive rows of a file. Cells have lost their padding and their quotes.
#[derive(Debug)]
pub struct Rows {
    /// The cells, each followed by one byte.
    text: String,
    /// Where each cell starts, and where a next one would.
    starts: Vec<u32>,
    /// For each row, its line and its first cell.
    rows: Vec<(u64, usize)>,
}

impl Rows {
    pub(super) fn with_room(rows: usize, width: usize) -> Self {
        let cells = (rows * width).min(1 << 20);
        let mut starts = Vec::with_capacity(cells + 1024);
        starts.push(0);
        Self { text: String::with_capacity(10 * cells), starts, rows: Vec::with_capacity(rows) }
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
        let end = self.rows.get(row + 1).map_or(self.starts.len() - 1, |next| next.1);
        (0..end - self.rows[row].1).map(move |position| self.cell(row, position))
    }

    /// One cell of a row.
    #[inline]
    pub fn cell(&self, row: usize, position: usize) -> &str {
        &self.text[self.place(row, position)]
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
        let cell = self.rows[row].1 + position;
        self.starts[cell] as usize..self.starts[cell + 1] as usize - 1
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

    /// Adds a row of delimited text, unless it ends within quotes.
    pub(super) fn push_cells(&mut self, line: u64, text: &str, separator: Separator) -> bool {
        self.rows.push((line, self.starts.len() - 1));
        match separator {
            // The usual line has neither quotes nor padding.
            Separator::Each(byte)
                if !text.bytes().fold(false, |any, own| {
                    any | (own == b'"') | (own != byte) & !own.is_ascii_graphic()
                }) =>
            {
                self.push_plainly(text, byte);
            }
            _ if self.push_carefully(text, separator).is_some() => {}
            _ => {
                self.pop();
                return false;
            }
        }
        true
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

    fn push_carefully(&mut self, text: &str, separator: Separator) -> Option<()> {
        let ends_cell =
            |c: char| separator.is(c) || separator == Separator::Spaces && matches!(c, ' ' | '\t');
        let mut rest = if separator == Separator::Spaces { text.trim() } else { text };
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() && !separator.is(c));
            let quoted = if rest.starts_with('"') { closing_quote(rest)? } else { 0 };
            let end = rest[quoted..].find(ends_cell).map_or(rest.len(), |end| quoted + end);
            match rest[..end].trim_end() {
                cell if quoted > 0 && cell.len() == quoted + 1 => {
                    self.push(cell[1..quoted].trim().replace("\"\"", "\"").as_str())
                }
                cell => self.push(cell),
            }
            let Some(after) = rest.get(end + 1..) else { return Some(()) };
            rest = after;
        }
    }

    /// Adds a row of libsvm or libffm.
    pub(super) fn push_features(
        &mut self,
        line: u64,
        text: &str,
        syntax: Syntax,
    ) -> Result<(), ReadErrorKind> {
        self.rows.push((line, self.starts.len() - 1));
        let mut words = text.split_ascii_whitespace().peekable();
        self.push(words.next_if(|word| !word.contains(':')).unwrap_or_default());
        for word in words.filter(|word| !word.starts_with("qid:")) {
            let expected = if syntax == Syntax::Libffm { "field:feature:value" } else { "feature:value" };
            let parts = feature(word).filter(|parts| parts[0].is_empty() == (syntax == Syntax::Libsvm));
            parts
                .ok_or_else(|| ReadErrorKind::unexpected(expected, word))?
                .into_iter()
                .for_each(|part| self.push(part));
        }
        Ok(())
    }

    fn push(&mut self, cell: &str) {
        self.text.extend([cell, " "]);
        self.starts.push(self.text.len() as u32);
    }
}

/// The field, which may be missing, the feature and the value.
pub(super) fn feature(word: &str) -> Option<[&str; 3]> {
    let (names, value) = word.rsplit_once(':')?;
    let (field, feature) = names.split_once(':').unwrap_or(("", names));
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_name(field) && is_name(feature) && !feature.is_empty() && !value.is_empty())
        .then_some([field, feature, value])
}
