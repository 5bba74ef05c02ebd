//! What the first pass learns of one column, in memory that a cap bounds.

use halfstep_io::Token;
use halfstep_io::records::{Rows, is_missing, parse_number};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::columns::Forced;
use super::encoder::{Kind, coarse, number_of};

/// Marks a token that holds a number or a hash, in the place of an entry's index.
pub(super) const OVERFLOW: u32 = 1 << 31;
/// The entries of a column of fractions, and the size of the sample that stands for its other values.
const NUMBERS_KEPT: usize = 1 << 14;
/// A category that is met less often shares the row of unseen ones, which is how that row gets trained.
const LEAST_COUNT: u64 = 2;
/// Standard deviations by which a dependence of the label must stand out from chance.
const SIGNIFICANT: f64 = 4.0;

/// One distinct cell.
pub(super) struct Entry {
    pub(super) hash: u64,
    /// NaN for a word or a missing value.
    pub(super) number: f32,
    /// For a feature of libsvm or libffm, the size of its largest value.
    pub(super) largest: f32,
    /// The training rows of each class.
    counts: [u32; 2],
}

impl Entry {
    pub(super) fn count(&self) -> u64 {
        u64::from(self.counts[0]) + u64::from(self.counts[1])
    }
}

/// A line, and what is wrong there.
pub(super) type Fault = (u64, String);

pub(super) struct Vocabulary {
    pub(super) name: String,
    kind: Option<Forced>,
    cap: usize,
    tokens: FxHashMap<u64, u32>,
    pub(super) entries: Vec<Entry>,
    /// The entries that are words, and the first of them.
    words: (Vec<u32>, Option<(u64, Token)>),
    has_fraction: bool,
    /// Training cells that found no entry, and for numbers a sample of them.
    pub(super) overflowed: u64,
    sample: (Vec<f32>, Pcg64Mcg),
}

impl Vocabulary {
    pub(super) fn new(name: String, kind: Option<Forced>, cap: usize) -> Self {
        let (tokens, entries, words, has_fraction, overflowed) = Default::default();
        Self {
            name,
            kind,
            cap,
            tokens,
            entries,
            words,
            has_fraction,
            overflowed,
            sample: (Vec::new(), Pcg64Mcg::seed_from_u64(0)),
        }
    }

    /// The token of a cell with this `hash`. It counts only if its row has a `class` to train on.
    #[inline]
    pub(super) fn token(&mut self, hash: u64, cell: Cell<'_>, class: Option<usize>) -> Result<u32, Fault> {
        let token = match self.tokens.get(&hash) {
            Some(&token) => token,
            None => self.meet(hash, cell, class.is_some())?,
        };
        if let (Some(class), Some(entry)) = (class, self.entries.get_mut(token as usize)) {
            entry.counts[class] = entry.counts[class].saturating_add(1);
        }
        Ok(token)
    }

