//! Reads a data set, some rows at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use halfstep_kernels::Team;

use super::guide::{Guide, HeaderGuide};
use super::layout::Layout;
use super::plain::Block;
use super::room;
use super::rows::Rows;
use super::syntax::{Syntax, without_comment};
use crate::error::{Fault, ReadError, ReadErrorKind};
use crate::limits::RECORD_LINE;
use crate::lines::{Lines, utf16};
use crate::read::other_format;
use crate::source::{Content, GZIP_MAGIC, Source, Watch, Watched};
use crate::tabular::{
    Dialect, Doubt, Fit, Form, Line, LineTally, MOST_LINES_IN_A_ROW, QuoteRules, Quoting, SampleLimit,
    Separator,
};
use crate::{Escaped, npy};

/// The lines that are read ahead: the sample at first, and later those that may close a quote.
const AHEAD: SampleLimit = SampleLimit { lines: MOST_LINES_IN_A_ROW, bytes: RECORD_LINE };

/// An open file of records.
pub struct Records<'a> {
    path: PathBuf,
    lines: Lines<'a>,
    /// Lines that have been read, and not handed on yet. None is blank.
    ahead: VecDeque<Line>,
    layout: Layout,
    quote_rules: QuoteRules,
    keeps_empty_rows: bool,
    /// The last line that is accounted for.
    last_line: u64,
    /// Rows that start at this offset in `lines`, or later, are not read.
    end: u64,
    noted: Noted,
}

/// The lines that a user should be told of.
#[derive(Default)]
struct Noted {
    empty_rows: LineTally,
    final_blank_lines: LineTally,
    repeated_heading: LineTally,
    stray_quotes: LineTally,
    joined: LineTally,
}

