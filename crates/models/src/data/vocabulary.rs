//! What the first pass learns of one column, in memory that a cap bounds.

use std::path::Path;

use halfstep_io::records::{Cell, Rows, room};
use halfstep_io::{MemoryError, Token};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::bins::Value;
use super::entries::{Entries, Entry};
use super::field::OVERFLOW;
use super::hashing::{hash, hash_as_spelt};
use super::inference::{Profile, StrayWord, Use};
use super::table::Origin;
use super::texts::Texts;
use super::values::{Found, Scale, ValueReader, WORD};
use super::{AHEAD, ColumnFormat, Version, moment};
use crate::Error;

/// The entries of a column of fractions, and the size of the sample that stands for its other values.
const NUMBERS_KEPT: usize = 1 << 14;

/// Why a column cannot be read.
pub(super) enum Fault {
    /// A line, and what is wrong there.
    Cell(u64, String),
    Other(Error),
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
            Self::Other(_) => None,
        }
    }

    pub(super) fn at(self, origin: &Origin) -> Error {
        match self {
            Self::Cell(line, reason) => origin.refuse_at(line, reason),
            Self::Other(error) => error,
        }
    }

    /// For one that was found after the inputs of the data with this `title` were read.
    pub(super) fn of_data(self, title: &Path) -> Error {
        match self {
            Self::Cell(line, reason) => Error::data(title, line, reason),
            Self::Other(error) => error,
        }
    }
}

impl From<MemoryError> for Fault {
    fn from(error: MemoryError) -> Self {
        Self::Other(error.into())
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
    /// Whether a row has any number of its values.
    pub(super) is_bag: bool,
    pub(super) entries: Entries,
    /// The entries by their tokens, once it is closed.
    pub(super) closed: Vec<Entry>,
    /// The text of each entry, by its token.
    pub(super) texts: Texts,
    /// Categories that get an entry even beyond the cap.
    reserved: FxHashSet<u64>,
    /// The entries that are words.
    distinct_words: usize,
    /// The first word, and its line.
    pub(super) first_word: Option<(String, u64)>,
    /// The input that this word is in, once that has ended.
    pub(super) origin_of_word: Option<Origin>,
    /// What its reader has assumed.
    note: Option<String>,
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
            is_bag: false,
            entries: Entries::default(),
            closed: Vec::new(),
            texts: Texts::default(),
            reserved: FxHashSet::default(),
            distinct_words: 0,
            first_word: None,
            origin_of_word: None,
            note: None,
            overflowed: 0,
            sample: Vec::new(),
            random: Pcg64Mcg::seed_from_u64(0),
            hasher: Xxh3Default::new(),
        }
    }

    pub(super) fn of_bag(name: String, policy: Policy) -> Self {
        Self { is_bag: true, ..Self::new(name, Some(Use::Category), policy, None) }
    }

    /// Keeps room for these `known` categories, beside that for new ones.
    pub(super) fn reserve(&mut self, known: &[u64]) -> Result<(), MemoryError> {
        room::require(32 * known.len())?;
        self.reserved = known.iter().copied().collect();
        self.policy.cap += known.len();
        Ok(())
    }

    /// Gives these `known` categories their entries, and leaves room for no other.
    pub(super) fn close_with(&mut self, known: &[u64]) -> Result<(), MemoryError> {
        self.policy.cap = known.len();
        self.entries.reserve(known.len())?;
        known.iter().try_for_each(|&hash| self.entries.insert(hash, f32::NAN))
    }

    pub(super) fn scale(&self) -> Scale {
        self.reader.as_ref().map_or(Scale::Amount, ValueReader::scale)
    }

    /// The token of a cell. It counts only if its row has a `class` to train on.
    fn token(&mut self, cell: Cell<'_>, class: Option<u8>) -> Result<u32, Fault> {
        let hash = match &mut self.reader {
            Some(reader) => reader.hash(cell),
            None => hash(cell.text()),
        };
        if let Some(token) = self.count(hash, class) {
            return Ok(token);
        }
        let has_room = self.has_room_for(hash)?;
        let number = self.number(cell)?;
        Ok(self.meet(has_room, hash, cell.text(), number, class)?)
    }

    /// [`Self::token`] for a value in a bag, whose `text` has this `hash`.
    pub(super) fn token_of_text(&mut self, hash: u64, text: &str, class: Option<u8>) -> Result<u32, Fault> {
        if let Some(token) = self.count(hash, class) {
            return Ok(token);
        }
        let has_room = self.has_room_for(hash)?;
        Ok(self.meet(has_room, hash, text, f32::NAN, class)?)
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

    /// Whether a new cell can have an entry. If not, the column is settled now.
    fn has_room_for(&mut self, hash: u64) -> Result<bool, Fault> {
        if !self.is_full() || self.reserved.contains(&hash) {
            return Ok(true);
        }
        if self.usage.is_none() {
            // The token of a cell without an entry holds a number or a hash, and not both.
            self.policy.allows_both = false;
            self.settle()?;
        }
        Ok(false)
    }

    /// The token of a new cell.
    fn meet(
        &mut self,
        has_room: bool,
        hash: u64,
        text: &str,
        number: f32,
        class: Option<u8>,
    ) -> Result<u32, MemoryError> {
        if has_room {
            self.entries.insert(hash, number)?;
            self.texts.push(text)?;
            return Ok(self.count(hash, class).expect("it has an entry"));
        }
        self.overflowed += u64::from(class.is_some());
        if self.usage == Some(Use::Category) {
            return Ok(OVERFLOW | hash as u32);
        }
        if class.is_some() {
            self.keep_in_sample(number)?;
        }
        Ok(OVERFLOW | number.to_bits() >> 1)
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
            self.first_word.get_or_insert_with(|| (Token::new(cell.text()).as_str().to_owned(), cell.line()));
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
            let fault = Fault::word(*line, &Token::new(word), &self.name, reader.scale());
            match &self.origin_of_word {
                Some(origin) => Fault::Other(fault.at(origin)),
                None => fault,
            }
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
    fn used_reader(&self) -> Option<&ValueReader> {
        self.reader.as_ref().filter(|reader| self.usage != Some(Use::Category) || reader.signs.has_groups)
    }

    /// How its cells have been read.
    pub(super) fn format(&self) -> ColumnFormat {
        let Some(reader) = self.used_reader() else { return ColumnFormat::default() };
        let has_groups = reader.signs.has_groups;
        ColumnFormat { scale: reader.scale(), conventions: reader.conventions(), has_groups, fields: 0..0 }
    }

    /// The error if the input at `origin` has shown that earlier cells were misread. Among words that does not matter.
    pub(super) fn contradiction(&self, origin: &Origin) -> Option<Error> {
        let reader = self
            .used_reader()
            .filter(|_| self.usage.is_some() || 2 * self.distinct_words < self.entries.len())?;
        reader.contradiction(&self.name).map(|(line, reason)| origin.refuse_at(line, reason))
    }

    /// Remembers what has come of the input at `origin`.
    pub(super) fn end_input(&mut self, origin: &Origin) {
        if self.first_word.is_some() {
            self.origin_of_word.get_or_insert_with(|| origin.clone());
        }
        let note = self.reader.as_ref().and_then(|reader| reader.note(&self.name));
        self.note = note.map(|note| self.note.take().unwrap_or_else(|| origin.note(&note)));
    }

    /// What a user should be told of how a settled column was read.
    pub(super) fn take_note(&mut self) -> Option<String> {
        self.note.take().filter(|_| self.used_reader().is_some())
    }

    /// From now on it reads rows to validate on.
    pub(super) fn end_training(&mut self) {
        self.reader = self.used_reader().cloned();
        self.reader.iter_mut().for_each(ValueReader::end_training);
    }

    /// Lists its entries, and takes no more.
    pub(super) fn close(&mut self) -> Result<(), MemoryError> {
        self.closed = std::mem::take(&mut self.entries).in_order()?;
        Ok(())
    }
}

/// What a rank tells the others of its vocabulary, beside the entries.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    usage: Option<Use>,
    found: Option<Found>,
    first_word: Option<(String, u64)>,
    pub(super) overflowed: u64,
}

