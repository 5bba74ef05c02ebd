//! The fields of a settled column: its number, its category, and the weekday and hour of a time.

use std::collections::BTreeSet;

use halfstep_io::MemoryError;
use halfstep_io::records::room;

use super::bins::bins;
use super::entries::Entry;
use super::field::{Field, Kind, Source};
use super::hashing::HASH_OF_MISSING;
use super::inference::Use;
use super::texts::Texts;
use super::values::{Scale, WORD};
use super::vocabulary::Vocabulary;

/// A category that is met less often shares the row of unseen ones, which is how that row gets trained.
pub(super) const LEAST_COUNT: u64 = 2;

impl Vocabulary {
    /// The fields of the `column` with these `entries`. The first is the one that reports go by.
    pub(super) fn fields(&self, column: usize, entries: &[Entry]) -> Result<Vec<Field>, MemoryError> {
        let usage = self.usage.expect("it is settled");
        let is_time = self.scale() != Scale::Amount;
        let field = |source, kind| Field::new(self.name.clone(), column, source, kind);
        let mut fields = Vec::new();
        if usage != Use::Category {
            let values = self.values(entries)?;
            let edges = bins(&values).iter().skip(1).map(|bin| bin[0].0).collect();
            fields.push(field(if is_time { Source::Time } else { Source::Cell }, Kind::Number { edges }));
        }
        if usage != Use::Category && is_time {
            for source in [Source::Weekday, Source::Hour] {
                let keys = self.calendar_keys(source, entries);
                if keys.len() > 1 {
                    fields.push(field(source, Kind::category(&keys, 0)?));
                }
            }
        }
        if !matches!(usage, Use::Number | Use::NumberOrWord) || self.first_word.is_some() {
            let (keys, names) = self.categories(usage, entries)?;
            let of_text = Field {
                names,
                is_bag: self.is_bag,
                ..field(Source::Cell, Kind::category(&keys, self.buckets())?)
            };
            fields.insert(if usage.is_number() { fields.len() } else { 0 }, of_text);
        }
        for field in &mut fields {
            field.usual_gaps = self.share_of_gaps(field, entries);
        }
        Ok(fields)
    }

    /// The weekdays or the hours that its times have, in order.
    pub(super) fn calendar_keys(&self, source: Source, entries: &[Entry]) -> Vec<u64> {
        let keys: BTreeSet<_> = self.numbers(entries).filter_map(|value| source.key(0, value.0)).collect();
        keys.into_iter().collect()
    }

    /// The rows that its categories without an entry share.
    pub(super) fn buckets(&self) -> u32 {
        let hashed = if self.usage == Some(Use::Category) { self.overflowed } else { 0 };
        hashed.div_ceil(LEAST_COUNT).min(self.policy.cap as u64) as u32
    }

    /// The hashes and the texts of the categories that get a row.
    fn categories(&self, usage: Use, entries: &[Entry]) -> Result<(Vec<u64>, Texts), MemoryError> {
        let is_category = |entry: &Entry| match usage {
            Use::Category => true,
            Use::Both { .. } => !entry.number.is_nan(),
            Use::Number | Use::NumberOrWord => entry.number == WORD,
        };
        let mut keys = Vec::new();
        let mut names = Texts::default();
        room::reserve(&mut keys, entries.len())?;
        for (entry, text) in entries.iter().zip(self.texts.iter()) {
            if entry.count() >= LEAST_COUNT && is_category(entry) {
                keys.push(entry.hash);
                names.push(text)?;
            }
        }
        Ok((keys, names))
    }

    /// The share of the training cells that tell a `field` nothing.
    fn share_of_gaps(&self, field: &Field, entries: &[Entry]) -> f32 {
        let mut gaps = 0.0;
        let mut all = self.overflowed as f64;
        for entry in entries {
            all += entry.count() as f64;
            if field.is_gap(entry.hash, entry.number) {
                gaps += entry.count() as f64;
            }
        }
        let sampled_gaps =
            self.sample.iter().filter(|&&number| field.is_gap(HASH_OF_MISSING, number)).count();
        let share_of_overflowed =
            if self.sample.is_empty() { 1.0 } else { sampled_gaps as f64 / self.sample.len() as f64 };
        ((gaps + share_of_overflowed * self.overflowed as f64) / all.max(1.0)) as f32
    }
}
