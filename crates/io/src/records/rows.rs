//! Rows that have been cut into cells.
//!
//! Lines are decoded before they come here, and runs of spaces can separate, so the csv crate does not fit.

use super::Syntax;
use crate::delimited::{Separator, closing_quote};
use crate::error::ReadErrorKind;

/// Some consecutive rows of a file. Cells have lost their padding and their quotes.
#[derive(Debug, Default)]
pub struct Rows {
    text: String,
    cells: Vec<(u32, u32)>,
    /// For each row, its line and the end of its cells.
    rows: Vec<(u64, usize)>,
}

impl Rows {
    pub(super) fn with_room(rows: usize, width: usize) -> Self {
        let cells = (rows * width).min(1 << 20);
        Self {
            text: String::with_capacity(8 * cells),
            cells: Vec::with_capacity(cells),
            rows: Vec::with_capacity(rows),
        }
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
        self.cells[self.start(row)..self.rows[row].1]
            .iter()
            .map(|&(start, end)| &self.text[start as usize..end as usize])
    }

    /// One cell of a row.
    #[inline]
    pub fn cell(&self, row: usize, position: usize) -> &str {
        let (start, end) = self.cells[self.start(row) + position];
        &self.text[start as usize..end as usize]
    }

    /// Whether it is time to hand them on. A line is at most 64 MiB, so places stay far below 2³².
    pub(super) fn is_large(&self) -> bool {
        self.text.len() > 4 << 20
    }

    pub(super) fn pop(&mut self) {
        self.rows.pop();
        self.cells.truncate(self.start(self.len()));
    }

    /// Adds a row of delimited text, unless it ends within quotes.
    pub(super) fn push_cells(&mut self, line: u64, text: &str, separator: Separator) -> bool {
        let start = self.text.len();
        match separator {
            // The usual line has neither quotes nor padding.
            Separator::Each(byte)
                if !text.bytes().fold(false, |any, own| {
                    any | (own == b'"') | (own != byte) & !own.is_ascii_graphic()
                }) =>
            {
                self.text.push_str(text);
                let mut from = start as u32;
                for end in memchr::memchr_iter(byte, text.as_bytes())
                    .chain([text.len()])
                    .map(|end| (start + end) as u32)
                {
                    self.cells.push((from, end));
                    from = end + 1;
                }
            }
            _ if self.push_carefully(text, separator).is_some() => {}
            _ => {
                self.text.truncate(start);
                self.cells.truncate(self.start(self.len()));
                return false;
            }
        }
        self.rows.push((line, self.cells.len()));
        true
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
        self.rows.push((line, self.cells.len()));
        Ok(())
    }

    fn push(&mut self, cell: &str) {
        self.cells.push((self.text.len() as u32, (self.text.len() + cell.len()) as u32));
        self.text.push_str(cell);
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.rows[before].1)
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
