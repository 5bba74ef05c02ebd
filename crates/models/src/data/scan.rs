//! The first pass over the training file, and the data set that it leaves.

use std::path::Path;

use halfstep_io::records::{Records, Rows, Syntax};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::columns::{Forced, MOST_SLOTS, Placement, Schema};
use super::encoder::{Encoder, Field, feature_value, hash};
use super::labels::{Classes, Tally};
use super::spill::Spill;
use super::vocabulary::{Cell, Vocabulary};
use super::{Batch, Batcher, CHUNK, watch};
use crate::overlap::{Emit, feed};
use crate::{Error, Options, Watcher};

const SHARDS: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Training,
    Validation,
}

/// A spilled row is its class's number, and then a token for each column, or a field, a token and a value for each
/// feature.
pub(crate) struct DataSet {
    pub(crate) encoder: Encoder,
    parts: [Spill; 2],
    /// For each field and token, its row and one over that row's uses.
    rows_of_tokens: Vec<Vec<(u32, f32)>>,
    /// The same share for the rows that overflowing tokens get.
    shares: Vec<f32>,
    positive: u32,
    pub(crate) rows_in_file: u64,
    pub(crate) positive_share: f64,
    /// A hash of all spilled rows.
    pub(crate) fingerprint: u64,
}

impl DataSet {
    pub(crate) fn read(
        path: &Path,
        options: &Options,
        threads: usize,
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
        let mut scanner = Scanner::new(&schema, kinds, options);
        scanner.scan(path, &mut records, first, &schema.own, threads, watcher)?;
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
            scanner.scan(path, &mut records, first, &placement, threads, watcher)?;
        }
        scanner
            .conclude(schema, (classes, positive), rows_in_file)
            .map_err(|reason| Error::data(path, None, reason))
    }

    pub(crate) fn rows(&self, part: Part) -> u64 {
        self.parts[part as usize].rows
    }

    /// Emits batches of `size` rows in an order that `seed` fixes, leaving out the first `skipped` rows.
    pub(crate) fn batches(
        &self,
        part: Part,
        (size, seed): (usize, u64),
        mut skipped: u64,
        emit: Emit<'_, Batch>,
    ) -> Result<(), Error> {
        let (mut batcher, fields) = (Batcher::new(&self.encoder, size), &self.encoder.fields);
        let row_of = |field: usize, token: u32| {
            let overflowing =
                || Some(fields[field].row_of_overflow(token)).map(|row| (row, self.shares[row as usize]));
            self.rows_of_tokens[field].get(token as usize).copied().or_else(overflowing).unwrap_or_default()
        };
        self.parts[part as usize].visit(seed, |words| {
            if let Some(left) = skipped.checked_sub(1) {
                skipped = left;
                return Ok(());
            }
            if self.encoder.is_sparse() {
                for &[field, token, value] in words[1..].as_chunks().0 {
                    let (row, share) = row_of(field as usize, token);
                    batcher.put_feature(field as usize, row, share, f32::from_bits(value));
                }
            } else {
                for (field, &token) in words[1..].iter().enumerate() {
                    let (row, share) = row_of(field, token);
                    batcher.put_cell(&fields[field], row, share);
                }
            }
            batcher.end_row(Some(words[0] == self.positive)).map_or(Ok(()), &mut *emit)
        })?;
        batcher.flush().map_or(Ok(()), emit)
    }
}

