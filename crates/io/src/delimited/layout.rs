//! Works out from the first lines of a file what separates its cells, where the values start, and whether the
//! rows carry labels.

use super::cells::{Cell, Look, pieces, split};
use crate::error::{Fault, ReadErrorKind};
use crate::number;
use crate::tabular::{Line, Separator, counts_from};

pub(super) struct Layout {
    pub separator: Separator,
    /// How many of the lines are titles and headers.
    pub skipped: usize,
    pub header: Header,
    pub notes: Vec<String>,
}

/// What the last line above the values says of their columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Header {
    /// Nothing: there is no such line, or it is a title.
    Absent,
    /// It names every column.
    Full,
    /// It names all but the first column, which holds labels of rows.
    RowLabels,
    /// It has one cell fewer than the rows, but may just be a title of that length.
    OneShort,
}

impl Layout {
    /// None of `lines` is empty or a comment. `declared` is the separator of a `sep=` line.
    pub fn of(lines: &[Line], declared: Option<Separator>) -> Result<Self, Fault> {
        let rows = surest_rows(lines);
        let first_row = rows.first().ok_or(ReadErrorKind::Empty)?;
        let separator = declared.unwrap_or_else(|| detect_separator(&rows));
        let width = split(first_row, separator).count();

        let Some(mut skipped) = lines.iter().position(|line| !is_text(&line.text, separator, width)) else {
            let last = &lines[lines.len() - 1];
            return Err(ReadErrorKind::unexpected("rows of numbers", last.text.trim()).at(last.number));
        };
        let header = if is_numbered_header(&lines[skipped..], separator) {
            skipped += 1;
            Header::RowLabels
        } else if let Some(above) = lines[..skipped].last() {
            refuse_empty_last_column(&above.text, &lines[skipped], separator)?;
            classify_header(&above.text, &lines[skipped..], separator, width)
        } else {
            Header::Absent
        };
        Ok(Self { separator, skipped, header, notes: describe(&lines[..skipped], header) })
    }
}

/// The lines that hold nothing but values. Failing that, the last line with a value in it, or just the last.
fn surest_rows(lines: &[Line]) -> Vec<&str> {
    let texts = || lines.iter().map(|line| line.text.as_str());
    let mut rows: Vec<&str> = texts().filter(|text| pieces(text).all(is_value)).collect();
    if rows.is_empty() {
        rows.extend(texts().rfind(|text| pieces(text).any(is_value)).or_else(|| texts().next_back()));
    }
    rows
}

fn is_value(text: &str) -> bool {
    Look::of(text) == Look::Value
}

/// A comma separates only where nothing else does, since it may be a decimal comma.
fn detect_separator(rows: &[&str]) -> Separator {
    let cells = |separator: Separator| rows.iter().flat_map(move |row| split(row, separator));
    let splits = |separator: Separator, row: &str| split(row, separator).nth(1).is_some();
    let holds_several =
        |cell: &Cell<'_>| !cell.quoted && cell.text.contains([' ', '\t']) && pieces(cell.text).all(is_value);

    if rows.iter().any(|row| row.contains(';')) {
        return Separator::SEMICOLON;
    }
    let has_tabs = rows.iter().all(|row| splits(Separator::TAB, row.trim_start()));
    let comma_ends_cell = cells(Separator::Spaces).any(|cell| cell.text.ends_with(','));
    let has_commas = rows.iter().any(|row| splits(Separator::COMMA, row));
    if comma_ends_cell || has_commas && !has_tabs && !cells(Separator::COMMA).any(|cell| holds_several(&cell))
    {
        return Separator::COMMA;
    }
    // A tab before every row is indentation. Before the first alone, it is the empty corner of a header.
    let indented = rows.len() > 1 && rows.iter().all(|row| row.starts_with('\t'));
    let mixed_with_spaces =
        cells(Separator::TAB).filter(holds_several).any(|cell| !number::has_grouped_digits(cell.text));
    if rows.iter().all(|row| splits(Separator::TAB, row)) && !indented && !mixed_with_spaces {
        Separator::TAB
    } else {
        Separator::Spaces
    }
}

