//! The end of the first pass: from the vocabularies to an encoding, and from tokens to rows of the table.

use std::path::Path;

use halfstep_io::MemoryError;
use halfstep_io::records::room;

use super::entries::Entry;
use super::scan::Scanner;
use super::{Classes, DataSet, Encoder, Encoding, Field, Schema};
use crate::Error;

impl Scanner {
    /// Decides the encoding of the file at `path`. `positive` is the number of the positive class.
    pub(super) fn conclude(
        mut self,
        path: &Path,
        schema: Schema,
        classes: Classes,
        positive: usize,
    ) -> Result<DataSet, Error> {
        let entries = self.take_entries()?;
        let columns = self.vocabularies.iter().zip(&entries).zip(&self.slots);
        let fields = self.team.map(columns, |((vocabulary, entries), &[slots, _])| {
            let kind = vocabulary.conclude(entries)?;
            Ok(Field { name: vocabulary.name.clone(), kind, slots, first_row: 0, first_slot: 0 })
        });
        let fields = fields.into_iter().collect::<Result<_, MemoryError>>()?;
        let mut encoder = Encoder { schema, classes, fields, scales: Vec::new() };
        encoder.lay_out().map_err(|reason| Error::data(path, None, reason))?;
        if encoder.is_sparse() {
            encoder.scales = largest_values(&encoder, &entries)?;
        }
        let shares = self.shares(&encoder, &entries)?;
        Ok(self.into_data_set(Encoding { encoder, shares }, entries, positive)?)
    }

    /// The entries of each vocabulary, by their tokens.
    pub(super) fn take_entries(&mut self) -> Result<Vec<Vec<Entry>>, MemoryError> {
        let entries = self
            .team
            .map(&mut self.vocabularies, |vocabulary| std::mem::take(&mut vocabulary.entries).in_order());
        entries.into_iter().collect()
    }

    /// For each row of the table, one over its uses in an epoch.
    fn shares(&self, encoder: &Encoder, entries: &[Vec<Entry>]) -> Result<Vec<f32>, MemoryError> {
        let mut uses = room::zeros::<f32>(encoder.sizes().table_rows)?;
        for ((vocabulary, entries), field) in self.vocabularies.iter().zip(entries).zip(&encoder.fields) {
            for entry in entries {
                uses[row_of(field, entry)] += entry.count() as f32;
            }
            // What overflowed is spread about evenly over the rows that it can reach.
            let reached = field.overflow_rows();
            let each = vocabulary.overflowed as f32 / reached.len() as f32;
            for count in &mut uses[reached] {
                *count += each;
            }
        }
        for count in &mut uses {
            *count = 1.0 / count.max(1.0);
        }
        Ok(uses)
    }

    pub(super) fn into_data_set(
        mut self,
        encoding: Encoding,
        entries: Vec<Vec<Entry>>,
        positive: usize,
    ) -> Result<DataSet, MemoryError> {
        let Encoding { encoder, shares } = encoding;
        let mut rows_of_tokens = Vec::new();
        for (field, entries) in encoder.fields.iter().zip(entries) {
            let mut rows = Vec::new();
            room::reserve(&mut rows, entries.len())?;
            for entry in &entries {
                let row = row_of(field, entry);
                rows.push((row as u32, shares[row]));
            }
            rows_of_tokens.push(rows);
        }
        for vocabulary in &self.vocabularies {
            self.row_hasher.update(&vocabulary.hasher.digest().to_le_bytes());
        }
        self.row_hasher.update(&[positive as u8]);
        Ok(DataSet {
            encoder,
            shares,
            parts: self.parts,
            rows_of_tokens,
            positive: positive as u32,
            positive_rows: self.class_rows.map(|rows| rows[positive]),
            rows_in_file: self.rows_in_file,
            fingerprint: self.row_hasher.digest(),
            hash_of_tokens: self.token_hasher.digest(),
        })
    }
}

/// For each row of the table, the size of the largest value that its features had in training, or else one.
fn largest_values(encoder: &Encoder, entries: &[Vec<Entry>]) -> Result<Vec<f32>, MemoryError> {
    let mut largest = room::zeros::<f32>(encoder.sizes().table_rows)?;
    for (field, entries) in encoder.fields.iter().zip(entries) {
        for entry in entries {
            let row = row_of(field, entry);
            largest[row] = largest[row].max(entry.number);
        }
    }
    for unmet in largest.iter_mut().filter(|value| **value == 0.0) {
        *unmet = 1.0;
    }
    Ok(largest)
}

fn row_of(field: &Field, entry: &Entry) -> usize {
    field.row(entry.hash, entry.number).0 as usize
}
