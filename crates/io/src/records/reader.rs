//! Reads a data set, some rows at a time.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::layout::Layout;
use super::room;
use super::rows::Rows;
use super::syntax::Syntax;
use crate::error::{Fault, ReadError, ReadErrorKind};
use crate::limits::RECORD_LINE;
use crate::lines::{Lines, before_comment};
use crate::read::other_format;
use crate::source::{Content, Source, Watch};
use crate::tabular::{Line, SampleLimit, Separator};
use crate::{Escaped, npy};

const SAMPLE: SampleLimit = SampleLimit { lines: 1000, bytes: 4 << 20 };
/// A quoted cell may span this many lines.
const MOST_LINES_IN_A_ROW: usize = 1000;

/// An open file of records.
pub struct Records<'a> {
    path: PathBuf,
    lines: Lines<'a>,
    /// The lines of the sample that have not been handed on yet.
    ahead: VecDeque<Line>,
    layout: Layout,
    /// The number of rows so far that held nothing but separators.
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
        Self::judge(path, watch, is_header).map_err(|fault| fault.in_file(path))
    }

    /// Opens the file, and works out its layout.
    fn judge(
        path: &Path,
        watch: Watch<'a>,
        is_header: &dyn Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self, Fault> {
        room::require(0)?;
        let source = Source::open(path, watch, Content::Records)?;
        if let Some(format) = other_format(source.head()) {
            return Err(ReadErrorKind::OtherFormat(format).into());
        }
        if source.head().starts_with(npy::MAGIC) {
            return Err(ReadErrorKind::OtherFormat("a .npy file").into());
        }
        let mut lines = Lines::new(source, RECORD_LINE)?;
        let mut ahead = read_sample(&mut lines)?;
        let layout = Layout::take_from(&mut ahead, is_header)?;
        Ok(Self { path: path.to_owned(), lines, ahead, layout, empty_rows: 0 })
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
        self.layout.separator != Separator::COMMA
    }

    /// What was skipped so far, which a user should be told.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.layout.notes.clone();
        if self.empty_rows > 0 {
            notes.push(format!("{} row(s) with nothing but separators are skipped", self.empty_rows));
        }
        notes.iter().map(|note| format!("{}: {note}", Escaped(self.path.display()))).collect()
    }

    /// The next rows: `most` of them, or fewer if they are very long. None at the end of the file.
    pub fn read(&mut self, most: usize) -> Result<Rows, ReadError> {
        self.read_rows(most).map_err(|fault| fault.in_file(&self.path))
    }

    fn read_rows(&mut self, most: usize) -> Result<Rows, Fault> {
        let mut rows = Rows::with_room(most, self.layout.width)?;
        while rows.len() < most && !rows.is_large() && self.read_row(&mut rows)? {}
        Ok(rows)
    }

    /// Returns false at the end of the file.
    fn read_row(&mut self, rows: &mut Rows) -> Result<bool, Fault> {
        let Layout { syntax, separator, width, first_line, .. } = self.layout;
        let early = self.ahead.pop_front();
        if early.is_none() && !self.lines.advance()? {
            return Ok(false);
        }
        let (line, text) = match &early {
            Some(line) => (line.number, line.text.as_str()),
            None => (self.lines.number(), self.lines.text()),
        };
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
        if !rows.push_cells(line, text, separator)? {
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

    /// Joins lines until the quote in `text` is closed. Blank lines are left out.
    fn read_long_row(&mut self, rows: &mut Rows, line: u64, mut text: String) -> Result<(), Fault> {
        for _ in 0..MOST_LINES_IN_A_ROW {
            let early = self.ahead.pop_front();
            let is_at_end = early.is_none() && !self.lines.advance()?;
            if is_at_end || text.len() > RECORD_LINE {
                break;
            }
            let next = early.as_ref().map_or(self.lines.text(), |line| &line.text);
            if !next.trim().is_empty() {
                text.push('\n');
                text.push_str(next);
            }
            if next.contains('"') && rows.push_cells(line, &text, self.layout.separator)? {
                return Ok(());
            }
        }
        Err(ReadErrorKind::unexpected("a closing quote", "").at(line))
    }
}

/// The first lines that are not blank.
fn read_sample(lines: &mut Lines<'_>) -> Result<VecDeque<Line>, Fault> {
    let mut sample = VecDeque::new();
    let mut bytes = 0;
    while SAMPLE.wants_more(sample.len(), bytes) && lines.advance()? {
        bytes += lines.text().len();
        if !lines.text().trim().is_empty() {
            let mut text = String::new();
            room::reserve_text(&mut text, lines.text().len())?;
            text.push_str(lines.text());
            sample.push_back(Line { number: lines.number(), text });
        }
    }
    Ok(sample)
}
