//! A row as the words that are spilled.
//!
//! They are the number of its class; in regression its label; with weights its weight; a token for each column; and
//! then a column, a token and a value for each feature in its bags.

use super::target::Outcome;

/// What the rows of a data set have.
#[derive(Clone, Copy)]
pub(super) struct RowFormat {
    pub(super) has_value: bool,
    pub(super) has_weight: bool,
    /// The columns of delimited text. One that is a bag has a token too, which means nothing.
    pub(super) columns: usize,
}

impl RowFormat {
    /// Starts a row.
    pub(super) fn write(self, outcome: Outcome, words: &mut Vec<u32>) {
        words.clear();
        words.push(outcome.class.into());
        if self.has_value {
            words.extend(bytemuck::cast::<f64, [u32; 2]>(outcome.value));
        }
        if self.has_weight {
            words.push(outcome.weight.to_bits());
        }
    }

    pub(super) fn outcome(self, words: &[u32]) -> Outcome {
        Outcome {
            class: words[0] as u8,
            value: if self.has_value { bytemuck::cast([words[1], words[2]]) } else { 0.0 },
            weight: if self.has_weight { f32::from_bits(words[self.first_token() - 1]) } else { 1.0 },
        }
    }

    pub(super) fn tokens(self, words: &[u32]) -> &[u32] {
        &words[self.first_token()..][..self.columns]
    }

    pub(super) fn features(self, words: &[u32]) -> &[[u32; 3]] {
        words[self.first_token() + self.columns..].as_chunks().0
    }

    fn first_token(self) -> usize {
        1 + 2 * usize::from(self.has_value) + usize::from(self.has_weight)
    }
}
