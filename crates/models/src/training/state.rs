//! How far a run has come.

use std::path::PathBuf;

use super::init::Earlier;
use crate::Epoch;
use crate::stored::shards::StoredWeights;

/// Where training stands.
#[derive(Clone, Default)]
pub(crate) struct State {
    /// The finished epochs.
    pub(crate) history: Vec<Epoch>,
    /// From 1, or 0 before the first has ended.
    pub(crate) best_epoch: usize,
    /// Once the closing epochs have begun, their finished passes. Each has one over the held-out rows, and one over
    /// the others.
    pub(crate) closing_passes: Option<usize>,
    /// The rows of the current epoch or pass so far.
    pub(crate) rows: u64,
    /// The steps that have taken them.
    pub(crate) steps: u64,
    /// The sum of the losses of those rows.
    pub(crate) loss: f64,
    /// In a checkpoint, whether each rank took them from a share of its own.
    pub(crate) was_divided: bool,
}

impl State {
    pub(super) fn restart_epoch(&mut self) {
        self.rows = 0;
        self.steps = 0;
        self.loss = 0.0;
    }

    /// The share of the learning rates to use. It halves with each epoch that was no better than an earlier one.
    pub(super) fn pace(&self) -> f32 {
        let mut pace = 1.0;
        let mut best = f64::INFINITY;
        for loss in self.history.iter().filter_map(Epoch::loss) {
            if loss < best {
                best = loss;
            } else {
                pace /= 2.0;
            }
        }
        pace
    }
}

/// What a run starts from.
pub(crate) enum Start {
    Fresh,
    /// The model of `--init`, at this path.
    Earlier(Earlier, PathBuf),
    /// A checkpoint.
    Resumed(State, StoredWeights),
}
