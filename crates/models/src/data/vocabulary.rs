//! What the first pass learns of one column, in memory that a cap bounds.

use std::path::Path;

use halfstep_io::records::{Cell, Rows, room};
use halfstep_io::{MemoryError, Token};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::Xxh3Default;

use super::bins::Value;
use super::entries::{Entries, Entry};
use super::field::OVERFLOW;
use super::hashing::{hash, hash_as_spelt};
use super::inference::{Profile, StrayWord, Use};
use super::values::{Scale, ValueReader, WORD};
use super::{AHEAD, Version, moment};
use crate::Error;

/// The entries of a column of fractions, and the size of the sample that stands for its other values.
const NUMBERS_KEPT: usize = 1 << 14;

/// Why a column cannot be read.
pub(super) enum Fault {
    /// A line, and what is wrong there.
    Cell(u64, String),
    Memory(MemoryError),
}

impl Fault {
    /// A word in a `column` of this `scale`.
    pub(super) fn word(line: u64, word: &Token, column: &str, scale: Scale) -> Self {
        let expected = match scale {
            Scale::Amount => "a number",
            Scale::Time { has_dates: true, .. } => "a date",
            Scale::Time { has_dates: false, .. } => "a time of day",
        };
        let reason = format!(
            "{word} is not {expected}, as the other values of {} are; \
             training with --categorical takes a column as categories",
            Token::new(column)
        );
        Self::Cell(line, reason)
    }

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

/// What holds for all vocabularies of a file.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub(super) version: Version,
    /// The most entries.
    pub(super) cap: usize,
    /// Whether a doubtful column may be encoded both as numbers and as categories.
    pub(super) allows_both: bool,
}

pub(super) struct Vocabulary {
    pub(super) name: String,
    /// `None` until it is settled.
    pub(super) usage: Option<Use>,
    pub(super) policy: Policy,
    /// `None` for a column whose cells are only ever text.
    pub(super) reader: Option<ValueReader>,
    pub(super) entries: Entries,
    /// Categories that get an entry even beyond the cap.
    reserved: FxHashSet<u64>,
    /// The entries that are words.
    distinct_words: usize,
    /// The first word, and its line.
    pub(super) first_word: Option<(Token, u64)>,
    /// Training cells that found no entry.
    pub(super) overflowed: u64,
    /// A sample of their numbers.
    pub(super) sample: Vec<f32>,
    random: Pcg64Mcg,
    /// Takes the hash of every cell of a column, for the data's fingerprint.
    pub(super) hasher: Xxh3Default,
}

impl Vocabulary {
    pub(super) fn new(name: String, usage: Option<Use>, policy: Policy, reader: Option<ValueReader>) -> Self {
        Self {
            name,
            usage,
            policy,
            reader,
            entries: Entries::default(),
            reserved: FxHashSet::default(),
            distinct_words: 0,
            first_word: None,
            overflowed: 0,
            sample: Vec::new(),
            random: Pcg64Mcg::seed_from_u64(0),
            hasher: Xxh3Default::new(),
        }
    }

    /// For a column whose encoding is known: makes room for these categories, and for no other.
    pub(super) fn reserve(&mut self, known: impl ExactSizeIterator<Item = u64>) -> Result<(), MemoryError> {
        if self.usage != Some(Use::Category) {
            room::require(32 * known.len())?;
            self.reserved = known.collect();
            return Ok(());
        }
        self.policy.cap = known.len();
        self.entries.reserve(known.len())?;
        known.into_iter().try_for_each(|hash| self.entries.insert(hash, f32::NAN))
    }

    pub(super) fn scale(&self) -> Scale {
        self.reader.as_ref().map_or(Scale::Amount, ValueReader::scale)
    }

    /// The token of a cell. It counts only if its row has a `class` to train on.
    pub(super) fn token(&mut self, cell: Cell<'_>, class: Option<u8>) -> Result<u32, Fault> {
        let hash = match &mut self.reader {
            Some(reader) => reader.hash(cell),
            None => hash(cell.text()),
        };
        if self.entries.get(hash).is_none()
            && let Some(overflow) = self.meet(hash, cell, class.is_some())?
        {
            return Ok(overflow);
        }
        Ok(self.count(hash, class).expect("it has an entry"))
    }

