//! The inputs of a graph for some rows.

use halfstep_io::MemoryError;
use halfstep_io::records::room;

use super::encoder::{Encoder, Sizes};

/// The room that a graph has for rows, and for the values in their bags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub(crate) rows: usize,
    pub(crate) entries: usize,
}

impl Shape {
    /// The rows of the table that it looks up.
    pub(crate) fn lookups(self, sizes: Sizes) -> usize {
        self.rows * sizes.slots + self.entries
    }
}

/// A value in a bag.
#[derive(Clone, Copy)]
pub(super) struct Feature {
    /// The number of its field.
    pub(super) field: u32,
    /// Its row of the table.
    pub(super) row: u32,
    /// What its embedding is multiplied by.
    pub(super) factor: f32,
}

/// A row's label, which is 0 or 1 for a class, and its weight.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub(super) value: f32,
    pub(super) weight: f32,
}

/// Rows that are being gathered into a batch.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    /// For each row and slot, a row of the table.
    pub(super) cells: Vec<i32>,
    /// The features of all rows, each with the number of its row.
    pub(super) features: Vec<(u32, Feature)>,
    labels: Vec<Option<Label>>,
}

impl Draft {
    pub(crate) fn rows(&self) -> usize {
        self.labels.len()
    }

    pub(crate) fn entries(&self) -> usize {
        self.features.len()
    }

    /// Adds a row. The order of its `features` is lost, unless the model is one that reads them by their place.
    pub(super) fn push(
        &mut self,
        encoder: &Encoder,
        cells: impl ExactSizeIterator<Item = u32>,
        features: &mut [Feature],
        label: Option<Label>,
    ) -> Result<(), MemoryError> {
        if !encoder.is_positional() {
            features.sort_unstable_by_key(|feature| (feature.row, feature.factor.to_bits()));
        }
        room::reserve(&mut self.cells, cells.len())?;
        room::reserve(&mut self.features, features.len())?;
        room::reserve(&mut self.labels, 1)?;
        self.cells.extend(cells.map(u32::cast_signed));
        let row = self.rows() as u32;
        self.features.extend(features.iter().map(|&feature| (row, feature)));
        self.labels.push(label);
        Ok(())
    }

    /// The same rows, but each with the values that the next row has in one `column`.
    pub(crate) fn with_column_moved(&self, encoder: &Encoder, column: usize) -> Self {
        let mut moved = self.clone();
        let rows = self.rows();
        let slots = self.cells.len() / rows.max(1);
        for field in encoder.fields_of(column).iter().filter(|field| !field.is_bag) {
            for row in 0..rows {
                moved.cells[row * slots + field.first_slot] =
                    self.cells[(row + 1) % rows * slots + field.first_slot];
            }
        }
        for (row, feature) in &mut moved.features {
            if encoder.fields[feature.field as usize].column == column {
                *row = ((*row as usize + rows - 1) % rows) as u32;
            }
        }
        moved.features.sort_by_key(|&(row, _)| row);
        moved
    }

    /// The batch of this `shape`, which must have room for it.
    pub(crate) fn finish(&self, encoder: &Encoder, shape: Shape) -> Result<Batch, MemoryError> {
        let sizes = encoder.sizes;
        let lookups = shape.lookups(sizes);
        let has_factors = sizes.is_positional || sizes.bags > 0;
        let mut batch = Batch {
            rows: self.rows(),
            indices: room::zeros(lookups)?,
            factors: room::zeros(if has_factors { lookups } else { 0 })?,
            places: room::zeros(if sizes.bags > 0 { lookups } else { 0 })?,
            numbers: room::zeros(shape.rows * sizes.numbers)?,
            pairs: room::zeros(shape.rows * encoder.pairs.list.len())?,
            labels: room::zeros(shape.rows)?,
            mask: room::zeros(shape.rows)?,
            ..Batch::default()
        };
        batch.indices[..self.cells.len()].copy_from_slice(&self.cells);
        if sizes.is_positional {
            self.place_in_slots(encoder, &mut batch);
        } else if sizes.bags > 0 {
            self.place_in_bags(encoder, shape, &mut batch);
        }
        for (number, field) in encoder.fields.iter().filter(|field| field.is_number()).enumerate() {
            for row in 0..self.rows() {
                let own = self.cells[row * sizes.slots + field.first_slot].cast_unsigned();
                batch.numbers[row * sizes.numbers + number] = field.rank(own);
            }
        }
        if !encoder.pairs.list.is_empty() {
            let rows_of_pairs = batch.pairs.chunks_mut(encoder.pairs.list.len());
            for (cells, pairs) in self.cells.chunks(sizes.slots).zip(rows_of_pairs) {
                encoder.pairs.hash(cells, pairs);
            }
        }
        for (row, label) in self.labels.iter().enumerate() {
            let Some(Label { value, weight }) = *label else { continue };
            batch.labels[row] = value;
            batch.mask[row] = weight;
        }
        Ok(batch)
    }

