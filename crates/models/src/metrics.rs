//! AUC, log-loss and their curves, for any number of rows in bounded memory.

use halfstep_io::MemoryError;
use halfstep_io::records::room;

/// Up to this many different scores are kept apart. Beyond it, the nearest are merged.
const MOST_SCORES: usize = 1 << 20;

/// Probabilities with their labels, gathered one at a time.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// A probability's bits, which order as it does, and its negative and positive rows.
    scores: Vec<(u32, [u64; 2])>,
    /// The low bits that are dropped from each.
    dropped: u32,
    rows: u64,
    loss: f64,
}

impl Metrics {
    /// Makes room for so many more rows, so that adding them allocates nothing.
    pub(crate) fn reserve(&mut self, rows: usize) -> Result<(), MemoryError> {
        let room_before_merging = 2 * MOST_SCORES - self.scores.len();
        room::reserve(&mut self.scores, rows.min(room_before_merging))
    }

    /// Adds a row whose probability is above 0 and below 1.
    pub fn add(&mut self, probability: f32, is_positive: bool) {
        self.rows += 1;
        self.loss -= libm::log(if is_positive { probability.into() } else { 1.0 - f64::from(probability) });
        self.scores.push((
            probability.to_bits() >> self.dropped << self.dropped,
            [!is_positive, is_positive].map(u64::from),
        ));
        if self.scores.len() >= 2 * MOST_SCORES {
            while self.merged().len() > MOST_SCORES {
                self.dropped += 1;
                self.scores.iter_mut().for_each(|score| score.0 = score.0 >> self.dropped << self.dropped);
            }
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The mean log-loss, if there is a row.
    pub fn log_loss(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.loss / self.rows as f64)
    }

    /// The chance that a positive row scores above a negative one, with half for a tie. It needs both classes.
    pub fn auc(&mut self) -> Option<f64> {
        let (mut negatives, mut positives, mut doubled_wins) = (0, 0, 0);
        for (_, counts) in self.merged() {
            let [tied, own] = counts.map(u128::from);
            doubled_wins += own * (2 * negatives + tied);
            (negatives, positives) = (negatives + tied, positives + own);
        }
        (negatives > 0 && positives > 0).then(|| doubled_wins as f64 / (2 * negatives * positives) as f64)
    }

    /// From the highest scores down, up to `count` groups of about the same size: each one's mean probability, and
    /// its negative and positive rows.
    pub(crate) fn groups(&mut self, count: u64) -> Vec<(f64, [u64; 2])> {
        let (size, mut groups) = (self.rows.div_ceil(count), Vec::<(f64, [u64; 2])>::new());
        for &(bits, [negatives, positives]) in self.merged().iter().rev() {
            let sum = f64::from(f32::from_bits(bits)) * (negatives + positives) as f64;
            match groups.last_mut().filter(|group| group.1[0] + group.1[1] < size) {
                Some(group) => *group = (group.0 + sum, [group.1[0] + negatives, group.1[1] + positives]),
                None => groups.push((sum, [negatives, positives])),
            }
        }
        groups.into_iter().map(|(sum, counts)| (sum / (counts[0] + counts[1]) as f64, counts)).collect()
    }

    /// In order, with each score once.
    fn merged(&mut self) -> &[(u32, [u64; 2])] {
        self.scores.sort_unstable_by_key(|score| score.0);
        self.scores.dedup_by(|next, kept| {
            let is_tie = next.0 == kept.0;
            if is_tie {
                kept.1 = [kept.1[0] + next.1[0], kept.1[1] + next.1[1]];
            }
            is_tie
        });
        &self.scores
    }
}
