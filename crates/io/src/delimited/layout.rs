//! Works out from the first lines of a matrix where its values start, and whether its rows carry labels.

use std::collections::{HashSet, VecDeque};

use crate::error::{Fault, ReadErrorKind};
use crate::number::is_digits;
use crate::tabular::{
    Content, Form, Heading, Line, Look, Role, SampledRow, Separator, Split, counts_from, matrix_cells,
};

/// What a column that numbers the rows is called.
const INDEX_NAMES: [&str; 9] = ["id", "index", "idx", "row", "node", "no", "no.", "nr", "nr."];

pub(super) struct Layout {
    pub separator: Separator,
    pub heading: Heading,
    pub header: Header,
    pub notes: Vec<String>,
}

/// What the lines above the values say of their columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Header {
    /// Nothing: there is no such line, or it is a title.
    Absent,
    /// Every column has a name.
    Full,
    /// The first column holds labels of rows.
    RowLabels,
    /// The header has one cell fewer than the rows, but may just be a title of that length.
    OneShort,
}

impl Layout {
    /// No line of the `sample` is empty or a comment. `declared` is the separator of a `sep=` line.
    pub fn of(sample: &VecDeque<Line>, declared: Option<Separator>) -> Result<Self, Fault> {
        let Split { separator, rows, width, .. } = Split::choose(sample, declared, Content::Matrix);
        let last = rows.last().ok_or(ReadErrorKind::Empty)?;
        let heading = Heading::find(&rows, |index, _| role(&rows, index, width));
        let (above, values) = rows.split_at(heading.rows);
        let Some(first_row) = values.first() else {
            return Err(ReadErrorKind::unexpected("rows of numbers", last.text.trim()).at(last.line));
        };
        if let Some(above) = above.last() {
            refuse_empty_last_column(above, first_row)?;
        }
        let values: Vec<_> = values.iter().filter(|row| !heading.is_repeated_by(&row.text)).collect();
        let names = heading.headers.last().map(|&index| &rows[index]);
        let header = classify_header(names, &values, width);

        let names_columns = names.is_some() && matches!(header, Header::Full | Header::RowLabels);
        let mut notes = Vec::from_iter(heading.note(&rows, names_columns));
        if header == Header::RowLabels {
            notes.push("column 1 is taken as row labels".to_owned());
        }
        Ok(Self { separator, heading, header, notes })
    }
}

fn cells(row: &SampledRow) -> impl Iterator<Item = &str> + Clone {
    matrix_cells(&row.text, row.dialect.separator).map(|cell| cell.text)
}

fn first_cell(row: &SampledRow) -> &str {
    cells(row).next().unwrap_or_default()
}

fn role(rows: &[SampledRow], index: usize, width: usize) -> Role {
    let row = &rows[index];
    if is_numbered_header(row, &rows[index + 1..]) {
        return Role::Header;
    }
    // A spreadsheet leaves an empty cell below a title. At the very top it is how pandas writes NaN.
    if index > 0 && (row.text == "\"\"" || are_units(row)) {
        return Role::Title;
    }
    match is_text(row, width) {
        true if row.cells == width || row.cells + 1 == width => Role::Header,
        true => Role::Title,
        false => Role::Row,
    }
}

/// Such as `,$,%`, which has no word.
fn are_units(row: &SampledRow) -> bool {
    let is_unit = |cell: &str| cell.is_empty() || ["$", "€", "£", "%", "°", "-"].contains(&cell);
    cells(row).all(is_unit) && cells(row).any(|cell| !["", "-"].contains(&cell))
}

/// Whether `row` is a title or a header, above rows of `width` cells. In doubt it is a row, since a faulty
/// row then ends in an error, while a skipped one would change the matrix.
fn is_text(row: &SampledRow, width: usize) -> bool {
    let looks = cells(row).filter(|cell| !cell.is_empty()).map(Look::of);
    let filled = looks.clone().count();
    let words = looks.clone().filter(|&look| look == Look::Word).count();
    let values = looks.clone().filter(|&look| look == Look::Value).count();
    let starts_with_word = looks.clone().next() == Some(Look::Word);

    let is_date = values == 0 && filled < width && row.text.matches(['-', '/']).count() == 2;
    // Where spaces separate, the words and numbers of a sentence are cells too.
    let has_spaces = row.dialect.separator == Separator::Spaces;
    let is_sentence = has_spaces && starts_with_word && words > 1 && words >= values;
    let is_wordy = if filled == width {
        let has_digits = row.text.contains(|c: char| c.is_ascii_digit());
        values == 0 && (words == filled || words > 1 || words == 1 && !has_digits)
    } else {
        // "Run 3" is a title, but "about 1.5" is a value with a remark.
        words > values || words == values && starts_with_word && (filled < width || !row.text.contains('.'))
    };
    is_date || is_sentence || is_wordy
}

