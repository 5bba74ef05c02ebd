//! Decides from the values of a column whether it holds numbers, categories or both.

use super::bins::{Dependence, Value, bins, rows};
use super::column_names::{is_named_as_amount, is_named_as_id};
use super::values::{Scale, Signs};

/// So few different integers lose nothing as numbers.
const FEW_VALUES: usize = 12;
/// Among more different numbers than this, words are exceptions.
const MANY_VALUES: usize = 10;
/// With so many different integers, an order that the label follows would have shown.
const ENOUGH_TO_SHOW_ORDER: usize = 100;

/// How a column is encoded.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum Use {
    Category,
    /// A word in it is an error.
    Number,
    /// Its words, such as `free` among prices, are categories.
    NumberOrWord,
    /// Each cell is a number and a category. The report names the likelier.
    Both {
        is_likelier_number: bool,
    },
}

impl Use {
    pub(super) fn is_number(self) -> bool {
        !matches!(self, Self::Category | Self::Both { is_likelier_number: false })
    }
}

/// The first word in a column is a fault among its numbers.
pub(super) struct StrayWord;

/// What the training rows show of a column.
pub(super) struct Profile<'a> {
    pub(super) name: &'a str,
    pub(super) scale: Scale,
    pub(super) signs: Signs,
    /// Its different numbers, in order.
    pub(super) values: &'a [Value],
    pub(super) distinct_words: usize,
    pub(super) rows_with_words: u64,
}

impl Profile<'_> {
    /// A doubtful column gets only its likelier encoding unless it `may_have_both`.
    pub(super) fn infer(&self, may_have_both: bool) -> Result<Use, StrayWord> {
        let is_time = self.scale != Scale::Amount;
        // Among lists of IDs, some look like numbers with thousands separators.
        let has_lists = self.signs.has_list && self.signs.has_groups;
        if self.values.is_empty() || (is_named_as_id(self.name) || has_lists) && !self.signs.has_unit {
            return Ok(Use::Category);
        }
        if self.has_stray_words() && !self.signs.has_unit && !is_time && !self.signs.has_long_integer {
            return Err(StrayWord);
        }
        if self.distinct_words > 0 && !self.are_words_exceptions() {
            return Ok(Use::Category);
        }
        let own =
            if self.signs.has_fraction || self.signs.has_unit { Use::Number } else { self.of_integers() };
        let takes_words = self.distinct_words > 0 || self.signs.has_unit || is_time;
        Ok(match own {
            Use::Both { .. } if may_have_both => own,
            _ if !own.is_number() => Use::Category,
            _ if takes_words => Use::NumberOrWord,
            _ => Use::Number,
        })
    }

    /// As the first release inferred it.
    pub(super) fn infer_as_version_1(&self) -> Result<Use, StrayWord> {
        if self.values.is_empty() || is_named_as_id(self.name) {
            return Ok(Use::Category);
        }
        if self.distinct_words > 0 {
            return if self.has_stray_words() { Err(StrayWord) } else { Ok(Use::Category) };
        }
        let is_amount = || {
            let dependence = Dependence::of(self.values);
            let is_plainly_amount =
                self.values[0].0 < -1.0 || self.values.len() <= FEW_VALUES || self.hardly_repeats();
            is_plainly_amount || dependence.is_smooth_in_bins && !dependence.has_own_effects
        };
        Ok(if self.signs.has_fraction || !self.numbers_the_rows() && is_amount() {
            Use::Number
        } else {
            Use::Category
        })
    }

    fn of_integers(&self) -> Use {
        let is_named = is_named_as_amount(self.name);
        if self.scale == Scale::Amount && !is_named && (self.are_hashes() || self.numbers_the_rows()) {
            return Use::Category;
        }
        if self.hardly_repeats() || bins(self.values).len() == self.values.len() {
            return Use::Number;
        }
        if self.values.len() <= FEW_VALUES {
            return Use::Both { is_likelier_number: true };
        }
        let dependence = Dependence::of(self.values);
        let is_negative = self.scale == Scale::Amount && self.values[0].0 < -1.0;
        let is_amount =
            is_named || is_negative || dependence.is_smooth_in_bins || dependence.is_smooth_in_values;
        match (is_amount, dependence.has_own_effects) {
            (true, false) => Use::Number,
            (true, true) => {
                Use::Both { is_likelier_number: is_named || is_negative || !self.look_like_ids() }
            }
            (false, true) if self.values.len() > ENOUGH_TO_SHOW_ORDER => Use::Category,
            (false, true) => Use::Both { is_likelier_number: false },
            (false, false) => Use::Both { is_likelier_number: !self.look_like_ids() },
        }
    }

    fn has_stray_words(&self) -> bool {
        let most = (rows(self.values) as u64 / 100).max(1);
        self.distinct_words > 0 && self.values.len() > MANY_VALUES && self.rows_with_words <= most
    }

    /// Whether a few words, such as `unknown`, stand among the numbers.
    fn are_words_exceptions(&self) -> bool {
        let has_enough_values = self.values.len() > MANY_VALUES || self.signs.has_unit;
        let has_few_words = self.distinct_words <= (self.values.len() / 10).max(3).min(self.values.len() - 1);
        has_enough_values && has_few_words && 4.0 * rows(self.values) > self.rows_with_words as f64
    }

    fn hardly_repeats(&self) -> bool {
        rows(self.values) < 1.5 * self.values.len() as f64
    }

    fn numbers_the_rows(&self) -> bool {
        let distinct = self.values.len() as f64;
        rows(self.values) == distinct && distinct > 20.0 && self.span() < 2.5 * distinct
    }

    /// Hashes of 64 bits, or of 32 with a sign, which spread over all their range.
    fn are_hashes(&self) -> bool {
        let large = self.values.iter().filter(|value| value.0.abs() > 1e8).count();
        let has_both_signs = self.values[0].0 < -1e9 && self.values[self.values.len() - 1].0 > 1e9;
        let fits_32_bits = self.values.iter().all(|value| value.0.abs() <= 2f32.powi(31));
        (self.signs.has_long_integer || has_both_signs && fits_32_bits) && 4 * large > 3 * self.values.len()
    }

    /// Whether the frequencies are those of IDs: large values that repeat, or popular ones among rare neighbours.
    /// Round prices are popular too, so round values do not count.
    fn look_like_ids(&self) -> bool {
        let distinct = self.values.len();
        let is_round = |value: &Value| value.0 % 10.0 == 0.0 || value.0 % 100.0 == 99.0;
        let count = |value: &Value| value.1[0] + value.1[1];
        let are_large = self.scale == Scale::Amount && self.values[distinct / 2].0 >= 1e4;
        let are_round = 2 * self.values.iter().filter(|value| is_round(value)).count() >= distinct;
        let repeat = rows(self.values) >= 4.0 * distinct as f64;
        let is_spike = |three: &&[Value]| {
            let neighbours = count(&three[0]).max(count(&three[2]));
            count(&three[1]) >= 10.0 + 4.0 * neighbours && !is_round(&three[1])
        };
        are_large && repeat && !are_round || self.values.windows(3).filter(is_spike).count() >= 3
    }

    fn span(&self) -> f64 {
        f64::from(self.values[self.values.len() - 1].0 - self.values[0].0)
    }
}
