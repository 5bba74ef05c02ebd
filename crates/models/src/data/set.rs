//! The training and validation rows after the first pass.

use std::ops::Range;

use halfstep_io::MemoryError;
use halfstep_kernels::vector::prefetch;

use super::batch::Batcher;
use super::encoder::Encoder;
use super::spill::Spill;
use super::{AHEAD, Batch};
use crate::Error;
use crate::overlap::Emit;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Training,
    Validation,
}

/// All that the first pass decides. A checkpoint keeps it, so that a resumed run decides nothing again.
pub(crate) struct Encoding {
    pub(crate) encoder: Encoder,
    /// For each row of the table, one over its uses in an epoch.
    pub(crate) shares: Vec<f32>,
}

/// A spilled row is its class's number, and then a token for each column, or a field, a token and a value for each
/// feature.
pub(crate) struct DataSet {
    pub(crate) encoder: Encoder,
    /// As in [`Encoding`].
    pub(crate) shares: Vec<f32>,
    pub(super) parts: [Spill; 2],
    /// For each field and token, its row and that row's share.
    pub(super) rows_of_tokens: Vec<Vec<(u32, f32)>>,
    /// The number of the positive class.
    pub(super) positive: u32,
    /// The positive rows of each part.
    pub(super) positive_rows: [u64; 2],
    pub(crate) rows_in_file: u64,
    /// A hash of every row's class, part and used cells. It does not depend on how they are encoded.
    pub(crate) fingerprint: u64,
    /// A hash of all spilled rows, by which a checkpoint of version 1 knows its data.
    pub(crate) hash_of_tokens: u64,
}

impl DataSet {
    pub(crate) fn rows(&self, part: Part) -> u64 {
        self.parts[part as usize].rows
    }

    /// The share of the rows of a part that are positive.
    pub(crate) fn positive_share(&self, part: Part) -> f64 {
        self.positive_rows[part as usize] as f64 / self.rows(part) as f64
    }

    /// The validation log-loss of a model that gives every row the positive share of the training rows.
    pub(crate) fn base_rate_log_loss(&self) -> f64 {
        let predicted = self.positive_share(Part::Training);
        let observed = self.positive_share(Part::Validation);
        -observed * libm::log(predicted) - (1.0 - observed) * libm::log(1.0 - predicted)
    }

    /// The embeddings that a training row adds up. In libsvm and libffm each counts as the square of its factor,
    /// and the result is the root mean square over the rows, since a row's pairs grow with the square of its width.
    pub(crate) fn width(&self) -> Result<f64, Error> {
        if !self.encoder.is_sparse() {
            return Ok(self.encoder.fields.len() as f64);
        }
        let mut sum_of_squares = 0.0;
        self.parts[Part::Training as usize].visit(0, |words| {
            let mut width = 0.0;
            for &[field, token, value] in words[1..].as_chunks().0 {
                let (row, _) = self.row_of(field as usize, token);
                let factor = f64::from(self.encoder.scaled(row, f32::from_bits(value)));
                width += factor * factor;
            }
            sum_of_squares += width * width;
            Ok(())
        })?;
        Ok((sum_of_squares / self.rows(Part::Training) as f64).sqrt())
    }

    /// Emits the `own` rows of each batch of `size`, in an order that `seed` fixes, leaving out the first `skipped`.
    pub(crate) fn batches(
        &self,
        part: Part,
        (size, own): (usize, Range<usize>),
        (seed, mut skipped): (u64, u64),
        emit: Emit<'_, Batch>,
    ) -> Result<(), Error> {
        let mut batcher = Batcher::new(&self.encoder, own.len())?;
        let mut full = None;
        let (mut seen, mut left) = (0, self.rows(part).saturating_sub(skipped));
        self.parts[part as usize].visit(seed, |words| {
            if let Some(rest) = skipped.checked_sub(1) {
                skipped = rest;
                return Ok(());
            }
            if own.contains(&seen) {
                full = self.put(&mut batcher, words)?;
            }
            (seen, left) = (seen + 1, left - 1);
            if seen < size && left > 0 {
                return Ok(());
            }
            let batch = match full.take() {
                Some(batch) => batch,
                None => batcher.take()?,
            };
            emit(self.resolved(Batch { all_rows: std::mem::take(&mut seen), ..batch }))
        })
    }

    /// Returns the batch if this row fills it.
    #[inline]
    fn put(&self, batcher: &mut Batcher<'_>, words: &[u32]) -> Result<Option<Batch>, MemoryError> {
        if self.encoder.is_sparse() {
            for &[field, token, value] in words[1..].as_chunks().0 {
                let (row, share) = self.row_of(field as usize, token);
                batcher.put_feature(field as usize, row, share, f32::from_bits(value));
            }
        } else {
            batcher.put_tokens(&words[1..]);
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