/// Whether `line` is a title or a header, above rows of `width` cells. In doubt it is a row, since a faulty
/// row then ends in an error, while a skipped one would change the matrix.
fn is_text(line: &str, separator: Separator, width: usize) -> bool {
    let looks =
        || split(line, separator).filter(|cell| !cell.text.is_empty()).map(|cell| Look::of(cell.text));
    let count = |wanted| looks().filter(|&look| look == wanted).count();
    let (cells, words, values) = (looks().count(), count(Look::Word), count(Look::Value));
    let starts_with_word = looks().next() == Some(Look::Word);

    let is_underline = line.trim().len() > 2 && line.chars().all(|c| matches!(c, '-' | '=' | '_' | ' '));
    let is_date = values == 0 && cells < width && line.matches(['-', '/']).count() == 2;
    // Where spaces separate, the words and numbers of a sentence are cells too.
    let is_sentence = separator == Separator::Spaces && starts_with_word && words > 1 && words >= values;
    let is_wordy = if cells == width {
        let has_digits = line.contains(|c: char| c.is_ascii_digit());
        values == 0 && (words == cells || words > 1 || words == 1 && !has_digits)
    } else {
        // "Run 3" is a title, but "about 1.5" is a value with a remark.
        words > values || words == values && starts_with_word && (cells < width || !line.contains('.'))
    };
    is_underline || is_date || is_sentence || is_wordy
}

/// What pandas writes for unnamed columns and rows: `,0,1,2` above rows that start with their labels.
fn is_numbered_header(lines: &[Line], separator: Separator) -> bool {
    let [header, rows @ ..] = lines else { return false };
    let mut names = split(&header.text, separator).map(|cell| cell.text);
    let has_corner = names.next() == Some("");
    let labels = || rows.iter().filter_map(|row| split(&row.text, separator).next()).map(|cell| cell.text);
    has_corner
        && counts_up(names)
        && (counts_up(labels()) || !rows.is_empty() && labels().all(|label| Look::of(label) == Look::Word))
}

/// Whether these are the integers from 0 or from 1, in order.
fn counts_up<'a>(mut texts: impl Iterator<Item = &'a str>) -> bool {
    let Some(Ok(first @ 0..=1)) = texts.next().map(str::parse::<usize>) else { return false };
    counts_from(first + 1, texts)
}

/// A separator at the end of a row means nothing, unless the header has a name for the cell after it.
fn refuse_empty_last_column(header: &str, row: &Line, separator: Separator) -> Result<(), Fault> {
    let cells = split(&row.text, separator).count();
    let is_named = split(header, separator).nth(cells).is_some_and(|name| !name.text.is_empty());
    if is_named && row.text.trim_end_matches([' ', '"']).ends_with(|c| separator.is(c)) {
        return Err(ReadErrorKind::EmptyCell(cells + 1).at(row.number));
    }
    Ok(())
}

fn classify_header(header: &str, rows: &[Line], separator: Separator, width: usize) -> Header {
    let names: Vec<&str> = split(header, separator).map(|cell| cell.text).collect();
    let has_label = |row: &Line| {
        let mut cells = split(&row.text, separator);
        let (Some(first), Some(second)) = (cells.next(), cells.next()) else { return false };
        first.quoted && !second.quoted && !first.text.contains(',') || Look::of(first.text) == Look::Word
    };
    match names[..] {
        ["" | "Unnamed: 0", ref rest @ ..] if names.len() == width && !rest.contains(&"") => {
            Header::RowLabels
        }
        _ if names.contains(&"") => Header::Absent,
        _ if names.len() == width => Header::Full,
        _ if names.len() + 1 != width => Header::Absent,
        _ if rows.iter().all(has_label) => Header::RowLabels,
        _ => Header::OneShort,
    }
}

fn describe(skipped: &[Line], header: Header) -> Vec<String> {
    let what = match header {
        Header::Full | Header::RowLabels => "a header",
        Header::Absent | Header::OneShort => "a title",
    };
    let mut notes = match skipped {
        [] => Vec::new(),
        [only] => vec![format!("line {} is taken as {what}", only.number)],
        [first, .., last] => {
            vec![format!("lines {} to {} are taken as a title and header", first.number, last.number)]
        }
    };
    if header == Header::RowLabels {
        notes.push("column 1 has no name, and is taken as row labels".to_owned());
    }
    notes
}
