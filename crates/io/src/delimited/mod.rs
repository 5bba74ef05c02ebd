//! Rows of numbers separated by commas, semicolons, tabs or spaces.

mod complex;
mod layout;
mod one_column;
mod table;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Write};

use self::layout::Layout;
use self::table::Table;
use crate::Matrix;
use crate::containers::octave;
use crate::draft::Draft;
use crate::error::{Fault, ReadErrorKind};
use crate::limits::MATRIX_COLUMNS;
use crate::lines::{Lines, before_comment, is_comment};
use crate::number::{self, Shortest};
use crate::tabular::{Line, SampleLimit, Separator, pieces};

const SAMPLE: SampleLimit = SampleLimit { lines: 256, bytes: 1 << 20 };

pub(crate) fn read(mut lines: Lines<'_>) -> Result<Draft, Fault> {
    let mut declared = None;
    let mut sample = VecDeque::new();
    let mut bytes = 0;
    while SAMPLE.wants_more(sample.len(), bytes) && advance(&mut lines)? {
        // Judging the layout takes many passes over these lines. A value is up to two pieces.
        let columns = pieces(lines.text()).take(2 * MATRIX_COLUMNS + 2).count() / 2;
        ReadErrorKind::within(columns, MATRIX_COLUMNS, "columns").map_err(|kind| kind.at(lines.number()))?;
        match Separator::declared_by(lines.text()) {
            Some(separator) if sample.is_empty() => declared = Some(separator),
            _ => sample.push_back(Line {
                number: lines.number(),
                offset: lines.offset(),
                text: before_comment(lines.text()).to_owned(),
            }),
        }
        bytes += lines.text().len();
    }

    // Beside plain numbers, (1,5) is how accountants write -1.5.
    let is_plain = |line: &Line| pieces(&line.text).all(|piece| number::parse(piece).is_some());
    let has_pairs = !sample.iter().any(is_plain)
        && sample.back().is_some_and(|last| complex::without_pairs(&last.text).is_some());
    let respell = |text: &'_ str| has_pairs.then(|| complex::without_pairs(text)).flatten();
    for line in &mut sample {
        line.text = respell(&line.text).unwrap_or_else(|| complex::without_spaces(&line.text).into_owned());
    }

    let layout = Layout::of(&sample, declared)?;
    let rows = sample.into_iter().skip(layout.heading.rows);
    let mut table = Table::new(layout, declared.is_some());
    for row in rows {
        table.push_row(&row.text, row.number)?;
    }
    while advance(&mut lines)? {
        let text = before_comment(lines.text());
        table.push_row(
            &respell(text).map_or_else(|| complex::without_spaces(text), Cow::Owned),
            lines.number(),
        )?;
    }
    table.finish()
}

/// Moves to the next line that holds more than separators or a comment.
fn advance(lines: &mut Lines<'_>) -> Result<bool, Fault> {
    while lines.advance()? {
        if octave::attribute(lines.text(), "nnz").is_some() || lines.text().starts_with("# base, limit") {
            let format =
                "Octave's text for a sparse matrix or a range, below other lines that must be removed";
            return Err(ReadErrorKind::OtherFormat(format).at(lines.number()));
        }
        let text = before_comment(lines.text());
        // This is how pandas writes NaN in a single column.
        let is_empty_cell = text == "\"\"";
        if !is_comment(lines.text()) && (pieces(text).next().is_some() || is_empty_cell) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn write(out: &mut impl Write, matrix: &Matrix<'_>, separator: char) -> io::Result<()> {
    for row in 0..matrix.rows() {
        for column in 0..matrix.columns() {
            let end = if column + 1 == matrix.columns() { '\n' } else { separator };
            write!(out, "{}{end}", Shortest(matrix.entry(row, column), matrix.is_complex()))?;
        }
    }
    Ok(())
}
