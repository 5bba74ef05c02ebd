//! The first pass over the training file.

use std::path::Path;

use halfstep_io::records::{Records, Rows, Syntax};
use halfstep_kernels::Team;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::columns::{Forced, MOST_SLOTS, Placement, Schema};
use super::encoder::{Encoder, Field, feature_value, hash};
use super::labels::{Classes, Tally};
use super::spill::Spill;
use super::vocabulary::{Cell, Fault, Vocabulary};
use super::{CHUNK, DataSet, Part, watch};
use crate::overlap::{Emit, feed};
use crate::{Error, Options, Watcher};

const SHARDS: usize = 256;

impl DataSet {
    pub(crate) fn read(
        path: &Path,
        options: &Options,
        team: Team,
        watcher: &dyn Watcher,
    ) -> Result<Self, Error> {
        let (_span, mut progress) = (tracing::info_span!("first pass").entered(), watch(watcher));
        let mut records = Records::open(path, &mut progress, &|_| options.header)?;
        let first = records.read(CHUNK)?;
        if first.is_empty() {
            return Err(Error::data(path, None, "it has no rows"));
        }
        let (schema, kinds) =
            Schema::choose(&records, &first, options).map_err(|reason| Error::data(path, None, reason))?;
        let mut scanner = Scanner::new(&schema, kinds, options, team);
        scanner.scan(path, &mut records, first, &schema.own, watcher)?;
        let (classes, positive) =
            scanner.tally.conclude().map_err(|reason| Error::data(path, None, reason))?;
        scanner
            .vocabularies
            .iter_mut()
            .try_for_each(Vocabulary::settle)
            .map_err(|(line, reason)| Error::data(path, line, reason))?;
        let rows_in_file = scanner.parts[0].rows + scanner.parts[1].rows;

        if let Some(path) = &options.valid {
            let mut progress = watch(watcher);
            let mut records =
                Records::open(path, &mut progress, &|cells| schema.is_header(cells).or(options.header))?;
            let (placement, first) = (
                schema.locate(&records).map_err(|reason| Error::data(path, None, reason))?,
                records.read(CHUNK)?,
            );
            if placement.label.is_none() || first.is_empty() {
                return Err(Error::data(path, None, "validation needs rows with labels"));
            }
            scanner.settled = Some((classes.clone(), positive));
            scanner.scan(path, &mut records, first, &placement, watcher)?;
        }
        scanner
            .conclude(schema, (classes, positive), rows_in_file)
            .map_err(|reason| Error::data(path, None, reason))
    }
}

struct Scanner {
    team: Team,
    syntax: Syntax,
    cap: usize,
    vocabularies: Vec<Vocabulary>,
    /// For libsvm and libffm: each field's number by its name, its most features in a row, and those in this row.
    by_name: FxHashMap<String, usize>,
    slots: Vec<[u16; 2]>,
    tally: Tally,
    /// While the validation file is read, the classes and the number of the positive one.
    settled: Option<(Classes, usize)>,
    holdout: Holdout,
    parts: [Spill; 2],
    training_rows: [u64; 2],
    hasher: Xxh3Default,
    words: Vec<u32>,
}

