//! Which rows of the table each cell gets. It is part of a model's file.

use std::ops::Range;

use halfstep_io::MemoryError;
use halfstep_io::records::{Mark, Meaning, Records, Syntax, room};

use super::Version;
use super::columns::{Forced, MOST_SLOTS, Schema};
use super::field::{Field, Kind};
use super::labels::Classes;
use super::values::{Conventions, Scale, ValueReader};
use crate::{Column, Options};

/// How far a feature's value may lie beyond the largest that training met.
const LARGEST_SCALED: f32 = 2.0;

#[derive(Debug)]
pub(crate) struct Encoder {
    pub(crate) version: Version,
    pub(crate) schema: Schema,
    pub(crate) classes: Classes,
    /// The columns that are used. For libsvm and libffm, one for each field.
    pub(crate) columns: Vec<ColumnFormat>,
    /// In the order of their columns.
    pub(crate) fields: Vec<Field>,
    /// For libsvm and libffm, the size of the largest value that each row of the table has met.
    pub(crate) scales: Vec<f32>,
    /// Whether lines of the training file started with `label:weight`.
    pub(crate) had_weights: bool,
}

/// How the cells of a column are read.
#[derive(Clone, Debug, Default)]
pub(crate) struct ColumnFormat {
    pub(crate) scale: Scale,
    /// Those of the training file.
    pub(crate) conventions: Conventions,
    /// Whether its categories were written with thousands separators.
    pub(crate) has_groups: bool,
    /// Its fields, once they are laid out. Reports go by the first.
    pub(crate) fields: Range<usize>,
}

/// What a graph must know of the data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sizes {
    pub(crate) table_rows: usize,
    /// The embeddings in a row of the data.
    pub(crate) slots: usize,
    pub(crate) numbers: usize,
    /// Whether slots have values, and may be empty.
    pub(crate) is_sparse: bool,
}

impl Encoder {
    /// Gives the fields their rows and slots, and the columns their fields.
    pub(crate) fn lay_out(&mut self) -> Result<(), String> {
        let mut rows = 1;
        let mut slots = 0;
        for field in &mut self.fields {
            field.first_row = rows as u32;
            field.first_slot = slots;
            rows += field.rows();
            slots += usize::from(field.slots);
        }
        let mut next = 0;
        for (column, format) in self.columns.iter_mut().enumerate() {
            let count = self.fields[next..].iter().take_while(|field| field.column == column).count();
            format.fields = next..next + count;
            next += count;
        }
        if rows > i32::MAX as u64 {
            return Err(format!(
                "the table would have {rows} rows, and can have 2^31; lower --max-categories"
            ));
        }
        if !(1..=MOST_SLOTS).contains(&slots) {
            return Err(format!(
                "a row needs from 1 to {MOST_SLOTS} features, and these need room for {slots}"
            ));
        }
        Ok(())
    }

    /// Whether the parts of one that was read from a file, and laid out, fit each other.
    pub(crate) fn is_sound(&self) -> bool {
        let fields_fit = if self.is_sparse() {
            self.fields.len() == self.columns.len() && self.fields.iter().all(Field::is_of_text)
        } else {
            self.fields.iter().all(|field| field.slots == 1)
        };
        let is_each_in_a_column = self.columns.iter().all(|format| !format.fields.is_empty())
            && self.columns.last().is_some_and(|last| last.fields.end == self.fields.len());
        let scales = if self.is_sparse() { self.sizes().table_rows } else { 0 };
        fields_fit
            && is_each_in_a_column
            && self.scales.len() == scales
            && self.schema.is_sound(self.columns.len())
    }

    /// Whether `options` say nothing of the columns and classes that is otherwise here.
    pub(crate) fn follows(&self, options: &Options) -> bool {
        let columns = 0..self.columns.len();
        let kinds =
            columns.map(|column| if self.is_number(column) { Forced::Number } else { Forced::Category });
        let given = Conventions::given(options.decimal, options.dates);
        self.schema.follows(kinds, options)
            && options.positive.iter().all(|word| self.classes.of(word) == Ok(Some(true)))
            && !self.columns.iter().any(|format| format.conventions.contradict(given))
    }

