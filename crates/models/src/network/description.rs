//! What a network is built from.

use crate::data::{MOST_SLOTS, Shape, Sizes, Version};
use crate::options::Recipe;

/// The rows that one thread takes of a step. With fewer, adding up the gradients of the slices would cost too much.
const ROWS_IN_A_SLICE: usize = 128;
const MOST_SLICES: usize = 64;
/// A graph that only predicts has room for so many entries for each row.
const ENTRIES_TO_PREDICT: usize = 16;

/// All that decides what a graph computes from its weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Network {
    /// That of its model.
    pub(crate) version: Version,
    pub(crate) recipe: Recipe,
    pub(crate) sizes: Sizes,
    /// Each takes its part of every batch, and holds its shard of the tables.
    pub(crate) replicas: usize,
    /// The room for the values in bags, in a replica's part of a batch and in a thread's slice of that.
    pub(crate) entries: [usize; 2],
}

impl Network {
    /// One that predicts, for rows of any length.
    pub(crate) fn to_predict(version: Version, recipe: Recipe, sizes: Sizes) -> Self {
        let entries = if sizes.bags > 0 { MOST_SLOTS.max(ENTRIES_TO_PREDICT * recipe.batch) } else { 0 };
        Self { version, recipe, sizes, replicas: 1, entries: [entries, 0] }
    }

    /// What one replica takes of a batch.
    pub(crate) fn shape(&self) -> Shape {
        Shape { rows: self.recipe.batch.div_ceil(self.replicas), entries: self.entries[0] }
    }

    /// The slices of a step on one CPU. They do not depend on its threads, so the results do not either.
    pub(crate) fn slices(&self) -> usize {
        let is_sliced = self.version != Version::One && self.replicas == 1;
        if is_sliced { (self.recipe.batch / ROWS_IN_A_SLICE).clamp(1, MOST_SLICES) } else { 1 }
    }

    pub(crate) fn shape_of_slice(&self) -> Shape {
        Shape { rows: self.shape().rows.div_ceil(self.slices()), entries: self.entries[1] }
    }
}
