//! Works out from the first lines of a data set its syntax, its separator, and its title and header.

use std::collections::VecDeque;

use super::heading::Heading;
use super::room;
use super::split::Split;
use super::syntax::Syntax;
use crate::error::{Fault, ReadErrorKind};
use crate::limits::RECORD_COLUMNS;
use crate::tabular::{Line, Separator};

/// What a column's name takes beside its text, with the copies and the index that a caller makes of a header.
const BYTES_FOR_A_NAME: usize = 512;

pub(super) struct Layout {
    pub syntax: Syntax,
    pub separator: Separator,
    pub width: usize,
    /// The line of a row that has that width.
    pub first_line: u64,
    pub header: Option<Vec<String>>,
    pub notes: Vec<String>,
}

impl Layout {
    /// Judges `sample`, which has no blank lines, and removes from it all that is above the first row.
    pub fn take_from(
        sample: &mut VecDeque<Line>,
        is_header: &dyn Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self, Fault> {
        let declared = sample.front().and_then(|line| Separator::declared_by(&line.text));
        if declared.is_some() {
            sample.pop_front();
        }
        if sample.is_empty() {
            return Err(ReadErrorKind::NoRows.into());
        }
        let syntax = Syntax::of(sample);
        if syntax != Syntax::Delimited {
            let separator = Separator::Spaces;
            return Ok(Self { syntax, separator, width: 0, first_line: 0, header: None, notes: Vec::new() });
        }

        let Split { separator, rows, mut width, .. } = Split::choose(sample, declared)?;
        ReadErrorKind::within(width, RECORD_COLUMNS, "columns")?;
        room::require(width * BYTES_FOR_A_NAME)?;

        let Heading { titles, names: mut header } = Heading::find(&rows, width, is_header);
        let mut notes = Vec::new();
        if titles > 0 {
            notes.push(format!("lines up to {} are taken as a title", rows.line(titles - 1)));
        }
        let first_row = titles + usize::from(header.is_some());
        if let Some(above) = first_row.checked_sub(1) {
            // A name may span lines.
            let breaks: usize = rows.row(above).map(|cell| cell.matches('\n').count()).sum();
            let end_of_heading = rows.line(above) + breaks as u64;
            sample.retain(|line| line.number > end_of_heading);
        }
        // A separator at the end of every line makes no column.
        if let Some(names) = &mut header
            && width > 1
            && names[width - 1].is_empty()
            && (first_row..rows.len()).all(|row| rows.ends_empty(row))
        {
            names.pop();
            width -= 1;
        }
        let full_row = (titles..rows.len()).find(|&row| rows.row(row).len() >= width);
        let first_line = full_row.map_or(1, |row| rows.line(row));
        Ok(Self { syntax, separator, width, first_line, header, notes })
    }
}
