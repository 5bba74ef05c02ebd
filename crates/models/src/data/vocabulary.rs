//! What the first pass learns of one column, in memory that a cap bounds.

use halfstep_io::Token;
use halfstep_io::records::{Rows, has_grouped_digits, is_missing, parse_number};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::AHEAD;
use super::columns::Forced;
use super::encoder::{Kind, coarse, hash, hash_as_spelt, number_of};
use super::entries::{Entries, Entry};
use super::inference::{Value, are_amounts, bins, is_named_as_id};

/// Marks a token that holds a number or a hash, in the place of an entry's index.
pub(super) const OVERFLOW: u32 = 1 << 31;
/// The entries of a column of fractions, and the size of the sample that stands for its other values.
const NUMBERS_KEPT: usize = 1 << 14;
/// A category that is met less often shares the row of unseen ones, which is how that row gets trained.
const LEAST_COUNT: u64 = 2;

/// A line, and what is wrong there.
pub(super) type Fault = (u64, String);

pub(super) struct Vocabulary {
    pub(super) name: String,
    kind: Option<Forced>,
    cap: usize,
    pub(super) entries: Entries,
    /// The entries that are words, and the first of them.
    words: (usize, Option<(u64, Token)>),
    /// Those words that are numbers with thousands separators.
    grouped: usize,
    has_fraction: bool,
    /// Training cells that found no entry, and for numbers a sample of them.
    pub(super) overflowed: u64,
    sample: (Vec<f32>, Pcg64Mcg),
}

impl Vocabulary {
    pub(super) fn new(name: String, kind: Option<Forced>, cap: usize) -> Self {
        let (entries, words, grouped, has_fraction, overflowed) = Default::default();
        Self {
            name,
            kind,
            cap,
            entries,
            words,
            grouped,
            has_fraction,
            overflowed,
            sample: (Vec::new(), Pcg64Mcg::seed_from_u64(0)),
        }
    }

    /// The token of a cell. It counts only if its row has a `class` to train on.
    pub(super) fn token(&mut self, cell: Cell<'_>, class: Option<u8>) -> Result<u32, Fault> {
        let hash = hash(cell.text());
        if self.entries.get(hash).is_none()
            && let Some(overflow) = self.meet(hash, cell, class.is_some())?
        {
            return Ok(overflow);
        }
        Ok(self.count(hash, class).expect("it has an entry"))
    }

    /// [`Self::token`] for a whole column, of which `first` is the top.
    pub(super) fn tokens(
        &mut self,
        first: Cell<'_>,
        classes: &[Option<u8>],
        tokens: &mut [u32],
    ) -> Result<(), Fault> {
        let hashes: Vec<_> =
            (0..tokens.len()).map(|row| hash_as_spelt(first.rows, row, first.position)).collect();
        for (row, token) in tokens.iter_mut().enumerate() {
            self.entries.prefetch(hashes[(row + AHEAD).min(hashes.len() - 1)]);
            *token = self
                .count(hashes[row], classes[row])
                .map_or_else(|| self.token(Cell { row, ..first }, classes[row]), Ok)?;
        }
        Ok(())
    }

    /// The token of the entry with this `hash`, if there is one.
    #[inline]
    fn count(&mut self, hash: u64, class: Option<u8>) -> Option<u32> {
        let entry = self.entries.get(hash)?;
        entry.counts[usize::from(class == Some(1))] += u64::from(class.is_some());
        Some(entry.token())
    }

