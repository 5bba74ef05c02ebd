//! How a network's first values and learning rates follow from the width of its data.
//!
//! Adagrad moves every embedding about equally far, however many a row has, and one row's error moves all of its
//! embeddings the same way. So a step moves their sum in proportion to the width, and the sum of their pairs in
//! proportion to its square: at a fixed rate, each step on wide data overshoots by more than the one before.
//! A rate that is inversely proportional to the width keeps the step of the sum the same. Embeddings that are
//! independent add up as the root of the width, so the variances of their first values and of their prior fall
//! by the same factor.
//!
//! None of this changes what a network computes from its weights, so a model's file does not hold it.

/// Rows of up to this width are stable at the full rate. Criteo's logs have 39 columns.
const FULL_RATE_WIDTH: f64 = 40.0;
/// Very wide rows move their sum as far as rows of this width do at the full rate. Twice as much already overshoots
/// in the first epoch on columns of two categories, whose embeddings are in nearly every batch.
const STEADY_WIDTH: f64 = 16.0;

/// The constants of training that no option sets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Tuning {
    /// The first values of the table lie within this.
    pub(crate) table_bound: f64,
    /// The table's rate, as a multiple of `--lr`.
    pub(crate) table_rate: f64,
    /// Adagrad's eps.
    pub(crate) table_eps: f64,
    /// The penalty on the embeddings, as a multiple of `--l2`.
    pub(crate) penalty: f64,
    /// Adam's rate for the other weights, as a multiple of `--lr`.
    pub(crate) dense_rate: f64,
    /// The decoupled decay of the other weights.
    pub(crate) dense_decay: f64,
    /// The weights on the numbers' ranks start and move as if the ranks were multiplied by this.
    pub(crate) rank_scale: f64,
    /// The rate of the table of pairs, as a multiple of `--lr`.
    pub(crate) pair_rate: f64,
    /// The penalty on that table, as a multiple of `--l2`.
    pub(crate) pair_penalty: f64,
}

impl Tuning {
    /// For rows that add up `width` embeddings, and have so many `numbers` and `pairs`.
    pub(crate) fn new(width: f64, numbers: usize, pairs: usize) -> Self {
        let damping = damping_at(width);
        Self {
            table_bound: 0.03 * damping.sqrt(),
            table_rate: damping,
            // About the gradient of a few rows, so that a category met twice takes no full step.
            table_eps: 1.0,
            penalty: 1.0 / damping,
            dense_rate: 0.08,
            dense_decay: 0.3,
            rank_scale: damping_at(numbers as f64).sqrt(),
            // A step moves the sum over a row's pairs equally far, however many there are.
            pair_rate: 60.0 / pairs.max(1) as f64,
            pair_penalty: pairs as f64 / 900.0,
        }
    }
}

/// One for narrow rows. From there it falls without a jump, and approaches `STEADY_WIDTH / width`.
fn damping_at(width: f64) -> f64 {
    let excess = (width - FULL_RATE_WIDTH).max(0.0);
    STEADY_WIDTH / (STEADY_WIDTH + excess)
}
