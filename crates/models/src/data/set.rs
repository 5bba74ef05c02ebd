//! The training and validation rows after the first pass.

use std::ops::Range;

use halfstep_kernels::vector::prefetch;

use super::encoder::Encoder;
use super::spill::Spill;
use super::{AHEAD, Batch, Batcher};
use crate::Error;
use crate::overlap::Emit;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Training,
    Validation,
}

/// A spilled row is its class's number, and then a token for each column, or a field, a token and a value for each
/// feature.
pub(crate) struct DataSet {
    pub(crate) encoder: Encoder,
    pub(super) parts: [Spill; 2],
    /// For each field and token, its row and one over that row's uses.
    pub(super) rows_of_tokens: Vec<Vec<(u32, f32)>>,
    /// The same share for the rows that overflowing tokens get.
    pub(super) shares: Vec<f32>,
    pub(super) positive: u32,
    pub(crate) rows_in_file: u64,
    pub(crate) positive_share: f64,
    /// A hash of all spilled rows.
    pub(crate) fingerprint: u64,
}

impl DataSet {
    pub(crate) fn rows(&self, part: Part) -> u64 {
        self.parts[part as usize].rows
    }

    /// Emits the `own` rows of each batch of `size`, in an order that `seed` fixes, leaving out the first `skipped`.
    pub(crate) fn batches(
        &self,
        part: Part,
        (size, own): (usize, Range<usize>),
        (seed, mut skipped): (u64, u64),
        emit: Emit<'_, Batch>,
    ) -> Result<(), Error> {
        let (mut batcher, mut full) = (Batcher::new(&self.encoder, own.len()), None);
        let (mut seen, mut left) = (0, self.rows(part).saturating_sub(skipped));
        self.parts[part as usize].visit(seed, |words| {
            if let Some(rest) = skipped.checked_sub(1) {
                skipped = rest;
                return Ok(());
            }
            if own.contains(&seen) {
                full = self.put(&mut batcher, words);
            }
            (seen, left) = (seen + 1, left - 1);
            if seen < size && left > 0 {
                return Ok(());
            }
            let batch = full.take().unwrap_or_else(|| batcher.take());
            emit(self.resolved(Batch { all_rows: std::mem::take(&mut seen), ..batch }))
        })
    }

    /// Returns the batch if this row fills it.
    #[inline]
    fn put(&self, batcher: &mut Batcher<'_>, words: &[u32]) -> Option<Batch> {
        if self.encoder.is_sparse() {
            for &[field, token, value] in words[1..].as_chunks().0 {
                let (row, share) = self.row_of(field as usize, token);
                batcher.put_feature(field as usize, row, share, f32::from_bits(value));
            }
        } else {
            batcher.put_cells(&words[1..]);
        }
        batcher.end_row(Some(words[0] == self.positive))
    }

    /// Turns the tokens of columns into rows of the table.
    fn resolved(&self, mut batch: Batch) -> Batch {
        let slots = self.encoder.fields.len();
        for field in (0..slots).take_while(|_| !self.encoder.is_sparse()) {
            for slot in (field..batch.rows * slots).step_by(slots) {
                let later = batch
                    .indices
                    .get(slot + AHEAD * slots)
                    .and_then(|&token| self.rows_of_tokens[field].get(token as usize));
                prefetch(later.map_or(&[], std::slice::from_ref));
                let (row, share) = self.row_of(field, batch.indices[slot].cast_unsigned());
                (batch.indices[slot], batch.shares[slot]) = (row.cast_signed(), share);
            }
        }
        batch.with_ranks(&self.encoder)
    }

    #[inline]
    fn row_of(&self, field: usize, token: u32) -> (u32, f32) {
        self.rows_of_tokens[field].get(token as usize).copied().unwrap_or_else(|| {
            let row = self.encoder.fields[field].row_of_overflow(token);
            (row, self.shares[row as usize])
        })
    }
}