    fn meet(&mut self, hash: u64, cell: Cell<'_>, counts: bool) -> Result<u32, Fault> {
        let is_numeric = self.kind == Some(Forced::Number)
            || self.has_fraction && 100 * self.words.0.len() < self.entries.len();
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
                    self.words.0.push(self.entries.len() as u32);
                    self.words.1.get_or_insert_with(|| (line, Token::new(text)));
                }
            }
        }
        if !is_full {
            self.tokens.insert(hash, self.entries.len() as u32);
            self.entries.push(Entry { hash, number, largest: 0.0, counts: [0; 2] });
            return Ok(self.entries.len() as u32 - 1);
        }
        self.overflowed += u64::from(counts);
        if self.kind == Some(Forced::Category) {
            return Ok(OVERFLOW | hash as u32);
        }
        let (sample, random) = &mut self.sample;
        if counts && sample.len() < NUMBERS_KEPT {
            sample.push(number);
        } else if counts && let Some(kept) = sample.get_mut(random.random_range(0..self.overflowed) as usize)
        {
            *kept = number;
        }
        Ok(OVERFLOW | number.to_bits() >> 1)
    }

    /// Decides between numbers and categories, if that is still open.
    pub(super) fn settle(&mut self) -> Result<(), Fault> {
        if self.kind.is_some() {
            return Ok(());
        }
        let (values, words) = (self.values(), &self.words.0);
        // A word that stands only in a held-out row has no count.
        let in_words: u64 = words.iter().map(|&word| self.entries[word as usize].count().max(1)).sum();
        let in_numbers = values.iter().map(|value| value.1[0] + value.1[1]).sum::<f64>() as u64;
        let has_stray_words =
            values.len() > 10 && in_words <= (in_numbers / 100).max(1) && !is_named_as_id(&self.name);
        let is_number = match &self.words.1 {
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

    /// How a settled column is encoded.
    pub(super) fn conclude(&self) -> Kind {
        if self.kind == Some(Forced::Number) {
            let values = self.values();
            return Kind::Number { edges: bins(&values).iter().skip(1).map(|bin| bin[0].0).collect() };
        }
        let known = self
            .entries
            .iter()
            .filter(|entry| entry.count() >= LEAST_COUNT)
            .map(|entry| entry.hash)
            .collect();
        Kind::category(known, self.overflowed.div_ceil(LEAST_COUNT).min(self.cap as u64) as u32)
    }

    /// The numbers in order, with their rows of each class. Large integers that `f32` cannot tell apart each have
    /// their own place, so that they can still show themselves as IDs.
    fn values(&self) -> Vec<Value> {
        let weight = self.overflowed as f64 / self.sample.0.len().max(1) as f64;
        let counted = self
            .entries
            .iter()
            .filter(|entry| entry.count() > 0)
            .map(|entry| (entry.number, entry.counts.map(f64::from)));
        let mut values: Vec<_> = counted
            .chain(self.sample.0.iter().map(|&number| (number, [weight, 0.0])))
            .filter(|value| !value.0.is_nan())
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

type Value = (f32, [f64; 2]);

/// Bins of about the same size, whose number grows with the rows. A frequent value is a bin of its own.
fn bins(values: &[Value]) -> Vec<&[Value]> {
    let size = |values: &[Value]| values.iter().map(|value| value.1[0] + value.1[1]).sum::<f64>();
    let (count, runs) =
        ((size(values).sqrt() / 4.0).clamp(4.0, 128.0), || values.chunk_by(|a, b| a.0 == b.0));
    // Frequent values take one bin each whatever their size, which leaves smaller bins for the others.
    let least = (0..20)
        .fold(size(values) / count, |least, _| runs().map(|run| size(run).min(least)).sum::<f64>() / count)
        .max(count / 2.0);
    let (mut bins, mut start, mut end, mut filled) = (Vec::new(), 0, 0, 0.0);
    for run in runs() {
        if start < end && (filled >= least || size(run) >= least) {
            bins.push(&values[start..end]);
            (start, filled) = (end, 0.0);
        }
        (end, filled) = (end + run.len(), filled + size(run));
    }
    bins.extend((start < end).then(|| &values[start..end]));
    bins
}

/// Whether integers are amounts and not IDs. The label depends on an amount through its order, and on an ID through
/// the value itself.
fn are_amounts(values: &[Value]) -> bool {
    let total = |values: &[Value]| {
        values.iter().fold([0.0; 2], |sum, value| [sum[0] + value.1[0], sum[1] + value.1[1]])
    };
    let (all, bins, distinct) = (total(values), bins(values), values.len() as f64);
    let (rows, span) = (all[0] + all[1], f64::from(values[values.len() - 1].0 - values[0].0));
    if rows == distinct && distinct > 20.0 && span < 2.5 * distinct {
        // They number the rows.
        return false;
    }
    if values[0].0 < -1.0 || 2 * bins.len() > values.len() || rows < 1.5 * distinct {
        return true;
    }
    // Pearson's statistic of some groups' classes against those of their whole, beyond its mean under chance.
    let excess = |groups: &mut dyn ExactSizeIterator<Item = [f64; 2]>, whole: [f64; 2]| {
        let (rate, freedom) = (whole[1] / (whole[0] + whole[1]), groups.len() as f64 - 1.0);
        let term =
            |[a, b]: [f64; 2]| (b - (a + b) * rate) * (b - (a + b) * rate) / ((a + b) * rate * (1.0 - rate));
        if rate > 0.0 && rate < 1.0 { (groups.map(term).sum::<f64>() - freedom, freedom) } else { (0.0, 0.0) }
    };
    let between = excess(&mut bins.iter().map(|bin| total(bin)), all);
    let within = bins
        .iter()
        .map(|bin| excess(&mut bin.iter().map(|value| value.1), total(bin)))
        .fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    let stands_out = |(excess, freedom): (f64, f64)| excess > SIGNIFICANT * (2.0 * freedom).sqrt();
    stands_out(between) && !(stands_out(within) && within.0 > 0.05 * between.0)
}

fn is_named_as_id(name: &str) -> bool {
    let last_word = name
        .rsplit(|c: char| !c.is_alphabetic())
        .find(|word| !word.is_empty())
        .unwrap_or_default()
        .to_lowercase();
    ["id", "uid", "userid", "itemid", "zip", "code", "hash"].contains(&&*last_word)
        || name.ends_with("Id")
        || name.strip_suffix("ID").is_some_and(|rest| rest.ends_with(char::is_lowercase))
}
