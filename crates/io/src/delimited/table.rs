//! Collects rows into a matrix, and settles the doubts that only the whole file can.

use halfstep_kernels::memory::{MemoryError, require};

use super::layout::{Header, Layout};
use super::one_column::OneColumn;
use crate::draft::Draft;
use crate::error::{Fault, ReadErrorKind, Token};
use crate::limits::{MATRIX_COLUMNS, MATRIX_ROWS};
use crate::matrix_values::Numbers;
use crate::number;
use crate::tabular::{Heading, LineTally, Look, Separator, counts_from, matrix_cells};

/// `require` lets smaller requests pass unchecked, and many small steps could then exhaust memory.
const GROWTH_MARGIN: u64 = 16 << 20;

pub(super) struct Table {
    separator: Separator,
    heading: Heading,
    repeated_heading: LineTally,
    /// The rows with a label such as `Total`.
    totals: LineTally,
    header: Header,
    matrix: Draft,
    numbers: Numbers,
    one_column: OneColumn,
    first_line: u64,
    /// Whether the first row reads `0,1,2`, like the header that pandas gives to unnamed columns.
    starts_with_count: bool,
    /// Whether the first cell is a bare `0`, like the first label that pandas gives to rows.
    starts_with_zero: bool,
    /// Whether the second row has a decimal point, which pandas writes in every float.
    has_fractions: bool,
}

impl Table {
    pub fn new(layout: Layout, separator_is_declared: bool) -> Self {
        let Layout { separator, heading, header, notes } = layout;
        let names_columns = matches!(header, Header::Full | Header::RowLabels);
        Self {
            separator,
            heading,
            repeated_heading: LineTally::default(),
            totals: LineTally::default(),
            header,
            matrix: Draft { notes, ..Draft::empty() },
            numbers: Numbers::with_groups(),
            one_column: OneColumn::new(
                separator == Separator::COMMA && !separator_is_declared && !names_columns,
                header == Header::OneShort,
            ),
            first_line: 0,
            starts_with_count: false,
            starts_with_zero: false,
            has_fractions: false,
        }
    }

    pub fn push_row(&mut self, row: &str, line: u64) -> Result<(), Fault> {
        if self.heading.is_repeated_by(row) {
            self.repeated_heading.add(line);
            return Ok(());
        }
        self.one_column.weigh(row, line);
        let labels = usize::from(self.header == Header::RowLabels);
        if labels == 1 && matrix_cells(row, self.separator).next().is_some_and(|label| is_total(label.text)) {
            self.totals.add(line);
        }
        let mut found = 0;
        for (column, cell) in matrix_cells(row, self.separator).enumerate().skip(labels) {
            if cell.text.is_empty() {
                return Err(ReadErrorKind::EmptyCell(column + 1).at(line));
            }
            let value = self
                .numbers
                .parse_entry(cell.text, line)
                .map_err(|fault| self.explain(fault, cell.text, line))?;
            self.push_entry(value).map_err(|error| ReadErrorKind::Memory(error).at(line))?;
            found += 1;
        }
        if self.matrix.rows == 0 {
            (self.matrix.columns, self.first_line) = (found, line);
            let counts = counts_from(0, matrix_cells(row, self.separator).map(|cell| cell.text));
            self.starts_with_zero =
                matrix_cells(row, self.separator).next().is_some_and(|cell| cell.text == "0");
            self.starts_with_count = counts && !matches!(self.header, Header::Full | Header::RowLabels);
        } else if found != self.matrix.columns {
            let (expected, first_line) = (self.matrix.columns, self.first_line);
            let kind = match self.one_column.example() {
                Some(row) if found.max(expected) == 2 => ReadErrorKind::RaggedOrDecimalComma(row.clone()),
                _ => ReadErrorKind::Ragged { found, expected, first_line },
            };
            return Err(kind.at(line));
        } else if self.matrix.rows == 1 {
            self.has_fractions = row.contains('.');
        }
        self.matrix.rows += 1;
        ReadErrorKind::within(found, MATRIX_COLUMNS, "columns")
            .and(ReadErrorKind::within(self.matrix.rows, MATRIX_ROWS, "rows"))
            .map_err(|kind| kind.at(line))
    }

    /// The first complex entry makes all the earlier ones complex too.
    fn push_entry(&mut self, (real, imaginary): (f64, Option<f64>)) -> Result<(), MemoryError> {
        let Draft { parts, values, .. } = &mut self.matrix;
        if imaginary.is_some() && *parts == 1 {
            *parts = 2;
            let mut earlier = std::mem::take(values).into_iter().flat_map(|real| [real, 0.0]);
            earlier.try_for_each(|part| push(values, part))?;
        }
        [real, imaginary.unwrap_or(0.0)][..*parts].iter().try_for_each(|&part| push(values, part))
    }

