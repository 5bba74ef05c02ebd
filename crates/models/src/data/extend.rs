//! Extends a model's encoding to new rows. New categories get rows of the table, and all else keeps its meaning.

use std::ops::Range;
use std::path::Path;

use halfstep_io::MemoryError;
use halfstep_io::records::room;
use rustc_hash::FxHashMap;

use super::conclude::{Met, fill_scales, shares};
use super::encodings::LEAST_COUNT;
use super::field::{Field, Kind, Source};
use super::texts::Texts;
use super::values::WORD;
use super::{Encoder, Encoding, Schema};
use crate::Error;

/// Why an encoding cannot be extended.
pub(super) enum Misfit {
    Content(String),
    Memory(MemoryError),
}

impl From<MemoryError> for Misfit {
    fn from(error: MemoryError) -> Self {
        Self::Memory(error)
    }
}

impl Misfit {
    pub(super) fn of_model(self, model: &str, data: &Path) -> Error {
        match self {
            Self::Content(reason) => Error::data(data, None, format!("it does not fit {model}: {reason}")),
            Self::Memory(error) => error.into(),
        }
    }
}

/// The runs of rows that a table has in each of its fields: the first and the known ones, and then the hashed ones.
pub(crate) struct Runs(Vec<Range<usize>>);

impl Runs {
    pub(crate) fn of(encoder: &Encoder) -> Self {
        let mut runs = Vec::new();
        runs.push(0..1);
        for field in &encoder.fields {
            let start = field.first_row as usize;
            let end = start + field.rows() as usize;
            let buckets = if let Kind::Category { buckets, .. } = field.kind { buckets as usize } else { 0 };
            runs.extend([start..end - buckets, end - buckets..end]);
        }
        Self(runs)
    }

    /// The rows of the table.
    pub(crate) fn rows(&self) -> usize {
        self.0.last().map_or(0, |run| run.end)
    }

    /// Each row that the table had, and its number in an `extended` one.
    pub(crate) fn moves<'a>(&'a self, extended: &'a Self) -> impl Iterator<Item = (usize, usize)> + 'a {
        self.0.iter().zip(&extended.0).flat_map(|(old, new)| old.clone().zip(new.clone()))
    }
}

impl Encoding {
    /// For new rows with this `schema`, whose columns were `met` so.
    pub(super) fn extended(self, met: &[Met<'_>], schema: Schema) -> Result<Self, Misfit> {
        let old = self.encoder;
        if let Some(new) = met.get(old.columns.len()) {
            let name = halfstep_io::Token::new(&new.vocabulary.name);
            return Err(Misfit::Content(format!("the model has no field {name}")));
        }
        let old_runs = Runs::of(&old);
        let mut fields = Vec::new();
        for field in old.fields {
            let met = &met[field.column];
            fields.push(extend(field, met)?);
        }
        let mut encoder =
            Encoder::new(old.version, schema, old.target, old.columns, fields).map_err(Misfit::Content)?;
        encoder.set_pairs(old.pairs.bits);
        encoder.had_weights = old.had_weights;

        let runs = Runs::of(&encoder);
        let mut uses = room::zeros(encoder.sizes.table_rows)?;
        // A model of format version 1 does not know its uses.
        for (from, to) in old_runs.moves(&runs).take(self.shares.len()) {
            uses[to] = 1.0 / self.shares[from];
        }
        if encoder.is_sparse() {
            encoder.scales = room::zeros(encoder.sizes.table_rows)?;
            old_runs.moves(&runs).for_each(|(from, to)| encoder.scales[to] = old.scales[from]);
            fill_scales(&mut encoder, met)?;
        }
        Ok(Self { shares: shares(&encoder, met, uses), encoder })
    }
}

/// A `field` with the new categories after its old ones.
fn extend(field: Field, met: &Met<'_>) -> Result<Field, MemoryError> {
    let Kind::Category { buckets, ref numbers, .. } = field.kind else { return Ok(field) };
    let mut keys = field.keys();
    if field.source != Source::Cell {
        let met_keys = met.vocabulary.calendar_keys(field.source, met.entries);
        keys.extend(met_keys.into_iter().filter(|key| !numbers.contains_key(key)));
        return Ok(Field { kind: Kind::category(&keys, 0)?, ..field });
    }
    room::require(64 * met.entries.len())?;
    let texts_met: FxHashMap<u64, &str> =
        met.entries.iter().map(|entry| entry.hash).zip(met.vocabulary.texts.iter()).collect();
    let mut names = Texts::default();
    let mut old_names = field.names.iter();
    for key in &keys {
        // A model of format version 1 learns the names of its categories as they come again.
        let known = old_names.next().filter(|name| !name.is_empty());
        names.push(known.or(texts_met.get(key).copied()).unwrap_or_default())?;
    }
    drop(old_names);
    // Beside a field of numbers it takes words, and numbers too if it has any.
    let takes_numbers = field.names.iter().any(halfstep_io::records::is_amount);
    let takes = |number: f32| {
        met.vocabulary.usage.is_some_and(|usage| !usage.is_number()) || takes_numbers || number == WORD
    };
    for entry in met.entries.iter().filter(|entry| entry.count() >= LEAST_COUNT && takes(entry.number)) {
        if !numbers.contains_key(&entry.hash) {
            room::reserve(&mut keys, 1)?;
            keys.push(entry.hash);
            names.push(texts_met[&entry.hash])?;
        }
    }
    // Another number of buckets would give each hashed category another row.
    let buckets = if buckets > 0 { buckets } else { met.vocabulary.buckets() };
    Ok(Field { kind: Kind::category(&keys, buckets)?, names, ..field })
}
