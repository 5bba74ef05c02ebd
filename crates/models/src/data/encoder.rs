//! Which rows of the table each cell gets. It is part of a model's file.

use std::ops::Range;

use halfstep_io::MemoryError;
use halfstep_io::records::{Mark, Meaning, Syntax, room};

use super::Version;
use super::columns::{Forced, MOST_SLOTS, Schema};
use super::field::{Field, Kind};
use super::pairs::{self, Pairs};
use super::table::Layout;
use super::target::Target;
use super::values::{Conventions, Scale, ValueReader};
use crate::{Column, Options};

/// How far a feature's value may lie beyond the largest that training met.
const LARGEST_SCALED: f32 = 2.0;

#[derive(Debug)]
pub(crate) struct Encoder {
    pub(crate) version: Version,
    pub(crate) schema: Schema,
    pub(crate) target: Target,
    /// The columns that are used. For libsvm and libffm, one for each field.
    pub(crate) columns: Vec<ColumnFormat>,
    /// In the order of their columns.
    pub(crate) fields: Vec<Field>,
    /// For libsvm and libffm, the size of the largest value that each row of the table has met.
    pub(crate) scales: Vec<f32>,
    /// Whether lines of the training file started with `label:weight`.
    pub(crate) had_weights: bool,
    pub(crate) pairs: Pairs,
    pub(crate) sizes: Sizes,
    /// The column of each field that is no bag.
    pub(crate) columns_of_slots: Vec<usize>,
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
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sizes {
    pub(crate) table_rows: usize,
    /// The embeddings that every row of the data has.
    pub(crate) slots: usize,
    /// The sums of embeddings that it has beside those.
    pub(crate) bags: usize,
    pub(crate) numbers: usize,
    /// Whether the slots hold the features of libsvm or libffm by their place, as in version 1.
    pub(crate) is_positional: bool,
    /// The table of pairs has two to the power of this many rows. Without pairs it is zero.
    pub(crate) pair_bits: u32,
    pub(crate) is_regression: bool,
}

impl Sizes {
    /// The pairs that a row has.
    pub(crate) fn pairs(self) -> usize {
        if self.pair_bits == 0 { 0 } else { pairs::count(self.slots) }
    }
}

impl Encoder {
    /// Gives the `fields` their rows and slots, and the `columns` their fields. It has no scales and no pairs yet.
    pub(crate) fn new(
        version: Version,
        schema: Schema,
        target: Target,
        mut columns: Vec<ColumnFormat>,
        mut fields: Vec<Field>,
    ) -> Result<Self, String> {
        let is_positional = version == Version::One && schema.syntax != Syntax::Delimited;
        let is_regression = target.classes().is_none();
        let mut sizes = Sizes { table_rows: 1, is_positional, is_regression, ..Sizes::default() };
        for field in &mut fields {
            field.first_row = sizes.table_rows as u32;
            sizes.table_rows += field.rows() as usize;
            sizes.numbers += usize::from(field.is_number());
            let taken = if field.is_bag && !is_positional { &mut sizes.bags } else { &mut sizes.slots };
            field.first_slot = *taken;
            *taken += usize::from(field.slots);
        }
        let mut next = 0;
        for (column, format) in columns.iter_mut().enumerate() {
            let count = fields[next..].iter().take_while(|field| field.column == column).count();
            format.fields = next..next + count;
            next += count;
        }
        let rows = sizes.table_rows;
        if rows > i32::MAX as usize {
            return Err(format!(
                "the table would have {rows} rows, and can have 2^31; lower --max-categories"
            ));
        }
        let slots = sizes.slots + sizes.bags;
        if !(1..=MOST_SLOTS).contains(&slots) {
            return Err(format!(
                "a row needs from 1 to {MOST_SLOTS} features, and these need room for {slots}"
            ));
        }
        Ok(Self {
            version,
            schema,
            target,
            columns,
            scales: Vec::new(),
            had_weights: false,
            pairs: Pairs::default(),
            sizes,
            columns_of_slots: fields.iter().filter(|field| !field.is_bag).map(|field| field.column).collect(),
            fields,
        })
    }

    /// Gives it a table of pairs with two to the power of so many `bits` rows, or none for zero.
    pub(crate) fn set_pairs(&mut self, bits: u32) {
        self.pairs = Pairs::new(&self.fields, bits);
        self.sizes.pair_bits = bits;
    }

