//! The first pass over the training file.

use std::path::Path;

use halfstep_io::records::{Records, Rows, Syntax, room};
use halfstep_kernels::Team;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::columns::{Forced, MOST_SLOTS, Placement, Schema};
use super::encoder::{feature_value, hash};
use super::holdout::Holdout;
use super::labels::{Classes, Tally};
use super::spill::Spill;
use super::vocabulary::{Cell, Fault, Vocabulary};
use super::{CHUNK, DataSet, Encoding, Part, watch};
use crate::overlap::{Emit, feed, has_room_for_threads};
use crate::{Error, Options, Watcher};

const SHARDS: usize = 256;

impl DataSet {
    /// Reads the rows, and decides from them and from `options` how they are encoded.
    pub(crate) fn read(
        path: &Path,
        options: &Options,
        team: Team,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let _span = tracing::info_span!("first pass").entered();
        let refuse = |reason: String| Error::data(path, None, reason);
        let mut progress = watch(watcher);
        let mut records = Records::open(path, &mut progress, &|_| options.header)?;
        let first = first_rows(path, &mut records)?;
        let (schema, kinds) = Schema::choose(&records, &first, options).map_err(refuse)?;
        let mut vocabularies = Vec::new();
        for (&position, kind) in schema.own.fields.iter().zip(kinds) {
            vocabularies.push(Vocabulary::new(schema.names[position].clone(), kind, options.category_cap()));
        }

        let mut scanner = Scanner::new(schema.syntax, vocabularies, options, team);
        scanner.scan(path, &mut records, first, &schema.own, watcher)?;
        let (classes, positive) = scanner.tally.conclude().map_err(refuse)?;
        for vocabulary in &mut scanner.vocabularies {
            vocabulary.settle().map_err(|fault| fault.in_file(path))?;
        }
        scanner.scan_validation_file(&schema, &classes, positive, options, watcher)?;
        scanner.conclude(path, schema, classes, positive)
    }

    /// Reads the rows with an `encoding` that an earlier run decided. There is no data set if their columns or
    /// classes are not those of the encoding.
    pub(crate) fn read_again(
        path: &Path,
        encoding: Encoding,
        options: &Options,
        team: Team,
        watcher: &dyn Watcher,
    ) -> Result<Option<Self>, Error> {
        let _span = tracing::info_span!("first pass").entered();
        let encoder = &encoding.encoder;
        let schema = &encoder.schema;
        let mut progress = watch(watcher);
        let mut records = Records::open(path, &mut progress, &|cells| Some(schema.is_own_header(cells)))?;
        if !schema.describes(&records) {
            return Ok(None);
        }
        let first = first_rows(path, &mut records)?;
        let vocabularies = encoder.fields.iter().map(Vocabulary::of_field).collect::<Result<_, _>>()?;

        let mut scanner = Scanner::new(schema.syntax, vocabularies, options, team);
        scanner.scan(path, &mut records, first, &schema.own, watcher)?;
        let Some(positive) = scanner.tally.positive_of(&encoder.classes) else { return Ok(None) };
        scanner.scan_validation_file(schema, &encoder.classes, positive, options, watcher)?;
        if scanner.vocabularies.len() != encoder.fields.len() {
            return Ok(None);
        }
        let entries = scanner.take_entries()?;
        Ok(Some(scanner.into_data_set(encoding, entries, positive)?))
    }
}

fn first_rows(path: &Path, records: &mut Records<'_>) -> Result<Rows, Error> {
    let first = records.read(CHUNK)?;
    if first.is_empty() { Err(Error::data(path, None, "it has no rows")) } else { Ok(first) }
}

