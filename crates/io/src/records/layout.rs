//! Works out from the first lines of a data set its syntax, its separator, and its titles and headers.

use std::collections::{HashSet, VecDeque};

use super::cell::parse_number;
use super::guide::Guide;
use super::header::Top;
use super::room;
use super::rows::Rows;
use super::syntax::{Syntax, without_comment};
use crate::error::{Fault, ReadErrorKind};
use crate::limits::RECORD_COLUMNS;
use crate::tabular::{Content, Heading, Line, Separator, Split};

/// What a column's name takes beside its text, with the copies and the index that a caller makes of a header.
const BYTES_FOR_A_NAME: usize = 512;
/// Judging a sample takes up to so many copies of it.
const COPIES_OF_THE_SAMPLE: usize = 3;

pub(super) struct Layout {
    pub syntax: Syntax,
    pub separator: Separator,
    pub width: usize,
    /// The line of a row that has that width.
    pub first_line: u64,
    pub heading: Heading,
    /// The last line above the rows, or 0.
    pub end_of_heading: u64,
    /// The names in each header, from the top.
    pub headers: Vec<Vec<String>>,
    /// The names in all headers. It is empty if any is a number, since a row could then pass for a header.
    names: HashSet<String>,
    /// Whether a row with nothing in it is written as a blank line.
    pub has_blank_rows: bool,
    pub notes: Vec<String>,
}

impl Layout {
    /// Judges `sample`, which has no blank lines, and removes from it all that is above the first row.
    pub fn take_from(sample: &mut VecDeque<Line>, guide: &dyn Guide) -> Result<Self, Fault> {
        let declared = sample.front().and_then(|line| Separator::declared_by(&line.text));
        let mut end_of_heading = 0;
        if declared.is_some() {
            end_of_heading = sample.pop_front().map_or(0, |line| line.number);
        }
        if sample.is_empty() {
            return Err(ReadErrorKind::NoRows.into());
        }
        let mut layout = Self {
            syntax: Syntax::of(sample, guide.syntax()),
            separator: Separator::Spaces,
            width: 0,
            first_line: 0,
            heading: Heading::default(),
            end_of_heading,
            headers: Vec::new(),
            names: HashSet::new(),
            has_blank_rows: false,
            notes: Vec::new(),
        };
        let is_double_spaced = is_double_spaced(sample);
        let may_be_blank = if layout.syntax == Syntax::Delimited {
            let is_one_column = has_one_column(sample, guide);
            layout.find_columns(
                sample,
                declared.or(Some(Separator::NONE).filter(|_| is_one_column)),
                guide,
            )?;
            sample.retain(|line| line.number > layout.end_of_heading);
            layout.width == 1
        } else {
            let mut rows = sample.iter().filter_map(|line| without_comment(&line.text));
            rows.all(starts_with_feature)
        };
        layout.has_blank_rows = may_be_blank && !is_double_spaced;
        if may_be_blank && is_double_spaced && guide.keeps_empty_rows() {
            let line = sample.front().map_or(0, |first| first.number + 1);
            layout
                .notes
                .push(format!("every second line, such as line {line}, is blank and is taken for no row"));
        }
        Ok(layout)
    }

    fn find_columns(
        &mut self,
        sample: &VecDeque<Line>,
        separator: Option<Separator>,
        guide: &dyn Guide,
    ) -> Result<(), Fault> {
        room::require(COPIES_OF_THE_SAMPLE * sample.iter().map(|line| line.text.len()).sum::<usize>())?;
        let content = Content::DataSet { unescapes_always: guide.unescapes_always() };
        let split = Split::choose(sample, separator, content);
        self.separator = split.separator;
        self.width = split.width;
        ReadErrorKind::within(self.width, RECORD_COLUMNS, "columns")?;
        let mut rows = Rows::with_room(0, 0)?;
        for row in &split.rows {
            rows.push_cells(row.line, &row.text, row.dialect)?;
        }
        room::require(self.width * BYTES_FOR_A_NAME)?;

        let top = Top { rows: &rows, width: self.width, guide };
        self.heading = Heading::find(&split.rows, |row, headers| top.role(row, headers));
        for names in self.heading.headers.iter().filter_map(|&row| top.names(row)) {
            room::require(self.width * BYTES_FOR_A_NAME)?;
            self.headers.push(names.into_iter().map(str::to_owned).collect());
        }
        let first_row = self.heading.rows;
        // One header alone is what everybody expects.
        if first_row > 1 || self.headers.is_empty() {
            self.notes.extend(self.heading.note(&split.rows, !self.headers.is_empty()));
        }
        if let Some(above) = split.rows[..first_row].last() {
            self.end_of_heading = above.last_line;
        }
        // A separator at the end of every line makes no column.
        let is_last_unnamed = self.headers.iter().all(|names| names[self.width - 1].is_empty());
        let is_last_empty = (first_row..rows.len()).all(|row| rows.ends_empty(row));
        if self.width > 1 && !self.headers.is_empty() && is_last_unnamed && is_last_empty {
            self.width -= 1;
            self.headers.iter_mut().for_each(|names| names.truncate(self.width));
        }
        let full_row = (0..rows.len()).find(|&row| rows.row(row).len() >= self.width);
        self.first_line = full_row.map_or(1, |row| rows.line(row));
        if !self.headers.iter().flatten().any(|name| parse_number(name, true).is_some()) {
            self.names = self.headers.iter().flatten().cloned().collect();
        }
        Ok(())
    }

    /// Whether a line that starts with this cell is surely no title or header again.
    pub fn starts_row(&self, first_cell: &str) -> bool {
        !self.names.contains(first_cell) && !self.heading.has_line_that_starts_with(first_cell)
    }

    /// Whether a row with these `cells` is a header again. One in another order is an error.
    pub fn is_repeated_header<'a>(
        &self,
        cells: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<bool, ReadErrorKind> {
        let cells = cells.take(self.width);
        if self.names.is_empty() || !cells.clone().all(|cell| self.names.contains(cell)) {
            return Ok(false);
        }
        if self.headers.iter().any(|names| cells.clone().eq(names)) {
            return Ok(true);
        }
        let distinct: HashSet<_> = cells.collect();
        if distinct.len() == self.width { Err(ReadErrorKind::ReorderedHeader) } else { Ok(false) }
    }
}

/// Whether the `guide` knows the first line as one cell, or a good part of all lines.
fn has_one_column(sample: &VecDeque<Line>, guide: &dyn Guide) -> bool {
    let is_lone = |line: &&Line| guide.is_lone_cell(line.text.trim());
    sample.front().as_ref().is_some_and(is_lone) || 4 * sample.iter().filter(is_lone).count() > sample.len()
}

/// Whether a line of libsvm or libffm has no label.
fn starts_with_feature(line: &str) -> bool {
    line.split_ascii_whitespace().next().is_some_and(|word| word.contains(':'))
}

/// Whether one blank line follows every row. Python's csv module writes such files on Windows.
fn is_double_spaced(sample: &VecDeque<Line>) -> bool {
    let mut neighbours = sample.iter().zip(sample.iter().skip(1));
    sample.len() > 3 && neighbours.all(|(above, below)| below.number == above.number + 2)
}
