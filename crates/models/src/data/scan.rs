//! Counts the cells of each row into the vocabularies, and spills the row as tokens.

use halfstep_io::records::{Rows, Syntax, room};
use halfstep_kernels::Team;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::columns::{MOST_SLOTS, Placement, Schema};
use super::features::{CELLS_OF_A_FEATURE, Start, feature_value, may_have_weights, values_in};
use super::hashing::hash;
use super::holdout::Holdout;
use super::latest::Order;
use super::spill::Spill;
use super::table::Table;
use super::target::{Outcome, Outcomes, Totals, label_and_weight};
use super::values::Conventions;
use super::vocabulary::{Fault, Policy, Vocabulary};
use super::words::RowFormat;
use super::{Part, Version};
use crate::overlap::{Emit, feed, has_room_for_threads};
use crate::{Error, Options, Task};

const SHARDS: usize = 256;

/// Which rows are for validation.
pub(super) enum Validation {
    /// Some of each class, at random.
    Random(Holdout),
    /// Those whose place in some order is at least this.
    Latest(Box<Order>, f64),
    /// All. Of every `step` of them this process keeps the one at `own`.
    All { step: u64, own: u64 },
}

pub(super) struct Scanner {
    pub(super) team: Team,
    syntax: Syntax,
    pub(super) policy: Policy,
    pub(super) format: RowFormat,
    pub(super) vocabularies: Vec<Vocabulary>,
    /// For libsvm and libffm, each field's number by its name.
    by_name: FxHashMap<String, usize>,
    /// For each column, its most features in a row, and those in this row.
    pub(super) slots: Vec<[u16; 2]>,
    /// The most features in a row.
    pub(super) most_entries: usize,
    pub(super) outcomes: Outcomes,
    /// Whether a line has started with `label:weight`.
    pub(super) has_met_weight: bool,
    pub(super) validation: Validation,
    pub(super) parts: [Spill; 2],
    pub(super) totals: [Totals; 2],
    /// The rows of the training file, those held out included.
    pub(super) rows_in_file: u64,
    rows_of_validation_file: u64,
    /// Takes each row's label, part and features. The cells of columns go to the hashers of their vocabularies.
    row_hasher: Xxh3Default,
    /// Takes the spilled rows.
    pub(super) token_hasher: Xxh3Default,
    /// The row that is being spilled.
    words: Vec<u32>,
}

impl Scanner {
    pub(super) fn new(
        schema: &Schema,
        vocabularies: Vec<Vocabulary>,
        policy: Policy,
        task: Task,
        options: &Options,
        team: Team,
    ) -> Self {
        let seed = options.seed.unwrap_or(0);
        let syntax = schema.syntax;
        let is_delimited = syntax == Syntax::Delimited;
        Self {
            team: if has_room_for_threads(team.size()) { team } else { Team::SERIAL },
            syntax,
            policy,
            format: RowFormat {
                has_value: task == Task::Regression,
                has_weight: schema.own.weight.is_some() || !is_delimited && policy.version != Version::One,
                columns: if is_delimited { vocabularies.len() } else { 0 },
            },
            by_name: vocabularies.iter().map(|vocabulary| vocabulary.name.clone()).zip(0..).collect(),
            slots: vec![[1, 0]; vocabularies.len()],
            most_entries: 0,
            vocabularies,
            outcomes: Outcomes::new(task),
            has_met_weight: false,
            validation: Validation::Random(Holdout::new(0.0, seed)),
            parts: [Spill::new(SHARDS, seed), Spill::new(1, seed)],
            totals: [Totals::default(); 2],
            rows_in_file: 0,
            rows_of_validation_file: 0,
            row_hasher: Xxh3Default::new(),
            token_hasher: Xxh3Default::new(),
            words: Vec::new(),
        }
    }

    /// Readies the readers for an input. `given` has the conventions that hold for each column.
    pub(super) fn begin_input(
        &mut self,
        table: &Table<'_>,
        placement: &Placement,
        given: &dyn Fn(Option<usize>) -> Conventions,
    ) {
        for (column, (vocabulary, &position)) in
            self.vocabularies.iter_mut().zip(&placement.columns).enumerate()
        {
            if let Some(reader) = &mut vocabulary.reader {
                reader.begin_input(&table.layout, position, given(Some(column)));
            }
        }
        self.outcomes.begin_input(&table.layout, placement, given(None));
        if let (Validation::Latest(order, _), Some(position)) = (&mut self.validation, placement.order) {
            order.reader.begin_input(&table.layout, position, order.reader.conventions());
        }
    }