pub(super) struct Scanner {
    pub(super) team: Team,
    syntax: Syntax,
    cap: usize,
    pub(super) vocabularies: Vec<Vocabulary>,
    /// For libsvm and libffm, each field's number by its name.
    by_name: FxHashMap<String, usize>,
    /// For each field, its most values in a row, and those in this row.
    pub(super) slots: Vec<[u16; 2]>,
    tally: Tally,
    /// While the validation file is read, the classes and the number of the positive one.
    settled: Option<(Classes, usize)>,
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
    fn new(syntax: Syntax, vocabularies: Vec<Vocabulary>, options: &Options, team: Team) -> Self {
        let seed = options.seed.unwrap_or(0);
        Self {
            team: if has_room_for_threads(team.size()) { team } else { Team::SERIAL },
            syntax,
            cap: options.category_cap(),
            by_name: vocabularies.iter().map(|vocabulary| vocabulary.name.clone()).zip(0..).collect(),
            slots: vec![[1, 0]; vocabularies.len()],
            vocabularies,
            tally: Tally::default(),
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

    /// Scans the file of `--valid`, if one was given. `positive` is the number of the positive class.
    fn scan_validation_file(
        &mut self,
        schema: &Schema,
        classes: &Classes,
        positive: usize,
        options: &Options,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let Some(path) = &options.valid else { return Ok(()) };
        let mut progress = watch(watcher);
        let mut records =
            Records::open(path, &mut progress, &|cells| schema.is_header(cells).or(options.header))?;
        let placement = schema.locate(&records).map_err(|reason| Error::data(path, None, reason))?;
        let first = records.read(CHUNK)?;
        if placement.label.is_none() || first.is_empty() {
            return Err(Error::data(path, None, "validation needs rows with labels"));
        }
        self.settled = Some((classes.clone(), positive));
        self.scan(path, &mut records, first, &placement, watcher)
    }

    /// One thread cuts the rows into cells while the team counts and spills them.
    fn scan(
        &mut self,
        path: &Path,
        records: &mut Records<'_>,
        first: Rows,
        placement: &Placement,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let has_decimal_commas = records.has_decimal_commas();
        let produce = |emit: Emit<'_, Rows>| {
            let mut rows = first;
            while !rows.is_empty() {
                emit(rows)?;
                rows = records.read(CHUNK)?;
            }
            Ok(())
        };
        feed(self.team.size(), produce, |rows| {
            self.spill(path, Cell { rows: &rows, row: 0, position: 0, has_decimal_commas }, placement)
        })?;
        records.notes().iter().for_each(|note| watcher.note(note));
        Ok(())
    }

    /// Takes all the rows of the cell `first`.
    fn spill(&mut self, path: &Path, first: Cell<'_>, placement: &Placement) -> Result<(), Error> {
        let rows = first.rows;
        let refuse = |fault: Fault| fault.in_file(path);
        let classes = (0..rows.len()).map(|row| {
            self.classify(rows.cell(row, placement.label.unwrap_or_default()))
                .map_err(|reason| Fault::Cell(rows.line(row), reason))
        });
        let (classes, trained): (Vec<_>, Vec<_>) = classes.collect::<Result<_, _>>().map_err(refuse)?;
        let mut tokens = room::zeros(rows.len() * placement.fields.len())?;
        let columns = self.vocabularies.iter_mut().zip(&placement.fields).zip(tokens.chunks_mut(rows.len()));
        let results = self.team.map(columns, |((vocabulary, &position), tokens)| {
            vocabulary.tokens(Cell { position, ..first }, &trained, tokens)
        });
        if let Some(fault) = results.into_iter().filter_map(Result::err).min_by_key(Fault::line) {
            return Err(refuse(fault));
        }
        for row in 0..rows.len() {
            self.row_hasher.update(&[classes[row], trained[row].is_some().into()]);
            self.words.clear();
            self.words.push(classes[row].into());
            self.words.extend((0..placement.fields.len()).map(|field| tokens[field * rows.len() + row]));
            if self.syntax != Syntax::Delimited {
                self.encode_features(rows, row, trained[row]).map_err(refuse)?;
            }
            self.token_hasher.update(bytemuck::cast_slice(&self.words));
            self.parts[if trained[row].is_some() { Part::Training } else { Part::Validation } as usize]
                .push(&self.words)?;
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

    fn encode_features(&mut self, rows: &Rows, row: usize, trained: Option<u8>) -> Result<(), Fault> {
        let too_many = || {
            Fault::Cell(
                rows.line(row),
                format!("a row can have up to {MOST_SLOTS} features, in as many fields"),
            )
        };
        self.slots.iter_mut().for_each(|slots| slots[1] = 0);
        for first in (1..rows.row(row).len()).step_by(3) {
            let (name, value) = (
                rows.cell(row, first),
                feature_value(rows.cell(row, first + 2))
                    .map_err(|reason| Fault::Cell(rows.line(row), reason))?,
            );
            if value == 0.0 {
                continue;
            }
            if !self.by_name.contains_key(name) {
                self.by_name.insert(name.to_owned(), self.vocabularies.len());
                self.vocabularies.push(Vocabulary::new(name.to_owned(), Some(Forced::Category), self.cap));
                self.slots.push([0, 0]);
            }
            if self.slots.len() > MOST_SLOTS || self.words.len() > 3 * MOST_SLOTS {
                return Err(too_many());
            }
            let (field, cell) =
                (self.by_name[name], Cell { rows, row, position: first + 1, has_decimal_commas: false });
            let token = self.vocabularies[field].token(cell, trained)?;
            let feature = hash(cell.text());
            let field_and_value = (field as u64) << 32 | u64::from(value.to_bits());
            self.row_hasher.update(bytemuck::cast_slice(&[feature, field_and_value]));
            if trained.is_some()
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
