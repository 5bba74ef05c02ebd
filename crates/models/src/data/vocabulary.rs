//! What the first pass learns of one column, in memory that a cap bounds.

use std::path::Path;

use halfstep_io::records::{Rows, has_grouped_digits, is_missing, parse_number, room};
use halfstep_io::{MemoryError, Token};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use xxhash_rust::xxh3::Xxh3Default;

use super::AHEAD;
use super::columns::Forced;
use super::encoder::{Field, Kind, OVERFLOW, coarse, hash, hash_as_spelt, number_of};
use super::entries::{Entries, Entry};
use super::inference::{Value, are_amounts, bins, is_named_as_id};
use crate::Error;

/// The entries of a column of fractions, and the size of the sample that stands for its other values.
const NUMBERS_KEPT: usize = 1 << 14;
/// A category that is met less often shares the row of unseen ones, which is how that row gets trained.
const LEAST_COUNT: u64 = 2;

/// Why a column cannot be read.
pub(super) enum Fault {
    /// A line, and what is wrong there.
    Cell(u64, String),
    Memory(MemoryError),
}

impl Fault {
    /// The line of a faulty cell.
    pub(super) fn line(&self) -> Option<u64> {
        match self {
            Self::Cell(line, _) => Some(*line),
            Self::Memory(_) => None,
        }
    }

    pub(super) fn in_file(self, path: &Path) -> Error {
        match self {
            Self::Cell(line, reason) => Error::data(path, line, reason),
            Self::Memory(error) => error.into(),
        }
    }
}

impl From<MemoryError> for Fault {
    fn from(error: MemoryError) -> Self {
        Self::Memory(error)
    }
}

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
    /// Takes the hash of every cell of a column, for the data's fingerprint.
    pub(super) hasher: Xxh3Default,
}

impl Vocabulary {
    pub(super) fn new(name: String, kind: Option<Forced>, cap: usize) -> Self {
        Self {
            name,
            kind,
            cap,
            entries: Entries::default(),
            words: (0, None),
            grouped: 0,
            has_fraction: false,
            overflowed: 0,
            sample: (Vec::new(), Pcg64Mcg::seed_from_u64(0)),
            hasher: Xxh3Default::new(),
        }
    }

    /// For a field whose encoding is known. It has an entry for each known category, and room for no other.
    pub(super) fn of_field(field: &Field) -> Result<Self, MemoryError> {
        let Kind::Category { numbers, .. } = &field.kind else {
            return Ok(Self::new(field.name.clone(), Some(Forced::Number), NUMBERS_KEPT));
        };
        let mut vocabulary = Self::new(field.name.clone(), Some(Forced::Category), numbers.len());
        vocabulary.entries.reserve(numbers.len())?;
        for &hash in numbers.keys() {
            vocabulary.entries.insert(hash, f32::NAN)?;
        }
        Ok(vocabulary)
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
        // Thousands of columns may follow one that has run out of memory, and each allocates a little.
        room::require(0)?;
        let hashes: Vec<_> =
            (0..tokens.len()).map(|row| hash_as_spelt(first.rows, row, first.position)).collect();
        self.hasher.update(bytemuck::cast_slice(&hashes));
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
            number = number_of(text, cell.has_decimal_commas, &self.name)
                .map_err(|reason| Fault::Cell(line, reason))?;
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
            self.entries.insert(hash, number)?;
            return Ok(None);
        }
        self.overflowed += u64::from(counts);
        if self.kind == Some(Forced::Category) {
            return Ok(Some(OVERFLOW | hash as u32));
        }
        let (sample, random) = &mut self.sample;
        if counts && sample.len() < NUMBERS_KEPT {
            room::reserve(sample, 1)?;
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
        let entries = self.entries.in_order()?;
        let values = self.values(&entries)?;
        let words = entries.iter().filter(|entry| entry.number.is_infinite());
        // A word that stands only in a held-out row has no count.
        let in_words: u64 = words.map(|word| word.count().max(1)).sum();
        let in_numbers = values.iter().map(|value| value.1[0] + value.1[1]).sum::<f64>() as u64;
        let has_stray_words =
            values.len() > 10 && in_words <= (in_numbers / 100).max(1) && !is_named_as_id(&self.name);
        let is_number = match &self.words.1 {
            Some((line, word)) if self.grouped == self.words.0 && !is_named_as_id(&self.name) => {
                return Err(Fault::Cell(
                    *line,
                    format!(
                        "{word} seems to have thousands separators; save the file without them, \
                         or give --categorical"
                    ),
                ));
            }
            Some((line, word)) if has_stray_words => {
                return Err(Fault::Cell(*line, super::encoder::not_a_number(word, &self.name)));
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
    pub(super) fn conclude(&self, entries: &[Entry]) -> Result<Kind, MemoryError> {
        if self.kind == Some(Forced::Number) {
            let values = self.values(entries)?;
            return Ok(Kind::Number { edges: bins(&values).iter().skip(1).map(|bin| bin[0].0).collect() });
        }
        let mut known = Vec::new();
        room::reserve(&mut known, entries.len())?;
        known.extend(entries.iter().filter(|entry| entry.count() >= LEAST_COUNT).map(|entry| entry.hash));
        Kind::category(&known, self.overflowed.div_ceil(LEAST_COUNT).min(self.cap as u64) as u32)
    }

    /// The numbers in order, with their rows of each class. Large integers that `f32` cannot tell apart each have
    /// their own place, so that they can still show themselves as IDs.
    fn values(&self, entries: &[Entry]) -> Result<Vec<Value>, MemoryError> {
        let weight = self.overflowed as f64 / self.sample.0.len().max(1) as f64;
        let counted = entries
            .iter()
            .filter(|entry| entry.count() > 0)
            .map(|entry| (entry.number, entry.counts.map(|count| count as f64)));
        let sampled = self.sample.0.iter().map(|&number| (number, [weight, 0.0]));
        let mut values = Vec::new();
        for value in counted.chain(sampled).filter(|value| value.0.is_finite()) {
            room::reserve(&mut values, 1)?;
            values.push(value);
        }
        // A stable sort allocates up to a copy of its values.
        room::require(size_of_val(&values[..]))?;
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(values)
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
