//! Works out from the first lines of a data set its syntax, its separator, and its title and header.

use std::collections::{HashMap, HashSet, VecDeque};

use super::rows::feature;
use super::{Rows, Syntax, is_missing, parse_number};
use crate::delimited::{Separator, declared_separator};
use crate::error::{Fault, ReadErrorKind};
use crate::limits::RECORD_COLUMNS;
use crate::lines::before_comment;

/// In the order of preference. A comma comes late, since it may be a decimal comma.
const SEPARATORS: [Separator; 5] = [
    Separator::Each(b'\t'),
    Separator::Each(b';'),
    Separator::Each(b','),
    Separator::Each(b'|'),
    Separator::Spaces,
];
const MOST_TITLE_LINES: usize = 50;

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
    /// Removes from `lines`, none of which is blank, all that is above the first row.
    pub fn take_from(
        lines: &mut VecDeque<(u64, String)>,
        is_header: &dyn Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self, Fault> {
        let declared =
            lines.front().and_then(|line| declared_separator(&line.1)).inspect(|_| drop(lines.pop_front()));
        if lines.is_empty() {
            return Err(ReadErrorKind::NoRows.into());
        }
        if let Some(syntax) = sparse_syntax(lines) {
            return Ok(Self {
                syntax,
                separator: Separator::Spaces,
                width: 0,
                first_line: 0,
                header: None,
                notes: Vec::new(),
            });
        }
        let candidates = declared.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        let splits = candidates.iter().map(|&separator| Split::new(lines, separator));
        // Spaces are within many cells, so they separate only if nothing else does in most rows.
        let merit = |split: &Split| {
            (
                split.width > 1
                    && 2 * split.agreeing > split.rows.len()
                    && split.separator != Separator::Spaces,
                split.width > 1,
                split.agreeing,
            )
        };
        let Split { separator, rows, mut width, .. } =
            splits.rev().max_by_key(merit).expect("there are candidates");
        ReadErrorKind::within(width, RECORD_COLUMNS, "columns")?;

        let filled = |row: usize| rows.row(row).filter(|cell| !cell.is_empty()).count();
        let is_short = |row: usize| {
            rows.row(row).len() + 1 < width || width > 1 && filled(row) < 2 && rows.row(row).len() != width
        };
        // A spreadsheet fills a title's line with separators.
        let may_be_title = |row: usize| {
            is_short(row)
                || rows.cell(row, 0).starts_with('#')
                || width > 2 && filled(row) < 2
                || filled(row) == 0
        };
        let titles = (0..rows.len().saturating_sub(1).min(MOST_TITLE_LINES))
            .take_while(|&row| may_be_title(row))
            .count();
        // numpy.savetxt writes its header as a comment, and R leaves the column of row labels out of it.
        let names = |row: usize| -> Option<Vec<&str>> {
            let mut cells: Vec<_> = rows.row(row).collect();
            cells[0] = cells[0].trim_start_matches(['#', ' ']);
            let lacks_first = cells.len() + 1 == width && rows.len() > row + 1 && !ends_empty(&rows, row + 1);
            cells.splice(..0, lacks_first.then_some(""));
            let fits = cells.len() + 1 >= width && cells.iter().skip(width).all(|cell| cell.is_empty());
            cells.resize(width, "");
            (fits && is_header(&cells).unwrap_or_else(|| looks_like_header(&cells, &rows, row + 1)))
                .then_some(cells)
        };
        let header = (titles.saturating_sub(1)..=titles)
            .rev()
            .filter(|&row| row < rows.len() && (row == titles || filled(row) > 1))
            .find_map(|row| Some((row, names(row)?)));
        // Without a header below it, a short line is a title only if it has no separator. Others are ragged rows.
        let is_plain_title = |&row: &usize| {
            rows.cell(row, 0).starts_with('#') && rows.row(row).len() != width
                || filled(row) < 2
                    && parse_number(rows.cell(row, 0), true).is_none()
                    && rows.cell(row, 0).contains(' ')
        };
        let skipped =
            header.as_ref().map_or_else(|| (0..titles).take_while(is_plain_title).count(), |header| header.0);
        let notes = Vec::from_iter(
            (skipped > 0).then(|| format!("lines up to {} are taken as a title", rows.line(skipped - 1))),
        );
        let first = skipped + usize::from(header.is_some());
        if let Some(last) = first.checked_sub(1) {
            // A name may span lines.
            let breaks = rows.row(last).map(|cell| cell.matches('\n').count() as u64).sum::<u64>();
            lines.retain(|line| line.0 > rows.line(last) + breaks);
        }
        let mut header = header.map(|header| header.1.into_iter().map(str::to_owned).collect::<Vec<_>>());
        if let Some(names) = header.as_mut().filter(|names| {
            width > 1 && names[width - 1].is_empty() && (first..rows.len()).all(|row| ends_empty(&rows, row))
        }) {
            names.pop();
            width -= 1;
        }
        let first_line =
            (skipped..rows.len()).find(|&row| rows.row(row).len() >= width).map_or(1, |row| rows.line(row));
        Ok(Self { syntax: Syntax::Delimited, separator, width, first_line, header, notes })
    }
}