    /// Takes the decisions that the first `rows` of all data settle, so that ranks with other rows take the same.
    pub(super) fn look_ahead(&mut self, rows: &Rows, placement: &Placement) -> Result<(), Fault> {
        let placement = &self.with_weights(placement, rows);
        self.outcomes.look_ahead(rows, self.syntax, placement);
        for (vocabulary, &position) in self.vocabularies.iter_mut().zip(&placement.columns) {
            if let Some(reader) = vocabulary.reader.as_mut().filter(|_| !rows.is_empty()) {
                reader.look_ahead(rows.at(0, position));
            }
        }
        if self.syntax == Syntax::Delimited {
            return Ok(());
        }
        for row in 0..rows.len() {
            let first_feature = Start::of(rows, row, placement.has_weights).first_feature;
            for first in (first_feature..rows.row(row).len()).step_by(CELLS_OF_A_FEATURE) {
                self.column_named(rows.cell(row, first), rows.line(row))?;
            }
        }
        Ok(())
    }

    /// Takes the `first` rows and all that follow. One thread reads them while the team cuts, counts and spills.
    pub(super) fn scan(
        &mut self,
        table: &mut Table<'_>,
        first: Rows,
        placement: &Placement,
    ) -> Result<(), Error> {
        let placement = &self.with_weights(placement, &first);
        self.outcomes.look_ahead(&first, self.syntax, placement);
        let team = self.team.clone();
        let origin = table.origin.clone();
        let produce = |emit: Emit<'_, Rows>| {
            let mut rows = first;
            while !rows.is_empty() {
                emit(rows)?;
                rows = table.read(&team)?;
            }
            Ok(())
        };
        feed(team.size(), produce, |rows| self.spill(&rows, placement).map_err(|fault| fault.at(&origin)))
    }

    /// A hash of all that was scanned since the last call.
    pub(super) fn take_digest(&mut self, positive: usize) -> u64 {
        let mut hasher = std::mem::take(&mut self.row_hasher);
        for vocabulary in &mut self.vocabularies {
            let own = std::mem::take(&mut vocabulary.hasher);
            if self.policy.version == Version::One || self.syntax == Syntax::Delimited {
                hasher.update(&own.digest().to_le_bytes());
            }
        }
        if self.policy.version == Version::One {
            hasher.update(&[positive as u8]);
        }
        hasher.digest()
    }

    fn with_weights(&self, placement: &Placement, first: &Rows) -> Placement {
        // The labels of a regression are so many that only their want tells features from them.
        let has_weights =
            self.syntax != Syntax::Delimited && (self.format.has_value || may_have_weights(first));
        Placement { has_weights, ..placement.clone() }
    }

    fn spill(&mut self, rows: &Rows, placement: &Placement) -> Result<(), Fault> {
        let mut outcomes = Vec::new();
        let mut trained = Vec::new();
        for row in 0..rows.len() {
            let (label, weight) = label_and_weight(rows, row, self.syntax, placement);
            let outcome = self.outcomes.read(label, weight)?;
            let is_held_out = self.is_held_out(outcome, rows, row, placement)?;
            self.has_met_weight |= weight.is_some() && self.syntax != Syntax::Delimited;
            outcomes.push((outcome, hash(label.text())));
            trained.push(if is_held_out { None } else { Some(outcome.class) });
        }
        let tokens = self.tokens_of_columns(rows, placement, &trained)?;
        for (row, &(outcome, label)) in outcomes.iter().enumerate() {
            self.hash_outcome(outcome, label, trained[row].is_some());
            self.format.write(outcome, &mut self.words);
            self.words.extend((0..placement.columns.len()).map(|column| tokens[column * rows.len() + row]));
            if self.syntax == Syntax::Delimited {
                self.encode_bags(rows, row, placement, trained[row])?;
            } else {
                self.encode_features(rows, row, placement, trained[row])?;
            }
            self.keep_row(outcome, if trained[row].is_some() { Part::Training } else { Part::Validation })?;
        }
        Ok(())
    }

    fn is_held_out(
        &mut self,
        outcome: Outcome,
        rows: &Rows,
        row: usize,
        placement: &Placement,
    ) -> Result<bool, Fault> {
        Ok(match &mut self.validation {
            Validation::Random(holdout) => holdout.takes(outcome.class.into()),
            Validation::Latest(order, threshold) => {
                order.read(rows.at(row, placement.order.unwrap_or_default()))? >= Some(*threshold)
            }
            Validation::All { .. } => true,
        })
    }

    /// The tokens of all rows, column by column.
    fn tokens_of_columns(
        &mut self,
        rows: &Rows,
        placement: &Placement,
        trained: &[Option<u8>],
    ) -> Result<Vec<u32>, Fault> {
        let mut tokens = room::zeros(rows.len() * placement.columns.len())?;
        let columns = self.vocabularies.iter_mut().zip(&placement.columns).zip(tokens.chunks_mut(rows.len()));
        let results = self.team.map(columns, |((vocabulary, &position), tokens)| {
            if vocabulary.is_bag { Ok(()) } else { vocabulary.tokens(rows, position, trained, tokens) }
        });
        match results.into_iter().filter_map(Result::err).min_by_key(Fault::line) {
            Some(fault) => Err(fault),
            None => Ok(tokens),
        }
    }

    /// Ranks may number the classes differently, so later versions hash the `label` itself.
    fn hash_outcome(&mut self, outcome: Outcome, label: u64, is_trained: bool) {
        if self.policy.version == Version::One {
            self.row_hasher.update(&[outcome.class, is_trained.into()]);
        } else {
            let weight_and_part = u64::from(outcome.weight.to_bits()) << 1 | u64::from(is_trained);
            self.row_hasher.update(bytemuck::cast_slice(&[label, weight_and_part]));
        }
    }

    fn keep_row(&mut self, outcome: Outcome, part: Part) -> Result<(), Fault> {
        let entries = self.format.features(&self.words).len();
        self.most_entries = self.most_entries.max(entries);
        self.token_hasher.update(bytemuck::cast_slice(&self.words));
        if let Validation::All { step, own } = self.validation {
            self.rows_of_validation_file += 1;
            if self.rows_of_validation_file % step != own {
                return Ok(());
            }
        } else {
            self.rows_in_file += 1;
        }
        self.totals[part as usize].add(outcome, self.outcomes.median.unwrap_or_default(), entries);
        self.parts[part as usize].push(&self.words).map_err(Fault::Other)
    }

    /// The values in a row's columns of several.
    fn encode_bags(
        &mut self,
        rows: &Rows,
        row: usize,
        placement: &Placement,
        trained: Option<u8>,
    ) -> Result<(), Fault> {
        for &column in &placement.bags {
            for value in values_in(rows.cell(row, placement.columns[column])) {
                self.encode_feature(column, value, 1.0, rows.line(row), trained)?;
            }
        }
        Ok(())
    }

    /// The features in a row of libsvm or libffm.
    fn encode_features(
        &mut self,
        rows: &Rows,
        row: usize,
        placement: &Placement,
        trained: Option<u8>,
    ) -> Result<(), Fault> {
        let line = rows.line(row);
        self.slots.iter_mut().for_each(|slots| slots[1] = 0);
        let first_feature = Start::of(rows, row, placement.has_weights).first_feature;
        for first in (first_feature..rows.row(row).len()).step_by(CELLS_OF_A_FEATURE) {
            let value =
                feature_value(rows.cell(row, first + 2)).map_err(|reason| Fault::Cell(line, reason))?;
            if value == 0.0 {
                continue;
            }
            let column = self.column_named(rows.cell(row, first), line)?;
            self.encode_feature(column, rows.cell(row, first + 1), value, line, trained)?;
            let [most, own] = self.slots[column];
            self.slots[column] = [most.max(own + 1), own + 1];
        }
        Ok(())
    }

    fn encode_feature(
        &mut self,
        column: usize,
        name: &str,
        value: f32,
        line: u64,
        trained: Option<u8>,
    ) -> Result<(), Fault> {
        if self.format.features(&self.words).len() >= MOST_SLOTS {
            return Err(Fault::Cell(line, format!("a row can have up to {MOST_SLOTS} features")));
        }
        let feature = hash(name);
        let vocabulary = &mut self.vocabularies[column];
        let token = vocabulary.token_of_text(feature, name, trained)?;
        // An infinite value is cut down to size later, and must not shrink the others.
        if trained.is_some()
            && value.is_finite()
            && let Some(entry) = vocabulary.entries.get(feature)
        {
            entry.number = entry.number.max(value.abs());
        }
        let column_and_value = (column as u64) << 32 | u64::from(value.to_bits());
        self.row_hasher.update(bytemuck::cast_slice(&[feature, column_and_value]));
        self.words.extend([column as u32, token, value.to_bits()]);
        Ok(())
    }

    /// The number of a field of libffm, which is added if it is new. That of libsvm has no name.
    fn column_named(&mut self, name: &str, line: u64) -> Result<usize, Fault> {
        if let Some(&known) = self.by_name.get(name) {
            return Ok(known);
        }
        if self.syntax == Syntax::Libffm && name.is_empty() {
            return Err(Fault::Cell(
                line,
                "the first word is neither a label nor field:feature:value".to_owned(),
            ));
        }
        if self.slots.len() >= MOST_SLOTS {
            return Err(Fault::Cell(line, format!("a file can have up to {MOST_SLOTS} fields")));
        }
        self.by_name.insert(name.to_owned(), self.vocabularies.len());
        self.vocabularies.push(Vocabulary::of_bag(name.to_owned(), self.policy));
        self.slots.push([0, 0]);
        Ok(self.slots.len() - 1)
    }
}