    /// Improves on the fault of a `cell` that may belong to a header.
    fn explain(&self, fault: Fault, cell: &str, line: u64) -> Fault {
        let could_be_name =
            Look::of(cell) != Look::Value && !cell.starts_with('#') && !number::has_grouped_digits(cell);
        if self.matrix.rows == 0 && could_be_name {
            ReadErrorKind::RowOrHeader(Token::new(cell)).at(line)
        } else {
            fault
        }
    }

    pub fn finish(mut self) -> Result<Draft, Fault> {
        if self.matrix.values.is_empty() {
            return Err(ReadErrorKind::Empty.into());
        }
        let note = self.one_column.finish(self.matrix.rows == self.matrix.columns)?;
        self.matrix.notes.extend(note);
        self.matrix.notes.extend(self.repeated_heading.note("a repeated title or header is skipped"));
        self.matrix.notes.extend(self.totals.note("a row of totals is taken as a row of the matrix"));
        let on_marks =
            self.numbers.settle(&mut self.matrix.values, self.separator == Separator::SEMICOLON)?;
        self.matrix.notes.extend(on_marks);
        self.settle_counted_columns();
        self.settle_counted_rows();
        self.matrix.values.shrink_to_fit();
        Ok(self.matrix)
    }

    /// A first row of `0,1,2` is dropped only where a square remains. Vectors and 2×2 matrices of integers
    /// start like this too often to deserve a note.
    fn settle_counted_columns(&mut self) {
        let Draft { rows, columns, parts, values, notes, .. } = &mut self.matrix;
        let line = self.first_line;
        if !self.starts_with_count || *rows == 1 {
            return;
        }
        if *columns > 1 && *rows == *columns + 1 {
            values.drain(..*columns * *parts);
            *rows -= 1;
            notes.push(format!(
                "line {line} counts the columns from 0 and is taken as a header, as pandas writes it; \
                 if it is a row of values, write its 0 as 0.0"
            ));
        } else if *columns > 2 || self.has_fractions || *columns == 2 && *rows > 2 {
            notes.push(format!(
                "line {line} is taken as values, though it looks like the header that pandas writes; \
                 if it is one, save with header=False, index=False"
            ));
        }
    }

    /// A first column that counts the rows is dropped only where it has no name and a square remains.
    fn settle_counted_rows(&mut self) {
        let Draft { rows, columns, parts, values, notes, .. } = &mut self.matrix;
        let numbers_rows_from = |first: usize| {
            values.iter().step_by(*columns * *parts).zip(first..).all(|(&value, row)| value == row as f64)
        };
        let may_have_index = match self.header {
            Header::Full | Header::OneShort => true,
            Header::Absent => self.starts_with_zero,
            Header::RowLabels => false,
        };
        if !may_have_index || *rows < 2 || *columns < 2 || !(numbers_rows_from(0) || numbers_rows_from(1)) {
            return;
        }
        if self.header == Header::OneShort && *columns == *rows + 1 {
            let mut column = (0..*columns * *parts).map(|at| at / *parts).cycle();
            values.retain(|_| column.next() != Some(0));
            *columns -= 1;
            notes.push("column 1 counts the rows and has no name, and is taken as row labels".to_owned());
        } else if rows != columns {
            notes.push(
                "column 1 is taken as values, though it counts the rows; if it is an index, remove it"
                    .to_owned(),
            );
        }
    }
}

fn is_total(label: &str) -> bool {
    ["total", "totals", "grand total", "sum", "all"].iter().any(|word| label.eq_ignore_ascii_case(word))
}

/// Grows by a sixteenth at a time, as doubling would ask for far more than the matrix needs. Allocators move
/// large blocks by remapping their pages, so the small steps cost little.
fn push(values: &mut Vec<f64>, value: f64) -> Result<(), MemoryError> {
    if values.len() == values.capacity() {
        let more = (values.len() / 16).max(1024);
        let held = size_of_val(&values[..]) as u64;
        let added = (more * size_of::<f64>()) as u64;
        let wanted = added.max(held.min(GROWTH_MARGIN));
        let refusal = |free: Option<u64>| MemoryError {
            needed: (held + wanted).into(),
            available: free.map(|free| free + held),
        };
        require(wanted.into()).map_err(|error| refusal(error.available))?;
        values.try_reserve_exact(more).map_err(|_| refusal(None))?;
    }
    values.push(value);
    Ok(())
}