    /// [`Self::token`] for the whole column at `position`.
    pub(super) fn tokens(
        &mut self,
        rows: &Rows,
        position: usize,
        classes: &[Option<u8>],
        tokens: &mut [u32],
    ) -> Result<(), Fault> {
        // Thousands of columns may follow one that has run out of memory, and each allocates a little.
        room::require(0)?;
        let hashes: Vec<_> = (0..tokens.len()).map(|row| hash_as_spelt(rows, row, position)).collect();
        self.hasher.update(bytemuck::cast_slice(&hashes));
        for (row, token) in tokens.iter_mut().enumerate() {
            self.entries.prefetch(hashes[(row + AHEAD).min(hashes.len() - 1)]);
            *token = match self.count(hashes[row], classes[row]) {
                Some(known) => known,
                None => self.token(rows.at(row, position), classes[row])?,
            };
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
        let is_full = self.is_full() && !self.reserved.contains(&hash);
        if is_full && self.usage.is_none() {
            // The token of a cell without an entry holds a number or a hash, and not both.
            self.policy.allows_both = false;
            self.settle()?;
        }
        let number = self.number(cell)?;
        if !is_full {
            self.entries.insert(hash, number)?;
            return Ok(None);
        }
        self.overflowed += u64::from(counts);
        if self.usage == Some(Use::Category) {
            return Ok(Some(OVERFLOW | hash as u32));
        }
        if counts {
            self.keep_in_sample(number)?;
        }
        Ok(Some(OVERFLOW | number.to_bits() >> 1))
    }

    fn is_full(&self) -> bool {
        let signs = self.reader.as_ref().map(|reader| reader.signs).unwrap_or_default();
        let has_few_words = 100 * self.distinct_words < self.entries.len();
        let is_numeric = match self.usage {
            Some(Use::Number | Use::NumberOrWord) => true,
            // A column of categories never closes early, or a frequent category could come too late for an entry.
            Some(_) if self.policy.version != Version::One => false,
            _ => (signs.has_fraction || signs.has_unit) && has_few_words,
        };
        self.entries.len() >= if is_numeric { NUMBERS_KEPT } else { self.policy.cap }
    }

    fn number(&mut self, cell: Cell<'_>) -> Result<f32, Fault> {
        let Some(reader) = self.reader.as_mut().filter(|_| self.usage != Some(Use::Category)) else {
            return Ok(f32::NAN);
        };
        let number = reader.number(cell);
        if number == WORD {
            if self.usage == Some(Use::Number) {
                return Err(Fault::word(cell.line(), &Token::new(cell.text()), &self.name, self.scale()));
            }
            self.distinct_words += 1;
            self.first_word.get_or_insert_with(|| (Token::new(cell.text()), cell.line()));
        }
        Ok(number)
    }

    /// Reservoir sampling.
    fn keep_in_sample(&mut self, number: f32) -> Result<(), MemoryError> {
        if self.sample.len() < NUMBERS_KEPT {
            room::reserve(&mut self.sample, 1)?;
            self.sample.push(number);
        } else if let Some(kept) = self.sample.get_mut(self.random.random_range(0..self.overflowed) as usize)
        {
            *kept = number;
        }
        Ok(())
    }

    /// Decides between numbers and categories, if that is still open.
    pub(super) fn settle(&mut self) -> Result<(), Fault> {
        let Some(reader) = self.reader.as_ref().filter(|_| self.usage.is_none()) else { return Ok(()) };
        let entries = self.entries.in_order()?;
        let words = entries.iter().filter(|entry| entry.number == WORD);
        let profile = Profile {
            name: &self.name,
            scale: reader.scale(),
            signs: reader.signs,
            values: &self.values(&entries)?,
            distinct_words: self.distinct_words,
            // A word that stands only in a held-out row has no count.
            rows_with_words: words.map(|word| word.count().max(1)).sum(),
        };
        let inferred = match self.policy.version {
            Version::One => profile.infer_as_version_1(),
            Version::Two => profile.infer(self.policy.allows_both),
        };
        self.usage = Some(inferred.map_err(|StrayWord| {
            let (word, line) = self.first_word.as_ref().expect("a word has been met");
            Fault::word(*line, word, &self.name, reader.scale())
        })?);
        Ok(())
    }

    /// The numbers in order, with their rows of each class. Large integers that `f32` cannot tell apart each have
    /// their own place, so that they can still show themselves as IDs.
    pub(super) fn values(&self, entries: &[Entry]) -> Result<Vec<Value>, MemoryError> {
        let is_time = self.scale() != Scale::Amount;
        let mut values = Vec::new();
        for (number, rows) in self.numbers(entries).filter(|value| value.0.is_finite()) {
            room::reserve(&mut values, 1)?;
            values.push((if is_time { moment::seconds(number) } else { number }, rows));
        }
        // A stable sort allocates up to a copy of its values.
        room::require(size_of_val(&values[..]))?;
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(values)
    }

    /// The numbers of the training cells. The sample stands for those that overflowed.
    pub(super) fn numbers(&self, entries: &[Entry]) -> impl Iterator<Item = Value> {
        let weight = self.overflowed as f64 / self.sample.len().max(1) as f64;
        let counted = entries.iter().filter(|entry| entry.count() > 0);
        let counted = counted.map(|entry| (entry.number, entry.counts.map(|count| count as f64)));
        counted.chain(self.sample.iter().map(move |&number| (number, [weight, 0.0])))
    }

    /// Its reader, if what that has decided matters to the encoding.
    pub(super) fn used_reader(&self) -> Option<&ValueReader> {
        self.reader.as_ref().filter(|reader| self.usage != Some(Use::Category) || reader.signs.has_groups)
    }
}