/// The lines as one separator cuts them.
struct Split {
    separator: Separator,
    rows: Rows,
    /// The most usual number of cells, and the rows that have it.
    width: usize,
    agreeing: usize,
}

impl Split {
    fn new(lines: &VecDeque<(u64, String)>, separator: Separator) -> Self {
        let (mut rows, mut counts) = (Rows::with_room(0, 0), HashMap::<usize, usize>::new());
        // A row whose quote is still open, and the lines that it has so far.
        let mut open: Option<(u64, String, usize)> = None;
        for (line, text) in lines {
            let (line, text, count) = match open.take().filter(|own| own.2 < MOST_TITLE_LINES) {
                Some((first, start, count)) => (first, format!("{start}\n{text}"), count + 1),
                None => (*line, text.clone(), 1),
            };
            if rows.push_cells(line, &text, separator) {
                *counts.entry(rows.row(rows.len() - 1).len()).or_default() += 1;
            } else {
                open = Some((line, text, count));
            }
        }
        let (agreeing, width) =
            counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or((0, 1));
        Self { separator, rows, width, agreeing }
    }
}

fn ends_empty(rows: &Rows, row: usize) -> bool {
    rows.row(row).last().is_some_and(str::is_empty)
}

fn sparse_syntax(lines: &VecDeque<(u64, String)>) -> Option<Syntax> {
    let (mut with_features, mut with_fields, mut others) = (0, 0, 0);
    for text in lines.iter().map(|line| before_comment(&line.1).trim()).filter(|text| !text.starts_with('#'))
    {
        let mut words = text.split_ascii_whitespace().peekable();
        let has_label = words
            .next_if(|word| parse_number(word, false).is_some() || !word.contains([':', ',', ';']))
            .is_some();
        match words.map(feature).collect::<Option<Vec<_>>>().as_deref() {
            Some([.., last]) => {
                (with_features, with_fields) =
                    (with_features + 1, with_fields + usize::from(!last[0].is_empty()))
            }
            Some([]) if has_label => {}
            _ => others += 1,
        }
    }
    (with_features > 0 && with_features >= others).then_some(if 2 * with_fields > with_features {
        Syntax::Libffm
    } else {
        Syntax::Libsvm
    })
}

/// Each column votes by whether its first cell is like those of the rows from `first` on.
fn looks_like_header(cells: &[&str], rows: &Rows, first: usize) -> bool {
    let is_number = |cell: &str| parse_number(cell, true).is_some();
    // What pandas writes for columns without names.
    let mut named = cells.iter().skip(usize::from(cells[0].is_empty()));
    if cells.len() > 2 && named.clone().enumerate().all(|(index, cell)| cell.parse() == Ok(index)) {
        return true;
    }
    if first == rows.len() {
        return named.all(|cell| !is_number(cell));
    }
    let vote = |(position, cell): (usize, &&str)| {
        let below: Vec<_> = (first..rows.len())
            .filter(|&row| position < rows.row(row).len())
            .map(|row| rows.cell(row, position))
            .filter(|cell| !is_missing(cell))
            .collect();
        let (numbers, distinct) =
            (below.iter().filter(|cell| is_number(cell)).count(), below.iter().collect::<HashSet<_>>());
        match () {
            _ if is_missing(cell) || below.is_empty() => 0,
            _ if distinct.contains(cell) => -2,
            _ if 10 * numbers >= 9 * below.len() => {
                if is_number(cell) {
                    -1
                } else {
                    2
                }
            }
            _ => i64::from(5 * distinct.len() <= below.len()),
        }
    };
    cells.iter().enumerate().map(vote).sum::<i64>() > 0
}