/// Merging the vocabularies of several ranks.
impl Vocabulary {
    pub(super) fn summary(&self) -> Summary {
        let found = self.reader.as_ref().map(ValueReader::found);
        Summary { usage: self.usage, found, first_word: self.first_word.clone(), overflowed: self.overflowed }
    }

    /// An empty vocabulary for the entries of all ranks, unless their `summaries` contradict each other.
    pub(super) fn merged(&self, summaries: &[Summary]) -> Option<Self> {
        let mut all = Self::new(self.name.clone(), None, self.policy, self.reader.clone());
        all.is_bag = self.is_bag;
        all.reserved.clone_from(&self.reserved);
        all.first_word = summaries.iter().find_map(|summary| summary.first_word.clone());
        all.usage = summaries.iter().find_map(|summary| summary.usage);
        all.policy.allows_both &= all.usage.is_none();
        for summary in summaries {
            let has_same_usage = summary.usage.is_none() || summary.usage == all.usage;
            let reads_alike =
                all.reader.as_mut().zip(summary.found).is_none_or(|(reader, found)| reader.adopt(found));
            if !has_same_usage || !reads_alike {
                return None;
            }
        }
        if all.usage == Some(Use::Number) && all.first_word.is_some() { None } else { Some(all) }
    }

    /// Adds an `entry` of some rank.
    pub(super) fn absorb(&mut self, entry: &Entry, text: &str) -> Result<(), MemoryError> {
        if self.entries.get(entry.hash).is_none() {
            // A stray word fails again when the column is settled for good.
            if !self.has_room_for(entry.hash).unwrap_or(true) {
                return self.absorb_overflow(&[entry.number], entry.count());
            }
            self.entries.insert(entry.hash, entry.number)?;
            self.texts.push(text)?;
            self.distinct_words += usize::from(entry.number == WORD);
        }
        let own = self.entries.get(entry.hash).expect("it has an entry");
        own.counts = [own.counts[0] + entry.counts[0], own.counts[1] + entry.counts[1]];
        if self.is_bag {
            own.number = own.number.max(entry.number);
        }
        Ok(())
    }

    /// Adds so many `cells` without an entry, of whose numbers this is a `sample`.
    pub(super) fn absorb_overflow(&mut self, sample: &[f32], cells: u64) -> Result<(), MemoryError> {
        if self.usage == Some(Use::Category) || sample.is_empty() {
            self.overflowed += cells;
            return Ok(());
        }
        for number in sample.iter().cycle().take(cells as usize) {
            self.overflowed += 1;
            self.keep_in_sample(*number)?;
        }
        Ok(())
    }
}
