//! AUC, log-loss and their curves, or the error of a regression, for any number of rows in bounded memory.

use halfstep_io::MemoryError;
use halfstep_io::records::room;

use crate::data::Target;

/// Up to this many different scores are kept apart. Beyond it, the nearest are merged.
const MOST_SCORES: usize = 1 << 20;

/// Probabilities with their labels, gathered one at a time.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    scores: Vec<Tie>,
    /// The low bits that are dropped from each.
    dropped: u32,
    rows: u64,
    weight: f64,
    /// The weighted sum of the log-losses, or of the squared errors.
    loss: f64,
    is_regression: bool,
}

/// The rows that have one probability.
#[derive(Clone, Copy, Debug)]
struct Tie {
    /// Those of the probability, which order as it does.
    bits: u32,
    /// The weights of the negative rows and of the positive ones.
    weights: [f64; 2],
}

/// Rows with neighbouring scores.
#[derive(Clone, Copy, Default)]
pub(crate) struct Group {
    pub(crate) mean_score: f64,
    /// The weights of the negative rows and of the positive ones.
    pub(crate) weights: [f64; 2],
}

impl Metrics {
    /// Makes room for so many more rows, so that adding them allocates nothing.
    pub(crate) fn reserve(&mut self, rows: usize) -> Result<(), MemoryError> {
        let room_before_merging = 2 * MOST_SCORES - self.scores.len();
        room::reserve(&mut self.scores, rows.min(room_before_merging))
    }

    /// Adds a row whose probability is above 0 and below 1.
    pub fn add(&mut self, probability: f32, is_positive: bool) {
        self.add_probability(probability, is_positive, 1.0);
    }

    /// Adds a row by a network's `output` and its `label`, as the network learns it.
    pub(crate) fn add_output(&mut self, target: &Target, output: f32, label: f32, weight: f32) {
        if target.classes().is_some() {
            return self.add_probability(output, label > 0.0, weight.into());
        }
        let error = (f64::from(output) - f64::from(label)) * target.unit();
        self.is_regression = true;
        self.rows += 1;
        self.weight += f64::from(weight);
        self.loss += f64::from(weight) * error * error;
    }

    fn add_probability(&mut self, probability: f32, is_positive: bool, weight: f64) {
        self.rows += 1;
        self.weight += weight;
        self.loss -=
            weight * libm::log(if is_positive { probability.into() } else { 1.0 - f64::from(probability) });
        let weights = if is_positive { [0.0, weight] } else { [weight, 0.0] };
        self.scores.push(Tie { bits: probability.to_bits() >> self.dropped << self.dropped, weights });
        if self.scores.len() >= 2 * MOST_SCORES {
            while self.merged().len() > MOST_SCORES {
                self.dropped += 1;
                self.scores.iter_mut().for_each(|tie| tie.bits = tie.bits >> self.dropped << self.dropped);
            }
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The mean log-loss, if there is a row.
    pub fn log_loss(&self) -> Option<f64> {
        self.mean_loss().filter(|_| !self.is_regression)
    }

    /// In regression, the root mean square error, if there is a row.
    pub(crate) fn rmse(&self) -> Option<f64> {
        self.mean_loss().filter(|_| self.is_regression).map(f64::sqrt)
    }

    /// The mean log-loss, or the mean square error.
    pub(crate) fn mean_loss(&self) -> Option<f64> {
        if self.weight > 0.0 { Some(self.loss / self.weight) } else { None }
    }

    /// The chance that a positive row scores above a negative one, with half for a tie. It needs both classes.
    pub fn auc(&mut self) -> Option<f64> {
        let mut negatives = 0.0;
        let mut positives = 0.0;
        let mut wins = 0.0;
        for &Tie { weights: [tied, own], .. } in self.merged() {
            wins += own * (negatives + tied / 2.0);
            negatives += tied;
            positives += own;
        }
        if negatives > 0.0 && positives > 0.0 { Some(wins / (negatives * positives)) } else { None }
    }

    /// From the highest scores down, up to `count` groups of about the same weight.
    pub(crate) fn groups(&mut self, count: u32) -> Vec<Group> {
        let size = self.weight / f64::from(count);
        let mut groups = Vec::<Group>::new();
        for &Tie { bits, weights } in self.merged().iter().rev() {
            if groups.last().is_none_or(|last| last.weights[0] + last.weights[1] >= size) {
                groups.push(Group::default());
            }
            let group = groups.last_mut().expect("there is one");
            group.weights = [group.weights[0] + weights[0], group.weights[1] + weights[1]];
            let share = (weights[0] + weights[1]) / (group.weights[0] + group.weights[1]);
            group.mean_score += share * (f64::from(f32::from_bits(bits)) - group.mean_score);
        }
        groups
    }

    /// In order, with each score once.
    fn merged(&mut self) -> &[Tie] {
        self.scores.sort_unstable_by_key(|tie| tie.bits);
        self.scores.dedup_by(|next, kept| {
            let is_tie = next.bits == kept.bits;
            if is_tie {
                kept.weights = [kept.weights[0] + next.weights[0], kept.weights[1] + next.weights[1]];
            }
            is_tie
        });
        &self.scores
    }
}
