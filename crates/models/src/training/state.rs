//! How far a run has come.

use crate::Epoch;
use crate::stored::Weights;

/// Where training stands.
#[derive(Clone, Default)]
pub(crate) struct State {
    /// The finished epochs.
    pub(crate) history: Vec<Epoch>,
    /// From 1, or 0 before the first has ended.
    pub(crate) best_epoch: usize,
    /// The rows of the current epoch so far.
    pub(crate) rows: u64,
    /// The sum of the losses of those rows.
    pub(crate) loss: f64,
}

impl State {
    /// The share of the learning rates to use. It halves with each epoch that was no better than an earlier one.
    pub(super) fn pace(&self) -> f32 {
        let mut pace = 1.0;
        let mut best = f64::INFINITY;
        for loss in self.history.iter().filter_map(|epoch| epoch.log_loss) {
            if loss < best {
                best = loss;
            } else {
                pace /= 2.0;
            }
        }
        pace
    }
}

/// A run as a checkpoint left it. Only the first rank has the weights.
pub(crate) struct Snapshot {
    pub(crate) state: State,
    /// Every variable of the graph.
    pub(crate) current: Weights,
    /// The model after the best epoch so far.
    pub(crate) best: Weights,
}
