//! Which rows of the training file are kept for validation.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Holds out one random row from each run of a class's rows, so that both parts have the classes' proportions.
pub(super) struct Holdout {
    share: f64,
    random: Pcg64Mcg,
    /// For each class, the share times its rows so far, and the value of that at which the next is taken.
    classes: [(f64, f64); 2],
}

impl Holdout {
    pub(super) fn new(share: f64, seed: u64) -> Self {
        Self { share, random: Pcg64Mcg::seed_from_u64(!seed), classes: [(0.0, 0.0); 2] }
    }

    /// The first row of a class is always trained on.
    pub(super) fn takes(&mut self, class: usize) -> bool {
        let (done, next) = &mut self.classes[class];
        let (is_first, is_due) = (*done == 0.0, *done > *next);
        if is_first || is_due {
            *next = if is_first { 0.0 } else { next.floor() + 1.0 } + self.random.random::<f64>();
        }
        *done += self.share;
        is_due
    }
}