    pub(super) fn fields_of(&self, column: usize) -> &[Field] {
        &self.fields[self.columns[column].fields.clone()]
    }

    pub(super) fn name_of(&self, column: usize) -> &str {
        &self.fields_of(column)[0].name
    }

    /// What a user is told a column is called.
    pub(super) fn title_of(&self, column: usize) -> String {
        match self.schema.syntax {
            Syntax::Delimited => self.name_of(column).to_owned(),
            Syntax::Libsvm => "features".to_owned(),
            Syntax::Libffm => format!("field {}", self.name_of(column)),
        }
    }

    /// Whether a column is first of all one of numbers.
    pub(super) fn is_number(&self, column: usize) -> bool {
        self.fields_of(column)[0].is_number()
    }

    pub(super) fn takes_words(&self, column: usize) -> bool {
        self.fields_of(column).iter().any(Field::is_of_text)
    }

    /// Whether a column needs a [`ValueReader`].
    pub(super) fn has_values(&self, column: usize) -> bool {
        self.columns[column].has_groups || self.fields_of(column).iter().any(Field::is_number)
    }

    /// The reader of a column in `records` to score, unless its cells are only ever text.
    pub(super) fn reader(
        &self,
        column: usize,
        records: &Records<'_>,
        given: Conventions,
    ) -> Option<ValueReader> {
        let ColumnFormat { scale, mut conventions, .. } = self.columns[column];
        // Version 1 took every mark that it could read for a decimal mark.
        if self.version == Version::One {
            conventions.marks[Mark::Point as usize] = Some(Meaning::Decimal);
            conventions.marks[Mark::Comma as usize] =
                Some(Meaning::Decimal).filter(|_| records.has_decimal_commas());
        }
        if self.has_values(column) {
            Some(ValueReader::of_known(scale, conventions, records, given))
        } else {
            None
        }
    }

    /// The hashes of all known categories, in the order of their rows.
    pub(crate) fn hashes(&self) -> Result<Vec<u64>, MemoryError> {
        let mut hashes = Vec::new();
        for field in &self.fields {
            let Kind::Category { known, numbers, .. } = &field.kind else { continue };
            let first = hashes.len();
            room::reserve(&mut hashes, *known as usize)?;
            hashes.resize(first + *known as usize, 0);
            for (&hash, &number) in numbers {
                hashes[first + number as usize] = hash;
            }
        }
        Ok(hashes)
    }

    /// What a feature of libsvm or libffm with this `value` multiplies its `row` of the table by.
    pub(super) fn scaled(&self, row: u32, value: f32) -> f32 {
        (value / self.scales[row as usize]).clamp(-LARGEST_SCALED, LARGEST_SCALED)
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.schema.syntax != Syntax::Delimited
    }

    pub(crate) fn sizes(&self) -> Sizes {
        Sizes {
            table_rows: 1 + self.fields.iter().map(Field::rows).sum::<u64>() as usize,
            slots: self.fields.iter().map(|field| usize::from(field.slots)).sum(),
            numbers: self.fields.iter().filter(|field| field.is_number()).count(),
            is_sparse: self.is_sparse(),
        }
    }

    pub(crate) fn describe_columns(&self) -> Vec<Column> {
        let describe = |column: usize| {
            let fields = self.fields_of(column);
            let (kind, values, hashed) = match fields[0].kind {
                Kind::Number { ref edges } => ("number", edges.len() + 1, 0),
                Kind::Category { known, buckets, .. } => ("category", known as usize, buckets as usize),
            };
            let encodings = fields.iter().map(Field::encoding).collect();
            Column { name: self.title_of(column), kind, values, hashed, encodings }
        };
        (0..self.columns.len()).map(describe).collect()
    }
}
