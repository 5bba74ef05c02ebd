//! What a network is built from.

use crate::data::{Sizes, Version};
use crate::options::Recipe;

/// All that decides what a graph computes from its weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Network {
    /// That of its model.
    pub(crate) version: Version,
    pub(crate) recipe: Recipe,
    pub(crate) sizes: Sizes,
    /// Each takes its slice of every batch, and holds its shard of the table.
    pub(crate) replicas: usize,
}

impl Network {
    /// The rows of a batch that one replica takes.
    pub(crate) fn slice(&self) -> usize {
        self.recipe.batch.div_ceil(self.replicas)
    }
}
