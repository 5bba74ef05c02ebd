//! Counts the cells of each row into the vocabularies, and spills the row as tokens.

use std::path::Path;

use halfstep_io::records::{Records, Rows, Syntax, room};
use halfstep_kernels::Team;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::columns::{MOST_SLOTS, Placement};
use super::features::{CELLS_OF_A_FEATURE, Start, feature_value, may_have_weights};
use super::hashing::hash;
use super::holdout::Holdout;
use super::inference::Use;
use super::labels::{Classes, Tally};
use super::spill::Spill;
use super::vocabulary::{Fault, Policy, Vocabulary};
use super::{CHUNK, Part};
use crate::overlap::{Emit, feed, has_room_for_threads};
use crate::{Error, Options};

const SHARDS: usize = 256;

pub(super) struct Scanner {
    pub(super) team: Team,
    syntax: Syntax,
    pub(super) policy: Policy,
    pub(super) vocabularies: Vec<Vocabulary>,
    /// For libsvm and libffm, each field's number by its name.
    by_name: FxHashMap<String, usize>,
    /// For each field, its most values in a row, and those in this row.
    pub(super) slots: Vec<[u16; 2]>,
    pub(super) tally: Tally,
    /// Whether a line has started with `label:weight`.
    pub(super) has_met_weight: bool,
    /// While the validation file is read, the classes and the number of the positive one.
    pub(super) settled: Option<(Classes, usize)>,
    holdout: Holdout,
    pub(super) parts: [Spill; 2],
    /// For each part, its rows of each class.
    pub(super) class_rows: [[u64; 2]; 2],
    /// The rows of the training file, those held out included.
    pub(super) rows_in_file: u64,
    /// Takes each row's class, part and features. The cells of columns go to the hashers of their vocabularies.
    pub(super) row_hasher: Xxh3Default,
    /// Takes the spilled rows.
    pub(super) token_hasher: Xxh3Default,
    /// The row that is being spilled.
    words: Vec<u32>,
}

impl Scanner {
    pub(super) fn new(
        syntax: Syntax,
        vocabularies: Vec<Vocabulary>,
        policy: Policy,
        options: &Options,
        team: Team,
    ) -> Self {
        let seed = options.seed.unwrap_or(0);
        Self {
            team: if has_room_for_threads(team.size()) { team } else { Team::SERIAL },
            syntax,
            policy,
            by_name: vocabularies.iter().map(|vocabulary| vocabulary.name.clone()).zip(0..).collect(),
            slots: vec![[1, 0]; vocabularies.len()],
            vocabularies,
            tally: Tally::default(),
            has_met_weight: false,
            settled: None,
            holdout: Holdout::new(options.held_out_share().unwrap_or(0.0), seed),
            parts: [Spill::new(SHARDS, seed), Spill::new(1, seed)],
            class_rows: [[0; 2]; 2],
            rows_in_file: 0,
            row_hasher: Xxh3Default::new(),
            token_hasher: Xxh3Default::new(),
            words: Vec::new(),
        }
    }