    /// Gives a new cell its entry, or else returns its token.
    fn meet(&mut self, hash: u64, cell: Cell<'_>, counts: bool) -> Result<Option<u32>, Fault> {
        let is_numeric =
            self.kind == Some(Forced::Number) || self.has_fraction && 100 * self.words.0 < self.entries.len();
        let is_full = self.entries.len() >= if is_numeric { NUMBERS_KEPT } else { self.cap };
        if is_full {
            self.settle()?;
        }
        let (text, line, mut number) = (cell.text(), cell.rows.line(cell.row), f32::NAN);
        if self.kind == Some(Forced::Number) {
            number = number_of(text, cell.has_decimal_commas, &self.name).map_err(|reason| (line, reason))?;
        } else if self.kind.is_none() && !is_missing(text) {
            match parse_number(text, cell.has_decimal_commas).filter(|value| value.is_finite()) {
                Some(value) => {
                    (number, self.has_fraction) = (coarse(value), self.has_fraction || value.fract() != 0.0)
                }
                None => {
                    (number, self.words.0) = (f32::INFINITY, self.words.0 + 1);
                    self.grouped += usize::from(has_grouped_digits(text));
                    self.words.1.get_or_insert_with(|| (line, Token::new(text)));
                }
            }
        }
        if !is_full {
            return self
                .entries
                .insert(hash, number)
                .map(|()| None)
                .map_err(|error| (line, format!("the vocabulary {error}")));
        }
        self.overflowed += u64::from(counts);
        if self.kind == Some(Forced::Category) {
            return Ok(Some(OVERFLOW | hash as u32));
        }
        let (sample, random) = &mut self.sample;
        if counts && sample.len() < NUMBERS_KEPT {
            sample.push(number);
        } else if counts && let Some(kept) = sample.get_mut(random.random_range(0..self.overflowed) as usize)
        {
            *kept = number;
        }
        Ok(Some(OVERFLOW | number.to_bits() >> 1))
    }

    /// Decides between numbers and categories, if that is still open.
    pub(super) fn settle(&mut self) -> Result<(), Fault> {
        if self.kind.is_some() {
            return Ok(());
        }
        let entries = self.entries.in_order();
        let (values, words) =
            (self.values(&entries), entries.iter().filter(|entry| entry.number.is_infinite()));
        // A word that stands only in a held-out row has no count.
        let in_words: u64 = words.map(|word| word.count().max(1)).sum();
        let in_numbers = values.iter().map(|value| value.1[0] + value.1[1]).sum::<f64>() as u64;
        let has_stray_words =
            values.len() > 10 && in_words <= (in_numbers / 100).max(1) && !is_named_as_id(&self.name);
        let is_number = match &self.words.1 {
            Some((line, word)) if self.grouped == self.words.0 && !is_named_as_id(&self.name) => {
                return Err((
                    *line,
                    format!(
                        "{word} seems to have thousands separators; save the file without them, or give --categorical"
                    ),
                ));
            }
            Some((line, word)) if has_stray_words => {
                return Err((*line, super::encoder::not_a_number(word, &self.name)));
            }
            Some(_) => false,
            None => {
                !values.is_empty()
                    && !is_named_as_id(&self.name)
                    && (self.has_fraction || are_amounts(&values))
            }
        };
        self.kind = Some(if is_number { Forced::Number } else { Forced::Category });
        Ok(())
    }

    /// How a settled column with these `entries` is encoded.
    pub(super) fn conclude(&self, entries: &[Entry]) -> Kind {
        if self.kind == Some(Forced::Number) {
            let values = self.values(entries);
            return Kind::Number { edges: bins(&values).iter().skip(1).map(|bin| bin[0].0).collect() };
        }
        let known =
            entries.iter().filter(|entry| entry.count() >= LEAST_COUNT).map(|entry| entry.hash).collect();
        Kind::category(known, self.overflowed.div_ceil(LEAST_COUNT).min(self.cap as u64) as u32)
    }

    /// The numbers in order, with their rows of each class. Large integers that `f32` cannot tell apart each have
    /// their own place, so that they can still show themselves as IDs.
    fn values(&self, entries: &[Entry]) -> Vec<Value> {
        let weight = self.overflowed as f64 / self.sample.0.len().max(1) as f64;
        let counted = entries
            .iter()
            .filter(|entry| entry.count() > 0)
            .map(|entry| (entry.number, entry.counts.map(|count| count as f64)));
        let mut values: Vec<_> = counted
            .chain(self.sample.0.iter().map(|&number| (number, [weight, 0.0])))
            .filter(|value| value.0.is_finite())
            .collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        values
    }
}

/// A cell, with what is needed to read it or to complain of it.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) rows: &'a Rows,
    pub(super) row: usize,
    pub(super) position: usize,
    pub(super) has_decimal_commas: bool,
}

impl<'a> Cell<'a> {
    pub(super) fn text(self) -> &'a str {
        self.rows.cell(self.row, self.position)
    }
}
