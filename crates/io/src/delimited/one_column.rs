//! Tells two columns of a comma-separated file from one column with commas inside its numbers.

use crate::error::{Fault, ReadErrorKind, Token};
use crate::number::{self, has_grouped_digits, is_digits, unsigned};

/// The evidence of the rows so far.
#[derive(Default)]
pub(super) struct OneColumn {
    ruled_out: bool,
    /// The first row with a comma, and its line.
    example: Option<(Token, u64)>,
    /// Whether some row is strange as two values: nobody writes 5 as the `05` of `1,05`, or 0 as `-0`. Nor do
    /// two columns of integers have exponents or ten digits, as a fraction does.
    strange_as_two: bool,
    /// Whether the line above the values is a single cell.
    has_one_name: bool,
}

impl OneColumn {
    /// Starts weighing, unless the file has told that it is not one column.
    pub fn new(possible: bool, has_one_name: bool) -> Self {
        Self { ruled_out: !possible, has_one_name, ..Self::default() }
    }

    pub fn weigh(&mut self, row: &str, line: u64) {
        let row = row.trim();
        if self.ruled_out || is_digits(unsigned(row)) {
            return;
        }
        let is_one_number = || number::parse(row).is_some() || has_grouped_digits(row);
        match row.split_once(',') {
            Some((whole, rest)) if is_digits(unsigned(whole)) && !rest.is_empty() && is_one_number() => {
                self.example.get_or_insert_with(|| (Token::new(row), line));
                self.strange_as_two |= whole == "-0" || matches!(rest.as_bytes(), [b'0', b'0'..=b'9', ..]);
                self.strange_as_two |= rest.len() >= 10 || rest.contains(['e', 'E']);
            }
            _ => self.ruled_out = true,
        }
    }

    /// A row with a comma, as long as every row could be a single number.
    pub fn example(&self) -> Option<&Token> {
        self.doubt().map(|(row, _)| row)
    }

    /// The note for a file that was read as several columns but might be one. A square is taken at its word.
    pub fn finish(&self, is_square: bool) -> Result<Option<String>, Fault> {
        if let Some((row, line)) =
            self.doubt().filter(|_| self.strange_as_two || self.has_one_name && !is_square)
        {
            return Err(ReadErrorKind::AmbiguousColumn(row.clone()).at(*line));
        }
        Ok(self.doubt().filter(|_| !is_square || self.has_one_name).map(|(row, line)| {
            format!(
                "the comma in {row} on line {line} is taken to separate columns; \
                 for one column with decimal commas, add a first line \"sep=;\""
            )
        }))
    }

    fn doubt(&self) -> Option<&(Token, u64)> {
        self.example.as_ref().filter(|_| !self.ruled_out)
    }
}
