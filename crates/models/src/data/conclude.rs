//! The end of the first pass: from the vocabularies to an encoding, and from tokens to rows of the table.

use std::path::Path;

use halfstep_io::MemoryError;
use halfstep_io::records::room;

use super::entries::Entry;
use super::scan::Scanner;
use super::{Classes, ColumnFormat, DataSet, Encoder, Encoding, Field, Schema};
use crate::Error;

impl Scanner {
    /// Decides the encoding of the file at `path`, whose `columns` were read so. `positive` is the number of the
    /// positive class.
    pub(super) fn conclude(
        mut self,
        path: &Path,
        schema: Schema,
        mut columns: Vec<ColumnFormat>,
        classes: Classes,
        positive: usize,
    ) -> Result<DataSet, Error> {
        let entries = self.take_entries()?;
        let of_columns = self
            .team
            .map(self.vocabularies.iter().zip(&entries).enumerate(), |(column, (vocabulary, entries))| {
                vocabulary.fields(column, entries)
            });
        let mut fields = Vec::new();
        for (of_column, &[slots, _]) in of_columns.into_iter().zip(&self.slots) {
            fields.extend(of_column?.into_iter().map(|field| Field { slots, ..field }));
        }
        // The validation file may have added fields of libffm.
        columns.resize(entries.len(), ColumnFormat::default());
        let mut encoder = Encoder {
            version: self.policy.version,
            schema,
            classes,
            columns,
            fields,
            scales: Vec::new(),
            had_weights: self.has_met_weight,
        };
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
        for field in &encoder.fields {
            for entry in &entries[field.column] {
                uses[row_of(field, entry)] += entry.count() as f32;
            }
            // What overflowed is spread about evenly over the rows that it can reach.
            let reached = field.overflow_rows();
            let each = self.vocabularies[field.column].overflowed as f32 / reached.len() as f32;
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
        for (column, entries) in entries.into_iter().enumerate() {
            for field in encoder.fields_of(column) {
                let mut rows = Vec::new();
                room::reserve(&mut rows, entries.len())?;
                for entry in &entries {
                    let row = row_of(field, entry);
                    rows.push((row as u32, shares[row]));
                }
                rows_of_tokens.push(rows);
            }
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