    /// Whether the parts of one that was read from a file fit each other.
    pub(crate) fn is_sound(&self) -> bool {
        let bags_fit = self.fields.iter().all(|field| {
            let is_alone = self.columns.get(field.column).is_some_and(|format| format.fields.len() == 1);
            if field.is_bag { field.is_of_text() && is_alone } else { !self.is_sparse() }
        });
        let slots_fit = self.is_positional() || self.fields.iter().all(|field| field.slots == 1);
        let is_each_in_a_column = self.columns.iter().all(|format| !format.fields.is_empty())
            && self.columns.last().is_some_and(|last| last.fields.end == self.fields.len());
        let scales = if self.is_sparse() { self.sizes.table_rows } else { 0 };
        bags_fit
            && slots_fit
            && is_each_in_a_column
            && self.scales.len() == scales
            && self.schema.is_sound(self.columns.len())
    }

    /// Whether `options` say nothing of the columns and classes that is otherwise here.
    pub(crate) fn follows(&self, options: &Options) -> bool {
        let kind = |column| match &self.fields_of(column)[0] {
            field if field.is_bag => Forced::Bag,
            field if field.is_number() => Forced::Number,
            _ => Forced::Category,
        };
        let given = Conventions::given(options.decimal, options.dates);
        self.schema.follows((0..self.columns.len()).map(kind), options)
            && options.task.is_none_or(|task| task == self.target.task())
            && options.pairs.is_none_or(|has_pairs| has_pairs == (self.pairs.bits > 0))
            && options
                .positive
                .iter()
                .all(|word| self.target.classes().is_some_and(|own| own.of(word) == Ok(Some(true))))
            && !self.columns.iter().any(|format| format.conventions.contradict(given))
    }

    pub(crate) fn fields_of(&self, column: usize) -> &[Field] {
        &self.fields[self.columns[column].fields.clone()]
    }

    pub(crate) fn name_of(&self, column: usize) -> &str {
        &self.fields_of(column)[0].name
    }

    /// What a user is told a column is called.
    pub(crate) fn title_of(&self, column: usize) -> String {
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

    /// The reader of a column to score, at this `position` of an input, unless its cells are only ever text.
    pub(super) fn reader(
        &self,
        column: usize,
        layout: &Layout,
        position: usize,
        given: Conventions,
    ) -> Option<Box<ValueReader>> {
        if !self.has_values(column) {
            return None;
        }
        let mut format = self.columns[column].clone();
        // Version 1 took every mark that it could read for a decimal mark.
        if self.version == Version::One {
            format.conventions.marks[Mark::Point as usize] = Some(Meaning::Decimal);
            format.conventions.marks[Mark::Comma as usize] =
                Some(Meaning::Decimal).filter(|_| layout.has_decimal_commas);
        }
        let mut reader = Box::new(ValueReader::of_amounts().with_format(&format));
        reader.end_training();
        reader.begin_input(layout, position, given);
        Some(reader)
    }

    /// The keys of all known categories, in the order of their rows.
    pub(crate) fn hashes(&self) -> Result<Vec<u64>, MemoryError> {
        let mut hashes = Vec::new();
        room::reserve(&mut hashes, self.sizes.table_rows)?;
        self.fields.iter().for_each(|field| hashes.extend(field.keys()));
        Ok(hashes)
    }

    /// What a feature with this `value` multiplies its `row` of the table by.
    pub(super) fn scaled(&self, row: u32, value: f32) -> f32 {
        self.scales
            .get(row as usize)
            .map_or(value, |scale| (value / scale).clamp(-LARGEST_SCALED, LARGEST_SCALED))
    }

    /// Whether it reads libsvm or libffm.
    pub(crate) fn is_sparse(&self) -> bool {
        self.schema.syntax != Syntax::Delimited
    }

    /// Whether a feature's place in its line decides which weights it meets.
    pub(crate) fn depends_on_order(&self) -> bool {
        self.is_positional() && self.fields.iter().any(|field| field.slots > 1)
    }

    pub(crate) fn is_positional(&self) -> bool {
        self.sizes.is_positional
    }

    pub(crate) fn describe_columns(&self) -> Vec<Column> {
        let describe = |column: usize| {
            let fields = self.fields_of(column);
            let (kind, values, hashed) = match fields[0].kind {
                Kind::Number { ref edges } => ("number", edges.len() + 1, 0),
                Kind::Category { known, buckets, .. } => ("category", known as usize, buckets as usize),
            };
            let encodings = fields.iter().map(Field::encoding).collect();
            Column { name: self.title_of(column), kind, values, hashed, encodings, importance: None }
        };
        (0..self.columns.len()).map(describe).collect()
    }
}