/// A header of numbers after a corner, such as pandas' `,0,1,2`, above `rows` that start with their labels.
fn is_numbered_header(header: &SampledRow, rows: &[SampledRow]) -> bool {
    let corner = first_cell(header);
    let names = cells(header).skip(1);
    let labels = rows.iter().map(first_cell);
    if rows.is_empty() || header.cells < 2 || !corner.is_empty() && Look::of(corner) != Look::Word {
        return false;
    }
    let has_words = labels.clone().all(|label| Look::of(label) == Look::Word);
    let is_of_pandas =
        corner.is_empty() && counts_up(names.clone()) && (counts_up(labels.clone()) || has_words);
    // A square table names its rows as it names its columns. So does a symmetric matrix with a typo in its corner.
    let are_keys = corner.len() > 1 && names.clone().all(is_digits);
    let are_distinct = names.clone().collect::<HashSet<_>>().len() + 1 == header.cells;
    let is_square = rows.len() > 1 && rows.len() < header.cells;
    let repeats_labels = are_keys && is_square && are_distinct && names.zip(labels).all(|(a, b)| a == b);
    is_of_pandas || repeats_labels
}

/// Whether these are the integers from 0 or from 1, in order.
fn counts_up<'a>(mut texts: impl Iterator<Item = &'a str>) -> bool {
    let Some(Ok(first @ 0..=1)) = texts.next().map(str::parse::<usize>) else { return false };
    counts_from(first + 1, texts)
}

/// A separator at the end of a row means nothing, unless the header has a name for the cell after it.
fn refuse_empty_last_column(header: &SampledRow, row: &SampledRow) -> Result<(), Fault> {
    let is_named = cells(header).nth(row.cells).is_some_and(|name| !name.is_empty());
    if is_named && row.text.trim_end_matches([' ', '"']).ends_with(|c| row.dialect.separator.is(c)) {
        return Err(ReadErrorKind::EmptyCell(row.cells + 1).at(row.line));
    }
    Ok(())
}

fn classify_header(header: Option<&SampledRow>, rows: &[&SampledRow], width: usize) -> Header {
    let labels = rows.iter().map(|row| first_cell(row));
    let all_labels = |test: fn(&str) -> bool| width > 1 && labels.clone().all(test);
    let Some(header) = header else {
        // A label with a space in it could be a label and a value.
        let are_names = all_labels(|label| Look::of(label) == Look::Word && !label.contains(' '));
        return if are_names && rows.len() > 1 { Header::RowLabels } else { Header::Absent };
    };
    let names: Vec<&str> = cells(header).collect();
    let has_words = all_labels(|label| Look::of(label).may_be_label());
    let is_index = |name: &str| {
        rows.len() > 1 && INDEX_NAMES.contains(&name.to_lowercase().as_str()) && counts_up(labels.clone())
    };
    let is_square_table = rows.len() > 1 && names.iter().skip(1).zip(labels.clone()).all(|(a, b)| *a == b);
    match names[..] {
        ["" | "Unnamed: 0", ref rest @ ..] if names.len() == width && !rest.contains(&"") => {
            Header::RowLabels
        }
        _ if names.contains(&"") => Header::Absent,
        [first, _, ..] if names.len() == width && (has_words || is_index(first) || is_square_table) => {
            Header::RowLabels
        }
        _ if names.len() == width => Header::Full,
        _ if has_words || rows.iter().all(|row| has_quoted_label(row)) => Header::RowLabels,
        _ => Header::OneShort,
    }
}

/// R quotes the labels of rows, even if they are numbers.
fn has_quoted_label(row: &SampledRow) -> bool {
    let mut cells = matrix_cells(&row.text, row.dialect.separator);
    let (Some(first), Some(second)) = (cells.next(), cells.next()) else { return false };
    first.form == Form::Quoted && second.form != Form::Quoted && !first.text.contains(',')
}