impl Scanner {
    fn new(schema: &Schema, kinds: Vec<Option<Forced>>, options: &Options, team: Team) -> Self {
        let (cap, seed) = (options.max_categories.unwrap_or(250_000), options.seed.unwrap_or(0));
        let vocabularies: Vec<_> = schema
            .own
            .fields
            .iter()
            .zip(kinds)
            .map(|(&position, kind)| Vocabulary::new(schema.names[position].clone(), kind, cap))
            .collect();
        let (slots, parts) =
            (vec![[1, 0]; vocabularies.len()], [Spill::new(SHARDS, seed), Spill::new(1, seed)]);
        let share = options.holdout.unwrap_or(if options.valid.is_some() { 0.0 } else { 0.1 });
        let holdout = Holdout { share, random: Pcg64Mcg::seed_from_u64(!seed), classes: [(0.0, 0.0); 2] };
        let (by_name, tally, settled, training_rows, hasher, words) = Default::default();
        Self {
            team,
            syntax: schema.syntax,
            cap,
            vocabularies,
            by_name,
            slots,
            tally,
            settled,
            holdout,
            parts,
            training_rows,
            hasher,
            words,
        }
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
        let (rows, refuse) = (first.rows, |(line, reason): Fault| Error::data(path, line, reason));
        let classes = (0..rows.len()).map(|row| {
            self.classify(rows.cell(row, placement.label.unwrap_or_default()))
                .map_err(|reason| (rows.line(row), reason))
        });
        let (classes, trained): (Vec<_>, Vec<_>) = classes.collect::<Result<_, _>>().map_err(refuse)?;
        let mut tokens = vec![0; rows.len() * placement.fields.len()];
        let columns = self.vocabularies.iter_mut().zip(&placement.fields).zip(tokens.chunks_mut(rows.len()));
        let results = self.team.map(columns, |((vocabulary, &position), tokens)| {
            vocabulary.tokens(Cell { position, ..first }, &trained, tokens)
        });
        results.into_iter().filter_map(Result::err).min().map_or(Ok(()), |fault| Err(refuse(fault)))?;
        for row in 0..rows.len() {
            self.words.clear();
            self.words.push(classes[row].into());
            self.words.extend((0..placement.fields.len()).map(|field| tokens[field * rows.len() + row]));
            if self.syntax != Syntax::Delimited {
                self.encode_features(rows, row, trained[row]).map_err(refuse)?;
            }
            self.hasher.update(bytemuck::cast_slice(&self.words));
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
        self.training_rows[class] += u64::from(is_trained);
        Ok((class as u8, is_trained.then_some(class as u8)))
    }

    fn encode_features(&mut self, rows: &Rows, row: usize, trained: Option<u8>) -> Result<(), Fault> {
        let too_many =
            || (rows.line(row), format!("a row can have up to {MOST_SLOTS} features, in as many fields"));
        self.slots.iter_mut().for_each(|slots| slots[1] = 0);
        for first in (1..rows.row(row).len()).step_by(3) {
            let (name, value) = (
                rows.cell(row, first),
                feature_value(rows.cell(row, first + 2)).map_err(|reason| (rows.line(row), reason))?,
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
            if let Some(entry) =
                self.vocabularies[field].entries.get(hash(cell.text())).filter(|_| trained.is_some())
            {
                entry.number = entry.number.max(value.abs());
            }
            let [most, own] = self.slots[field];
            self.slots[field] = [most.max(own + 1), own + 1];
            self.words.extend([field as u32, token, value.to_bits()]);
        }
        Ok(())
    }

    fn conclude(
        mut self,
        schema: Schema,
        (classes, positive): (Classes, usize),
        rows_in_file: u64,
    ) -> Result<DataSet, String> {
        let entries =
            self.team.map(&mut self.vocabularies, |own| std::mem::take(&mut own.entries).in_order());
        let field = |((own, entries), slots): ((&Vocabulary, &Vec<_>), &[u16; 2])| Field {
            name: own.name.clone(),
            kind: own.conclude(entries),
            slots: slots[0],
            first_row: 0,
            first_slot: 0,
        };
        let mut encoder = Encoder {
            schema,
            classes,
            fields: self.team.map(self.vocabularies.iter().zip(&entries).zip(&self.slots), field),
            scales: Vec::new(),
        };
        encoder.lay_out()?;
        let (mut uses, mut scales) = (
            vec![0f32; encoder.sizes().table_rows],
            vec![0f32; if encoder.is_sparse() { encoder.sizes().table_rows } else { 0 }],
        );
        let mut rows_of_tokens = Vec::new();
        for ((vocabulary, entries), field) in self.vocabularies.iter().zip(entries).zip(&encoder.fields) {
            let rows: Vec<_> = entries.iter().map(|entry| field.row(entry.hash, entry.number).0).collect();
            for (entry, &row) in entries.iter().zip(&rows) {
                uses[row as usize] += entry.count() as f32;
                scales.get_mut(row as usize).into_iter().for_each(|scale| *scale = scale.max(entry.number));
            }
            // What overflowed is spread about evenly over the rows that it can reach.
            let reached = field.overflow_rows();
            let each = vocabulary.overflowed as f32 / reached.len() as f32;
            uses[reached].iter_mut().for_each(|uses| *uses += each);
            rows_of_tokens
                .push(rows.into_iter().map(|row| (row, 1.0 / uses[row as usize].max(1.0))).collect());
        }
        encoder.scales = scales.into_iter().map(|scale| if scale > 0.0 { scale } else { 1.0 }).collect();
        Ok(DataSet {
            encoder,
            rows_of_tokens,
            shares: uses.into_iter().map(|uses| 1.0 / uses.max(1.0)).collect(),
            positive: positive as u32,
            rows_in_file,
            positive_share: self.training_rows[positive] as f64 / self.parts[0].rows as f64,
            parts: self.parts,
            fingerprint: self.hasher.digest(),
        })
    }
}

/// Holds out one random row from each run of a class's rows, so that both parts have the classes' proportions.
struct Holdout {
    share: f64,
    random: Pcg64Mcg,
    /// For each class, the share times its rows so far, and the value of that at which the next is taken.
    classes: [(f64, f64); 2],
}

impl Holdout {
    /// The first row of a class is always trained on.
    fn takes(&mut self, class: usize) -> bool {
        let (done, next) = &mut self.classes[class];
        let (is_first, is_due) = (*done == 0.0, *done > *next);
        if is_first || is_due {
            *next = if is_first { 0.0 } else { next.floor() + 1.0 } + self.random.random::<f64>();
        }
        *done += self.share;
        is_due
    }
}