impl<'a> Records<'a> {
    /// `watch` is as in [`read_matrix_with`](crate::read_matrix_with). `is_header` may settle whether a row is the
    /// header, which is otherwise judged from the rows below it.
    pub fn open(
        path: &Path,
        watch: &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>,
        is_header: &dyn Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self, ReadError> {
        Self::open_with(path, watch, &HeaderGuide(is_header))
    }

    /// [`open`](Self::open) for a caller that knows more of the file.
    pub fn open_with(
        path: &Path,
        watch: &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>,
        guide: &dyn Guide,
    ) -> Result<Self, ReadError> {
        Self::judge(path, watch, guide).map_err(|fault| fault.in_file(path))
    }

    /// Whether the file at `path` can be read in ranges: a regular one, neither compressed nor UTF-16.
    pub fn has_ranges(path: &Path) -> bool {
        let head = Some(path)
            .filter(|path| path.is_file())
            .and_then(|path| Source::new(File::open(path).ok()?, None).ok());
        head.is_some_and(|source| !source.head().starts_with(GZIP_MAGIC) && utf16(source.head()).is_none())
    }

    /// [`open_with`](Self::open_with) for the rows that start in a range of `bytes`, in a file that
    /// [has ranges](Self::has_ranges). Lines count from the start of the range. If that is within a quoted cell, the
    /// rows are wrong, and reading the range before it fails.
    pub fn open_range(
        path: &Path,
        watch: &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>,
        guide: &dyn Guide,
        bytes: Range<u64>,
    ) -> Result<Self, ReadError> {
        let Some(before) = bytes.start.checked_sub(1) else {
            return Ok(Self { end: bytes.end, ..Self::open_with(path, watch, guide)? });
        };
        let mut unwatched = |_, _| ControlFlow::Continue(());
        let Records { mut layout, quote_rules, keeps_empty_rows, .. } =
            Records::open_with(path, &mut unwatched, guide)?;
        layout.notes.clear();
        Ok(Self {
            path: path.to_owned(),
            lines: lines_after(path, watch, before).map_err(|fault| fault.in_file(path))?,
            ahead: VecDeque::new(),
            layout,
            quote_rules,
            keeps_empty_rows,
            last_line: 1,
            end: bytes.end - before,
            noted: Noted::default(),
        })
    }

    /// Opens the file, and works out its layout.
    fn judge(path: &Path, watch: Watch<'a>, guide: &dyn Guide) -> Result<Self, Fault> {
        room::require(0)?;
        let source = Source::open(path, watch, Content::Records)?;
        if let Some(format) = other_format(source.head()) {
            return Err(ReadErrorKind::OtherFormat(format).into());
        }
        if source.head().starts_with(npy::MAGIC) {
            return Err(ReadErrorKind::OtherFormat("a .npy file").into());
        }
        let mut lines = Lines::new(source, RECORD_LINE)?;
        let mut ahead = VecDeque::new();
        read_ahead(&mut lines, &mut ahead)?;
        let layout = Layout::take_from(&mut ahead, guide)?;
        Ok(Self {
            path: path.to_owned(),
            lines,
            ahead,
            quote_rules: QuoteRules {
                separator: layout.separator,
                width: Some(layout.width),
                unescapes_always: guide.unescapes_always(),
            },
            keeps_empty_rows: guide.keeps_empty_rows(),
            last_line: layout.end_of_heading,
            layout,
            end: u64::MAX,
            noted: Noted::default(),
        })
    }

    /// What the cells mean.
    pub fn syntax(&self) -> Syntax {
        self.layout.syntax
    }

    /// The names of the columns, if the file has a header. A column of row labels has an empty one.
    pub fn header(&self) -> Option<&[String]> {
        self.layout.headers.first().map(Vec::as_slice)
    }

    /// The names in each row of the header, from the top.
    pub fn headers(&self) -> &[Vec<String>] {
        &self.layout.headers
    }

    /// The cells in each row of delimited text.
    pub fn width(&self) -> usize {
        self.layout.width
    }

    /// Whether a comma within a number may be a decimal comma without being quoted.
    pub fn has_decimal_commas(&self) -> bool {
        self.layout.separator != Separator::COMMA
    }

    /// Whether semicolons separate the cells, as they do where numbers have decimal commas.
    pub fn has_semicolons(&self) -> bool {
        self.layout.separator == Separator::SEMICOLON
    }

    /// What was skipped or assumed so far, which a user should be told.
    pub fn notes(&self) -> Vec<String> {
        let on_empty_rows = if self.keeps_empty_rows {
            "a row with nothing in it is read as missing values"
        } else {
            "a row with nothing but separators is skipped"
        };
        let noted = &self.noted;
        let on_lines = [
            noted.empty_rows.note(on_empty_rows),
            noted.final_blank_lines.note("a blank line at the end is no row; write \"\" for a missing value"),
            noted.repeated_heading.note("a repeated title or header is skipped"),
            noted.stray_quotes.note("a stray quote is taken as text"),
            noted.joined.note("a quoted cell goes on in the next line, though that could be a row"),
        ];
        let notes = self.layout.notes.iter().chain(on_lines.iter().flatten());
        notes.map(|note| format!("{}: {note}", Escaped(self.path.display()))).collect()
    }

    /// The next rows: `most` of them, or fewer if they are very long. None at the end of the file.
    pub fn read(&mut self, most: usize) -> Result<Rows, ReadError> {
        self.read_on(&Team::SERIAL, most)
    }

    /// [`read`](Self::read), with the same rows, on a `team`.
    pub fn read_on(&mut self, team: &Team, most: usize) -> Result<Rows, ReadError> {
        let rows = match self.read_plain_rows(team, most) {
            Ok(Some(rows)) => Ok(rows),
            Ok(None) => self.read_rows(most),
            Err(fault) => Err(fault),
        };
        rows.map_err(|fault| fault.in_file(&self.path))
    }

    /// The next rows if they are all plain. If not, their lines are put `ahead`.
    fn read_plain_rows(&mut self, team: &Team, most: usize) -> Result<Option<Rows>, Fault> {
        let Separator::Each(separator) = self.layout.separator else { return Ok(None) };
        if !self.ahead.is_empty() || self.layout.width < 2 {
            return Ok(None);
        }
        let mut block = Block::new(most, self.layout.width)?;
        let mut is_plain = true;
        while is_plain && block.len() < most && !block.is_large() && self.lines.advance()? {
            let text = self.lines.text();
            if !is_blank(text) {
                block.push(self.lines.number(), self.lines.offset(), text)?;
                is_plain = memchr::memchr(b'"', text.as_bytes()).is_none() && self.lines.offset() < self.end;
            }
        }
        let lines = if is_plain {
            match block.cut(team, separator, |cell| self.layout.starts_row(cell))? {
                Ok(rows) => return Ok(Some(rows)),
                Err(lines) => lines,
            }
        } else {
            block.lines()
        };
        self.ahead.extend(lines);
        Ok(None)
    }

    fn read_rows(&mut self, most: usize) -> Result<Rows, Fault> {
        let mut rows = Rows::with_room(most, self.layout.width)?;
        let keeps_blank_lines = self.keeps_empty_rows && self.layout.has_blank_rows;
        // One buffer serves all lines.
        let mut line = Line::default();
        while rows.len() < most && !rows.is_large() {
            if !self.next_line(&mut line)? {
                if keeps_blank_lines {
                    (self.last_line + 1..=self.lines.number())
                        .for_each(|own| self.noted.final_blank_lines.add(own));
                    self.last_line = self.lines.number();
                }
                break;
            }
            if keeps_blank_lines && line.number > self.last_line + 1 {
                self.ahead.push_front(line.clone());
                self.last_line += 1;
                self.push_empty_row(&mut rows, self.last_line)?;
                continue;
            }
            self.last_line = line.number;
            match self.layout.syntax {
                Syntax::Delimited => self.push_cells(&mut rows, &line)?,
                syntax => {
                    if let Some(text) = without_comment(&line.text) {
                        rows.push_features(line.number, text, syntax).map_err(|kind| kind.at(line.number))?;
                    }
                }
            }
        }
        Ok(rows)
    }

    /// Sets `line` to the next that is not blank, and returns whether there is one.
    fn next_line(&mut self, line: &mut Line) -> Result<bool, Fault> {
        match self.ahead.pop_front() {
            Some(early) => *line = early,
            None if !next_line(&mut self.lines, line)? => return Ok(false),
            None => {}
        }
        if line.offset >= self.end {
            self.ahead.push_front(line.clone());
        }
        Ok(line.offset < self.end)
    }

    /// Adds the row of delimited text that starts with `line`, unless it is to be skipped.
    fn push_cells(&mut self, rows: &mut Rows, line: &Line) -> Result<(), Fault> {
        let Layout { separator, width, first_line, .. } = self.layout;
        if separator != Separator::TAB && line.text.trim().is_empty() {
            return Ok(());
        }
        if self.layout.heading.is_repeated_by(&line.text) {
            self.noted.repeated_heading.add(line.number);
            return Ok(());
        }
        let mut fit =
            rows.push_cells(line.number, &line.text, Dialect { separator, quoting: Quoting::Doubled })?;
        if fit.form != Form::Plain && !(fit.has_sound_quotes() && fit.has_width(width)) {
            rows.pop();
            fit = self.push_with_odd_quotes(rows, line, fit)?;
        }
        if fit.filled == 0 {
            rows.pop();
            return self.push_empty_row(rows, line.number);
        }
        if !fit.has_width(width) {
            if Separator::declared_by(&line.text) == Some(separator) {
                rows.pop();
                return Ok(());
            }
            return Err(
                ReadErrorKind::Ragged { found: fit.cells, expected: width, first_line }.at(line.number)
            );
        }
        if self.layout.is_repeated_header(rows.row(rows.len() - 1)).map_err(|kind| kind.at(line.number))? {
            rows.pop();
            self.noted.repeated_heading.add(line.number);
        }
        Ok(())
    }

    /// For a `line` that does not `fit` if its quotes are read in the usual way.
    fn push_with_odd_quotes(&mut self, rows: &mut Rows, line: &Line, fit: Fit) -> Result<Fit, Fault> {
        if fit.form != Form::Quoted {
            read_ahead(&mut self.lines, &mut self.ahead)?;
        }
        let reading = self.quote_rules.read(&line.text, &self.ahead);
        if reading.fit.form == Form::Open {
            return Err(ReadErrorKind::unexpected("a closing quote", "").at(line.number));
        }
        match reading.doubt {
            Some(Doubt::Stray) => self.noted.stray_quotes.add(line.number),
            Some(Doubt::Joined) => self.noted.joined.add(line.number),
            None => {}
        }
        if let Some(last) = self.ahead.drain(..reading.more_lines).next_back() {
            if last.offset >= self.end {
                return Err(ReadErrorKind::RangeEndsInRow.at(line.number));
            }
            self.last_line = last.number;
        }
        Ok(rows.push_cells(line.number, &reading.text, reading.dialect)?)
    }

    fn push_empty_row(&mut self, rows: &mut Rows, line: u64) -> Result<(), Fault> {
        self.noted.empty_rows.add(line);
        if self.keeps_empty_rows {
            // In libsvm, the one cell is the label.
            rows.push_empty(line, self.layout.width.max(1))?;
        }
        Ok(())
    }
}

/// The lines after the one that the byte at this `offset` is in.
fn lines_after<'a>(path: &Path, watch: Watch<'a>, offset: u64) -> Result<Lines<'a>, Fault> {
    let mut file = Watched::open(path, watch)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut lines = Lines::new(Source::new(file, None)?, RECORD_LINE)?;
    lines.advance()?;
    Ok(lines)
}

/// Fills `ahead` up to its limit.
fn read_ahead(lines: &mut Lines<'_>, ahead: &mut VecDeque<Line>) -> Result<(), Fault> {
    let mut bytes = ahead.iter().map(|line| line.text.len()).sum();
    let mut line = Line::default();
    while AHEAD.wants_more(ahead.len(), bytes) && next_line(lines, &mut line)? {
        bytes += line.text.len();
        ahead.push_back(std::mem::take(&mut line));
    }
    Ok(())
}

/// Sets `line` to the next of `lines` that is not blank, and returns whether there is one.
fn next_line(lines: &mut Lines<'_>, line: &mut Line) -> Result<bool, Fault> {
    while lines.advance()? {
        let text = lines.text();
        if !is_blank(text) {
            line.number = lines.number();
            line.offset = lines.offset();
            line.text.clear();
            room::reserve_text(&mut line.text, text.len())?;
            line.text.push_str(text);
            return Ok(true);
        }
    }
    Ok(false)
}

/// A line of tabs is a row.
fn is_blank(line: &str) -> bool {
    !line.contains(|c: char| c == '\t' || !c.is_whitespace())
}