struct Scanner {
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
    fn new(schema: &Schema, kinds: Vec<Option<Forced>>, options: &Options) -> Self {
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

    /// One thread cuts and hashes the rows while another counts and spills them.
    fn scan(
        &mut self,
        path: &Path,
        records: &mut Records<'_>,
        first: Rows,
        placement: &Placement,
        threads: usize,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let has_decimal_commas = records.has_decimal_commas();
        let produce = |emit: Emit<'_, (Rows, Vec<u64>)>| {
            let mut rows = first;
            while !rows.is_empty() {
                let mut hashes = Vec::with_capacity(rows.len() * placement.fields.len());
                (0..rows.len()).for_each(|row| {
                    hashes.extend(placement.fields.iter().map(|&position| hash(rows.cell(row, position))))
                });
                emit((rows, hashes))?;
                rows = records.read(CHUNK)?;
            }
            Ok(())
        };
        feed(threads, produce, |(rows, hashes)| {
            for row in 0..rows.len() {
                let hashes = &hashes[row * placement.fields.len()..][..placement.fields.len()];
                let part = self
                    .encode(&rows, row, placement, hashes, has_decimal_commas)
                    .map_err(|(line, reason)| Error::data(path, line, reason))?;
                self.hasher.update(bytemuck::cast_slice(&self.words));
                self.parts[part as usize].push(&self.words)?;
            }
            Ok(())
        })?;
        records.notes().iter().for_each(|note| watcher.note(note));
        Ok(())
    }

    /// Leaves the row in `words`, and returns where it belongs.
    fn encode(
        &mut self,
        rows: &Rows,
        row: usize,
        placement: &Placement,
        hashes: &[u64],
        has_decimal_commas: bool,
    ) -> Result<Part, (u64, String)> {
        let (line, label) = (rows.line(row), rows.cell(row, placement.label.unwrap_or_default()));
        let class = match &self.settled {
            Some((classes, positive)) => classes.of(label).and_then(|own| {
                own.map(|own| positive ^ usize::from(!own)).ok_or("the label is missing".to_owned())
            }),
            None => self.tally.count(label),
        };
        let class = class.map_err(|reason| (line, reason))?;
        let trained = (self.settled.is_none() && !self.holdout.takes(class)).then_some(class);
        self.training_rows[class] += u64::from(trained.is_some());
        self.words.clear();
        self.words.push(class as u32);
        for ((vocabulary, &position), &hash) in
            self.vocabularies.iter_mut().zip(&placement.fields).zip(hashes)
        {
            self.words.push(vocabulary.token(
                hash,
                Cell { rows, row, position, has_decimal_commas },
                trained,
            )?);
        }
        if self.syntax != Syntax::Delimited {
            self.encode_features(rows, row, trained)?;
        }
        Ok(if trained.is_some() { Part::Training } else { Part::Validation })
    }

    fn encode_features(
        &mut self,
        rows: &Rows,
        row: usize,
        trained: Option<usize>,
    ) -> Result<(), (u64, String)> {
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
            let token = self.vocabularies[field].token(hash(cell.text()), cell, trained)?;
            if let Some(entry) =
                self.vocabularies[field].entries.get_mut(token as usize).filter(|_| trained.is_some())
            {
                entry.largest = entry.largest.max(value.abs());
            }
            let [most, own] = self.slots[field];
            self.slots[field] = [most.max(own + 1), own + 1];
            self.words.extend([field as u32, token, value.to_bits()]);
        }
        Ok(())
    }

    fn conclude(
        self,
        schema: Schema,
        (classes, positive): (Classes, usize),
        rows_in_file: u64,
    ) -> Result<DataSet, String> {
        let field = |(own, slots): (&Vocabulary, &[u16; 2])| Field {
            name: own.name.clone(),
            kind: own.conclude(),
            slots: slots[0],
            first_row: 0,
            first_slot: 0,
        };
        let mut encoder = Encoder {
            schema,
            classes,
            fields: self.vocabularies.iter().zip(&self.slots).map(field).collect(),
            scales: Vec::new(),
        };
        encoder.lay_out()?;
        let (mut uses, mut scales) = (
            vec![0f32; encoder.sizes().table_rows],
            vec![0f32; if encoder.is_sparse() { encoder.sizes().table_rows } else { 0 }],
        );
        let mut rows_of_tokens = Vec::new();
        for (vocabulary, field) in self.vocabularies.into_iter().zip(&encoder.fields) {
            let rows: Vec<_> =
                vocabulary.entries.iter().map(|entry| field.row(entry.hash, entry.number).0).collect();
            for (entry, &row) in vocabulary.entries.iter().zip(&rows) {
                uses[row as usize] += entry.count() as f32;
                scales.get_mut(row as usize).into_iter().for_each(|scale| *scale = scale.max(entry.largest));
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