    /// Each row's slots come first, and then the features of all rows. A row's vectors are its slots and its bags.
    fn place_in_bags(&self, encoder: &Encoder, shape: Shape, batch: &mut Batch) {
        let Sizes { slots, bags, .. } = encoder.sizes;
        for cell in 0..self.cells.len() {
            batch.factors[cell] = 1.0;
            batch.places[cell] = (cell / slots * (slots + bags) + cell % slots) as i32;
        }
        for (lookup, &(row, feature)) in (shape.rows * slots..).zip(&self.features) {
            let bag = encoder.fields[feature.field as usize].first_slot;
            batch.indices[lookup] = feature.row.cast_signed();
            batch.factors[lookup] = feature.factor;
            batch.places[lookup] = (row as usize * (slots + bags) + slots + bag) as i32;
        }
    }

    /// Version 1 gives each field of libsvm or libffm as many slots as it had features in any row in training.
    fn place_in_slots(&self, encoder: &Encoder, batch: &mut Batch) {
        let mut taken = vec![0; encoder.fields.len()];
        for of_row in self.features.chunk_by(|a, b| a.0 == b.0) {
            taken.fill(0);
            for &(row, feature) in of_row {
                let field = &encoder.fields[feature.field as usize];
                let taken = &mut taken[feature.field as usize];
                if *taken == field.slots {
                    batch.left_out += 1;
                    continue;
                }
                let slot = row as usize * encoder.sizes.slots + field.first_slot + usize::from(*taken);
                batch.indices[slot] = feature.row.cast_signed();
                batch.factors[slot] = feature.factor;
                *taken += 1;
            }
        }
    }
}

/// Always of a graph's shape. What lies beyond its rows and their entries is zeros.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) rows: usize,
    /// The rows of the table to look up.
    pub(crate) indices: Vec<i32>,
    /// With bags, what each of those is multiplied by.
    pub(crate) factors: Vec<f32>,
    /// With bags, the vector that each of those is added to.
    pub(crate) places: Vec<i32>,
    /// The ranks of each row's numbers.
    pub(crate) numbers: Vec<f32>,
    /// The rows of the table of pairs.
    pub(crate) pairs: Vec<i32>,
    pub(crate) labels: Vec<f32>,
    /// The weight of each row that has a label.
    pub(crate) mask: Vec<f32>,
    /// In training, one over the uses in an epoch of each row in `indices`, and of each in `pairs`.
    pub(crate) shares: Vec<f32>,
    pub(crate) pair_shares: Vec<f32>,
    /// Features that found no slot, since their row has more than any in training had.
    pub(crate) left_out: u64,
}

impl Batch {
    /// Several batches as one, with a part for each replica.
    pub(crate) fn joined(parts: &[Self]) -> Self {
        fn join<T: Copy>(parts: &[Batch], of: fn(&Batch) -> &Vec<T>) -> Vec<T> {
            parts.iter().flat_map(of).copied().collect()
        }
        Self {
            rows: parts.iter().map(|part| part.rows).sum(),
            indices: join(parts, |part| &part.indices),
            factors: join(parts, |part| &part.factors),
            places: join(parts, |part| &part.places),
            numbers: join(parts, |part| &part.numbers),
            pairs: join(parts, |part| &part.pairs),
            labels: join(parts, |part| &part.labels),
            mask: join(parts, |part| &part.mask),
            shares: join(parts, |part| &part.shares),
            pair_shares: join(parts, |part| &part.pair_shares),
            left_out: 0,
        }
    }
}
