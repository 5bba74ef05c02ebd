//! What the reader is told of a file: by the options in training, and by the model in prediction.

use halfstep_io::records::{Guide, Syntax, is_amount, is_missing, is_time};

use super::columns::Placement;
use super::encoder::Encoder;
use super::features::values_in;
use super::hashing::hash;
use super::values::Scale;
use super::{Schema, Version};

/// For the training file, or for a validation file if there is a `schema`.
pub(super) struct TrainingGuide<'a> {
    pub(super) header: Option<bool>,
    pub(super) schema: Option<&'a Schema>,
    pub(super) version: Version,
}

impl Guide for TrainingGuide<'_> {
    fn is_header(&self, cells: &[&str]) -> Option<bool> {
        if self.schema.is_some_and(|schema| schema.is_header(cells)) { Some(true) } else { self.header }
    }

    fn syntax(&self) -> Option<Syntax> {
        self.schema.map(|schema| schema.syntax)
    }

    fn unescapes_always(&self) -> bool {
        self.version != Version::One
    }
}

/// For the training file of a checkpoint, which has just the headers that it had.
pub(super) struct ResumingGuide<'a>(pub(super) &'a Encoder);

impl Guide for ResumingGuide<'_> {
    fn is_header(&self, cells: &[&str]) -> Option<bool> {
        Some(self.0.schema.is_own_header(cells))
    }

    fn is_further_header(&self, _: &[&str], cells: &[&str]) -> Option<bool> {
        self.is_header(cells)
    }

    fn unescapes_always(&self) -> bool {
        self.0.version != Version::One
    }
}

/// For a file to score. Every row gets a score, so a line is a header only by its names, or if it can be no row.
pub(super) struct ScoringGuide<'a> {
    pub(super) encoder: &'a Encoder,
    pub(super) header: Option<bool>,
}

impl Guide for ScoringGuide<'_> {
    fn is_header(&self, cells: &[&str]) -> Option<bool> {
        let schema = &self.encoder.schema;
        if self.header.is_some() {
            return self.header;
        }
        if schema.is_header(cells) {
            return Some(true);
        }
        let likeness = schema.by_position(cells.len()).and_then(|placement| self.is_row(cells, &placement));
        match likeness {
            Some(is_row) => Some(!is_row),
            None if schema.has_header => None,
            None => Some(false),
        }
    }

    fn is_further_header(&self, header: &[&str], cells: &[&str]) -> Option<bool> {
        let schema = &self.encoder.schema;
        let placement = schema.by_name(header).ok().or_else(|| schema.by_position(cells.len()));
        Some(schema.is_header(cells) || placement.is_some_and(|own| self.is_row(cells, &own) == Some(false)))
    }

    fn is_lone_cell(&self, line: &str) -> bool {
        let [column] = &self.encoder.columns[..] else { return false };
        let is_value = column.scale != Scale::Amount && is_time(line) && !line.contains(',');
        is_value
            || self.encoder.schema.is_header(&[line])
            || !self.encoder.is_number(0) && self.is_known(0, line)
    }

    fn syntax(&self) -> Option<Syntax> {
        Some(self.encoder.schema.syntax)
    }

    fn keeps_empty_rows(&self) -> bool {
        true
    }

    fn unescapes_always(&self) -> bool {
        self.encoder.version != Version::One
    }
}

impl ScoringGuide<'_> {
    /// True if any of `cells` is what its column holds. False if none is, and words stand where numbers must.
    fn is_row(&self, cells: &[&str], placement: &Placement) -> Option<bool> {
        let label = placement.label.map(|position| cells[position]);
        let is_label = |label| match self.encoder.target.classes() {
            Some(classes) => matches!(classes.of(label), Ok(Some(_))),
            None => is_amount(label),
        };
        if label.is_some_and(is_label) {
            return Some(true);
        }
        let mut has_word_for_number = false;
        let mut is_empty = true;
        for (column, &position) in placement.columns.iter().enumerate() {
            let cell = cells[position];
            if is_missing(cell) {
                continue;
            }
            let is_number = self.encoder.is_number(column);
            if self.is_known(column, cell) || is_number && (is_amount(cell) || is_time(cell)) {
                return Some(true);
            }
            is_empty = false;
            // "12x" is a typo, and "x12" is a name.
            let is_name =
                !cell.contains(|c: char| c.is_ascii_digit()) || cell.starts_with(char::is_alphabetic);
            has_word_for_number |= !self.encoder.takes_words(column) && is_name;
        }
        match (is_empty, has_word_for_number) {
            (true, _) => Some(true),
            (false, true) => Some(false),
            (false, false) => None,
        }
    }

    fn is_known(&self, column: usize, cell: &str) -> bool {
        let Some(field) = self.encoder.fields_of(column).iter().find(|field| field.is_of_text()) else {
            return false;
        };
        let knows = |text| !field.is_gap(hash(text), f32::NAN);
        if field.is_bag { values_in(cell).all(knows) && !cell.is_empty() } else { knows(cell) }
    }
}
