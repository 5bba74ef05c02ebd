//! Streams the records of a data set: delimited text with any kind of cells, libsvm or libffm.

mod layout;
mod rows;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use self::layout::Layout;
pub use self::rows::Rows;
use crate::delimited::Separator;
use crate::error::{Fault, ReadError, ReadErrorKind};
use crate::limits::RECORD_LINE;
use crate::lines::{Lines, before_comment};
use crate::read::other_format;
use crate::source::{Content, Source, Watch};
use crate::{npy, number};

/// The layout is judged from the first lines, up to whichever of these is reached first.
const SAMPLE: (usize, usize) = (1000, 4 << 20);
/// A quoted cell may span this many lines.
const MOST_LINES_IN_A_ROW: usize = 1000;

/// What the cells of a row mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syntax {
    /// One for each column.
    Delimited,
    /// The label, which may be empty, and then a field, a feature and a value for each feature. The fields are empty.
    Libsvm,
    /// As `Libsvm`, with fields.
    Libffm,
}

/// An open file of records.
pub struct Records<'a> {
    path: PathBuf,
    lines: Lines<'a>,
    /// Lines that were read ahead, with their numbers.
    ahead: VecDeque<(u64, String)>,
    layout: Layout,
    /// Rows of nothing but separators.
    empty_rows: u64,
}

impl<'a> Records<'a> {
    /// `watch` is as in [`read_matrix_with`](crate::read_matrix_with). `is_header` may settle whether a row is the
    /// header, which is otherwise judged from the rows below it.
    pub fn open(
        path: &Path,
        watch: &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>,
        is_header: &dyn Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self, ReadError> {
        let open = |watch: Watch<'a>| -> Result<Self, Fault> {
            let source = Source::open(path, watch, Content::Records)?;
            if let Some(format) =
                other_format(source.head()).or(source.head().starts_with(npy::MAGIC).then_some("a .npy file"))
            {
                return Err(ReadErrorKind::OtherFormat(format).into());
            }
            let (mut lines, mut ahead, mut bytes) = (Lines::new(source, RECORD_LINE)?, VecDeque::new(), 0);
            while (ahead.len() < 3 || ahead.len() < SAMPLE.0 && bytes < SAMPLE.1) && lines.advance()? {
                bytes += lines.text().len();
                ahead.extend(
                    (!lines.text().trim().is_empty()).then(|| (lines.number(), lines.text().to_owned())),
                );
            }
            let layout = Layout::take_from(&mut ahead, is_header)?;
            Ok(Self { path: path.to_owned(), lines, ahead, layout, empty_rows: 0 })
        };
        open(watch).map_err(|fault| fault.in_file(path))
    }

    /// What the cells mean.
    pub fn syntax(&self) -> Syntax {
        self.layout.syntax
    }

    /// The names of the columns, if the file has a header. A column of row labels has an empty one.
    pub fn header(&self) -> Option<&[String]> {
        self.layout.header.as_deref()
    }

    /// The cells in each row of delimited text.
    pub fn width(&self) -> usize {
        self.layout.width
    }

    /// Whether a comma within a number is a decimal comma.
    pub fn has_decimal_commas(&self) -> bool {
        self.layout.separator != Separator::Each(b',')
    }

    /// What was skipped so far, which a user should be told.
    pub fn notes(&self) -> Vec<String> {
        let empty = (self.empty_rows > 0)
            .then(|| format!("{} row(s) with nothing but separators are skipped", self.empty_rows));
        self.layout
            .notes
            .iter()
            .chain(&empty)
            .map(|note| format!("{}: {note}", self.path.display()))
            .collect()
    }

    /// The next rows: `most` of them, or fewer if they are very long. None at the end of the file.
    pub fn read(&mut self, most: usize) -> Result<Rows, ReadError> {
        let mut rows = Rows::with_room(most, self.layout.width);
        while rows.len() < most
            && !rows.is_large()
            && self.read_row(&mut rows).map_err(|fault| fault.in_file(&self.path))?
        {}
        Ok(rows)
    }

    /// Returns false at the end of the file.
    fn read_row(&mut self, rows: &mut Rows) -> Result<bool, Fault> {
        let Layout { syntax, separator, width, first_line, .. } = self.layout;
        let early = self.ahead.pop_front();
        if early.is_none() && !self.lines.advance()? {
            return Ok(false);
        }
        let (line, text) =
            early.as_ref().map_or((self.lines.number(), self.lines.text()), |(line, text)| (*line, text));
        if syntax != Syntax::Delimited {
            let text = before_comment(text).trim();
            if !text.is_empty() && !text.starts_with('#') {
                rows.push_features(line, text, syntax).map_err(|kind| kind.at(line))?;
            }
            return Ok(true);
        }
        if text.trim().is_empty() {
            return Ok(true);
        }
        if !rows.push_cells(line, text, separator) {
            self.read_long_row(rows, line, text.to_owned())?;
        }
        let cells = || rows.row(rows.len() - 1);
        if cells().all(str::is_empty) {
            self.empty_rows += 1;
            rows.pop();
        } else if cells().len() < width
            || cells().len() > width && cells().skip(width).any(|cell| !cell.is_empty())
        {
            return Err(ReadErrorKind::Ragged { found: cells().len(), expected: width, first_line }.at(line));
        }
        Ok(true)
    }

    /// Joins lines until the quote in `text` is closed. Blank ones are left out.
    fn read_long_row(&mut self, rows: &mut Rows, line: u64, mut text: String) -> Result<(), Fault> {
        for _ in 0..MOST_LINES_IN_A_ROW {
            let early = self.ahead.pop_front();
            if early.is_none() && !self.lines.advance()? || text.len() > RECORD_LINE {
                break;
            }
            let next = early.as_ref().map_or(self.lines.text(), |own| &own.1);
            text.extend(["\n", next].into_iter().filter(|_| !next.trim().is_empty()));
            if next.contains('"') && rows.push_cells(line, &text, self.layout.separator) {
                return Ok(());
            }
        }
        Err(ReadErrorKind::unexpected("a closing quote", "").at(line))
    }
}

/// The value of a cell in any usual spelling, NaN and infinity included.
pub fn parse_number(cell: &str, has_decimal_commas: bool) -> Option<f64> {
    // Fortran's exponents would turn hexadecimal names such as 12d4 into numbers.
    let may_be_respelled = !cell.contains(['d', 'D']) || cell.contains(['.', ',']);
    (may_be_respelled && (has_decimal_commas || !cell.contains(','))).then(|| number::parse(cell)).flatten()
}

/// Whether a cell is a number with its digits in groups, such as `1,234.5`.
pub fn has_grouped_digits(cell: &str) -> bool {
    number::has_grouped_digits(cell)
}

/// Whether a cell says that it has no value.
pub fn is_missing(cell: &str) -> bool {
    ["", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word))
}
