//! The inputs of one step.

use halfstep_io::MemoryError;
use halfstep_io::records::room;
use halfstep_kernels::memory;
use rustc_hash::FxHashMap;

use super::encoder::{Encoder, Sizes};
use super::field::Field;

/// Always of the graph's size. Rows from `rows` on are zeros.
pub(crate) struct Batch {
    pub(crate) rows: usize,
    /// The rows of the step, with those of other processes.
    pub(crate) all_rows: usize,
    pub(crate) indices: Vec<i32>,
    pub(crate) values: Vec<f32>,
    pub(crate) numbers: Vec<f32>,
    /// For each slot, one over the uses of its row in an epoch.
    pub(crate) shares: Vec<f32>,
    pub(crate) labels: Vec<f32>,
    /// One for each row that has a label.
    pub(crate) mask: Vec<f32>,
}

impl Batch {
    fn empty(rows: usize, sizes: Sizes) -> Result<Self, MemoryError> {
        let batch = Self {
            rows: 0,
            all_rows: 0,
            indices: memory::zeros(rows, sizes.slots)?,
            values: memory::zeros(rows, if sizes.is_sparse { sizes.slots } else { 0 })?,
            numbers: memory::zeros(rows, sizes.numbers)?,
            shares: memory::zeros(rows, sizes.slots)?,
            labels: memory::zeros(rows, 1)?,
            mask: memory::zeros(rows, 1)?,
        };
        room::require(0)?;
        Ok(batch)
    }

    /// Sets `numbers` from the bins that they fall into.
    pub(crate) fn with_ranks(mut self, encoder: &Encoder) -> Self {
        let (slots, count) = (self.indices.len() / self.labels.len(), self.numbers.len() / self.labels.len());
        for (number, field) in encoder.fields.iter().filter(|field| field.is_number()).enumerate() {
            for row in 0..self.rows {
                self.numbers[row * count + number] =
                    field.rank(self.indices[row * slots + field.first_slot].cast_unsigned());
            }
        }
        self
    }

    /// Each row's label, if it has one.
    pub(crate) fn classes(&self) -> impl Iterator<Item = Option<bool>> {
        self.labels.iter().zip(&self.mask).map(|(&label, &mask)| (mask > 0.0).then_some(label > 0.0))
    }
}

/// Fills batches, value by value and row by row.
pub(crate) struct Batcher<'a> {
    encoder: &'a Encoder,
    sizes: Sizes,
    batch: Batch,
    /// The slots that each field has taken in this row.
    taken: Vec<u16>,
    by_name: FxHashMap<&'a str, usize>,
    /// Features that found no slot, since their row has more than any in training had.
    pub(crate) left_out: u64,
}

impl<'a> Batcher<'a> {
    pub(crate) fn new(encoder: &'a Encoder, rows: usize) -> Result<Self, MemoryError> {
        let sizes = encoder.sizes();
        Ok(Self {
            encoder,
            sizes,
            batch: Batch::empty(rows, sizes)?,
            taken: vec![0; encoder.fields.len()],
            by_name: encoder.fields.iter().map(|field| &*field.name).zip(0..).collect(),
            left_out: 0,
        })
    }

    /// Gives each field the token of its column, which stands for a row of the table.
    #[inline]
    pub(super) fn put_tokens(&mut self, tokens: &[u32]) {
        let slots = &mut self.batch.indices[self.batch.rows * self.sizes.slots..][..self.sizes.slots];
        if slots.len() == tokens.len() {
            return slots.copy_from_slice(bytemuck::cast_slice(tokens));
        }
        for (slot, field) in slots.iter_mut().zip(&self.encoder.fields) {
            *slot = tokens[field.column].cast_signed();
        }
    }

    /// A row of the table for a field of delimited text.
    pub(super) fn put_field(&mut self, field: &Field, row: u32) {
        self.batch.indices[self.batch.rows * self.sizes.slots + field.first_slot] = row.cast_signed();
    }

    /// The number of a field of libffm. That of libsvm has no name.
    pub(super) fn field_named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// A feature of libsvm or libffm.
    pub(super) fn put_feature(&mut self, field: usize, row: u32, share: f32, value: f32) {
        let (own, taken) = (&self.encoder.fields[field], &mut self.taken[field]);
        if *taken == own.slots {
            self.left_out += 1;
            return;
        }
        let slot = self.batch.rows * self.sizes.slots + own.first_slot + usize::from(*taken);
        (self.batch.indices[slot], self.batch.shares[slot]) = (row as i32, share);
        self.batch.values[slot] = self.encoder.scaled(row, value);
        *taken += 1;
    }

    /// Returns the batch if this row fills it.
    pub(super) fn end_row(&mut self, is_positive: Option<bool>) -> Result<Option<Batch>, MemoryError> {
        let Batch { rows, labels, mask, .. } = &mut self.batch;
        (labels[*rows], mask[*rows]) = ((is_positive == Some(true)).into(), is_positive.is_some().into());
        *rows += 1;
        self.taken.fill(0);
        if *rows == labels.len() { self.flush() } else { Ok(None) }
    }

    /// The batch so far, unless it is empty.
    pub(crate) fn flush(&mut self) -> Result<Option<Batch>, MemoryError> {
        if self.batch.rows == 0 { Ok(None) } else { self.take().map(Some) }
    }

    pub(super) fn take(&mut self) -> Result<Batch, MemoryError> {
        let next = Batch::empty(self.batch.labels.len(), self.sizes)?;
        Ok(std::mem::replace(&mut self.batch, next))
    }
}