    /// Takes the `first` rows and all that follow. One thread cuts them into cells while the team counts and spills.
    pub(super) fn scan(
        &mut self,
        path: &Path,
        records: &mut Records<'_>,
        first: Rows,
        placement: &Placement,
    ) -> Result<(), Error> {
        let has_weights = self.syntax != Syntax::Delimited && may_have_weights(&first);
        let placement = &Placement { has_weights, ..placement.clone() };
        let produce = |emit: Emit<'_, Rows>| {
            let mut rows = first;
            while !rows.is_empty() {
                emit(rows)?;
                rows = records.read(CHUNK)?;
            }
            Ok(())
        };
        feed(self.team.size(), produce, |rows| self.spill(path, &rows, placement))
    }

    fn spill(&mut self, path: &Path, rows: &Rows, placement: &Placement) -> Result<(), Error> {
        let refuse = |fault: Fault| fault.in_file(path);
        let classes = (0..rows.len()).map(|row| {
            let label = match self.syntax {
                Syntax::Delimited => rows.cell(row, placement.label.unwrap_or_default()),
                _ => Start::of(rows, row, placement.has_weights).label,
            };
            self.classify(label).map_err(|reason| Fault::Cell(rows.line(row), reason))
        });
        let (classes, trained): (Vec<_>, Vec<_>) = classes.collect::<Result<_, _>>().map_err(refuse)?;
        let mut tokens = room::zeros(rows.len() * placement.columns.len())?;
        let columns = self.vocabularies.iter_mut().zip(&placement.columns).zip(tokens.chunks_mut(rows.len()));
        let results = self.team.map(columns, |((vocabulary, &position), tokens)| {
            vocabulary.tokens(rows, position, &trained, tokens)
        });
        if let Some(fault) = results.into_iter().filter_map(Result::err).min_by_key(Fault::line) {
            return Err(refuse(fault));
        }
        for row in 0..rows.len() {
            self.row_hasher.update(&[classes[row], trained[row].is_some().into()]);
            self.words.clear();
            self.words.push(classes[row].into());
            self.words.extend((0..placement.columns.len()).map(|column| tokens[column * rows.len() + row]));
            if self.syntax != Syntax::Delimited {
                let start = Start::of(rows, row, placement.has_weights);
                self.has_met_weight |= start.has_weight;
                self.encode_features(rows, row, start.first_feature, trained[row]).map_err(refuse)?;
            }
            self.token_hasher.update(bytemuck::cast_slice(&self.words));
            let part = if trained[row].is_some() { Part::Training } else { Part::Validation };
            self.parts[part as usize].push(&self.words)?;
        }
        Ok(())
    }

    /// The number of a label's class, and the same again if its row is to be trained on.
    fn classify(&mut self, label: &str) -> Result<(u8, Option<u8>), String> {
        let class = match &self.settled {
            Some((classes, positive)) => {
                positive ^ usize::from(!classes.of(label)?.ok_or("the label is missing")?)
            }
            None => self.tally.count(label)?,
        };
        let is_trained = self.settled.is_none() && !self.holdout.takes(class);
        let part = if is_trained { Part::Training } else { Part::Validation };
        self.class_rows[part as usize][class] += 1;
        self.rows_in_file += u64::from(self.settled.is_none());
        Ok((class as u8, is_trained.then_some(class as u8)))
    }

    fn encode_features(
        &mut self,
        rows: &Rows,
        row: usize,
        first_feature: usize,
        trained: Option<u8>,
    ) -> Result<(), Fault> {
        let refuse = |reason| Fault::Cell(rows.line(row), reason);
        self.slots.iter_mut().for_each(|slots| slots[1] = 0);
        for first in (first_feature..rows.row(row).len()).step_by(CELLS_OF_A_FEATURE) {
            let name = rows.cell(row, first);
            if self.syntax == Syntax::Libffm && name.is_empty() {
                return Err(refuse("the first word is neither a label nor field:feature:value".to_owned()));
            }
            let value = feature_value(rows.cell(row, first + 2)).map_err(refuse)?;
            if value == 0.0 {
                continue;
            }
            if !self.by_name.contains_key(name) {
                self.by_name.insert(name.to_owned(), self.vocabularies.len());
                self.vocabularies.push(Vocabulary::new(
                    name.to_owned(),
                    Some(Use::Category),
                    self.policy,
                    None,
                ));
                self.slots.push([0, 0]);
            }
            if self.slots.len() > MOST_SLOTS || self.words.len() > CELLS_OF_A_FEATURE * MOST_SLOTS {
                return Err(refuse(format!("a row can have up to {MOST_SLOTS} features, in as many fields")));
            }
            let field = self.by_name[name];
            let cell = rows.at(row, first + 1);
            let token = self.vocabularies[field].token(cell, trained)?;
            let feature = hash(cell.text());
            let field_and_value = (field as u64) << 32 | u64::from(value.to_bits());
            self.row_hasher.update(bytemuck::cast_slice(&[feature, field_and_value]));
            // An infinite value is cut down to size later, and must not shrink the others.
            if trained.is_some()
                && value.is_finite()
                && let Some(entry) = self.vocabularies[field].entries.get(feature)
            {
                entry.number = entry.number.max(value.abs());
            }
            let [most, own] = self.slots[field];
            self.slots[field] = [most.max(own + 1), own + 1];
            self.words.extend([field as u32, token, value.to_bits()]);
        }
        Ok(())
    }
}
