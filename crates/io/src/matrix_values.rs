//! The values of one matrix in text, whose decimal marks must agree.

use crate::error::{Fault, ReadErrorKind, Token};
use crate::notation::{Evidence, Example, Mark, Meaning, Spelling, in_thousands};
use crate::number::{self, split_complex};
use crate::records::room;

/// Parses the values of one file. A lone `1,234` could mean two things, so it is read with a decimal mark at first,
/// and the marks of all values are weighed at the end.
#[derive(Default)]
pub(crate) struct Numbers {
    reads_groups: bool,
    evidence: Evidence,
    /// The values so far.
    count: usize,
    /// For each mark, a bit for each value that is doubtful with it.
    doubtful: [Vec<u64>; 2],
}

impl Numbers {
    /// For a format that spreadsheets write, and that may therefore have thousands separators.
    pub fn with_groups() -> Self {
        Self { reads_groups: true, ..Self::default() }
    }

    /// The finite value of `token`.
    pub fn parse(&mut self, token: &str, line: u64) -> Result<f64, Fault> {
        self.count += 1;
        if self.evidence.of(Mark::Point).decimal.is_some()
            && let Ok(value) = token.parse::<f64>()
            && value.is_finite()
        {
            return Ok(value);
        }
        // A plain space may be meant to separate two values.
        let spelling = match number::parse(token) {
            Some(value) => Some(Spelling::of_ungrouped(token, value)),
            None if self.reads_groups && !token.contains(' ') => Spelling::of_grouped(token),
            None => None,
        };
        let spelling =
            spelling.filter(|own| own.value.is_finite()).ok_or_else(|| diagnose(token).at(line))?;
        self.refuse_contradiction(spelling, token).map_err(|kind| kind.at(line))?;
        self.evidence.add(spelling, token, line);
        if let Some(mark) = spelling.doubtful.filter(|_| self.reads_groups) {
            let place = self.count - 1;
            let bits = &mut self.doubtful[mark as usize];
            let words = place / 64 + 1;
            room::reserve(bits, words - bits.len())?;
            bits.resize(words, 0);
            bits[place / 64] |= 1 << (place % 64);
        }
        Ok(spelling.value)
    }

    /// The parts of `token`, of which a real one has no second.
    pub fn parse_entry(&mut self, token: &str, line: u64) -> Result<(f64, Option<f64>), Fault> {
        match split_complex(token) {
            Some([real, imaginary]) => Ok((self.parse(&real, line)?, Some(self.parse(&imaginary, line)?))),
            None => Ok((self.parse(token, line)?, None)),
        }
    }

    /// Ends a file whose `values` are those that were parsed, in their order. It corrects those with thousands
    /// separators, and returns notes on its decisions. Semicolons come from places that write decimal commas.
    pub fn settle(&self, values: &mut [f64], has_semicolons: bool) -> Result<Vec<String>, Fault> {
        let mut notes = Vec::new();
        for mark in Mark::ALL {
            let Some(Example { token, line }) = &self.evidence.of(mark).doubtful else { continue };
            match self.evidence.shown(mark) {
                Some(Meaning::Decimal) => {}
                // Complex values are not in the order of their parts.
                Some(Meaning::Thousands) if values.len() != self.count => {
                    return Err(ReadErrorKind::GroupedDigits(token.clone()).at(*line));
                }
                Some(Meaning::Thousands) => {
                    self.multiply_doubtful(mark, values);
                    notes.push(format!("{token} on line {line} is taken to have a thousands separator"));
                }
                None => notes.extend(self.settle_unshown(mark, has_semicolons)?),
            }
        }
        Ok(notes)
    }

    /// [`Self::settle`] for a format without thousands separators.
    pub fn refuse_doubtful_comma(&self) -> Result<(), Fault> {
        self.settle(&mut [], false).map(drop)
    }

    /// For a `mark` all of whose uses are doubtful. It stays a decimal mark, unless that is too unsure.
    fn settle_unshown(&self, mark: Mark, has_semicolons: bool) -> Result<Option<String>, Fault> {
        let other = self.evidence.of(mark.other());
        let Some(own) = self.evidence.of(mark).doubtful.as_ref().filter(|_| other.thousands.is_none()) else {
            return Ok(None);
        };
        let Example { token, line } = own;
        if let Some(other) = other.decimal.as_ref().or(other.doubtful.as_ref()) {
            return Err(mixed_marks(token.clone(), other).at(*line));
        }
        if mark == Mark::Comma && !has_semicolons {
            return Err(ReadErrorKind::AmbiguousComma(token.clone()).at(*line));
        }
        let is_unsure = has_semicolons || self.reads_groups && self.evidence.suggests_thousands(mark);
        let note =
            format!("{token} on line {line} is taken to have a decimal mark, not a thousands separator");
        Ok(Some(note).filter(|_| is_unsure))
    }

    fn multiply_doubtful(&self, mark: Mark, values: &mut [f64]) {
        for (bits, values) in self.doubtful[mark as usize].iter().zip(values.chunks_mut(64)) {
            for (bit, value) in values.iter_mut().enumerate() {
                if bits >> bit & 1 == 1 {
                    *value = in_thousands(*value);
                }
            }
        }
    }

    fn refuse_contradiction(&self, spelling: Spelling, token: &str) -> Result<(), ReadErrorKind> {
        let uses = |mark| self.evidence.of(mark);
        let against_decimal = spelling
            .decimal
            .and_then(|mark| uses(mark.other()).decimal.as_ref().or(uses(mark).thousands.as_ref()));
        let against_thousands = spelling.thousands.and_then(|mark| uses(mark).decimal.as_ref());
        match against_decimal.or(against_thousands) {
            Some(earlier) => Err(mixed_marks(Token::new(token), earlier)),
            None => Ok(()),
        }
    }
}

fn mixed_marks(token: Token, other: &Example) -> ReadErrorKind {
    ReadErrorKind::MixedDecimalMarks(token, other.token.clone(), other.line)
}

/// Why `token` is no finite number.
fn diagnose(token: &str) -> ReadErrorKind {
    let quoted = Token::new(token);
    match number::parse(token) {
        Some(_) if token.contains(|c: char| c.is_ascii_digit()) => ReadErrorKind::Overflow(quoted),
        Some(_) => ReadErrorKind::NotFinite(quoted),
        None if number::has_grouped_digits(token) => ReadErrorKind::GroupedDigits(quoted),
        None => ReadErrorKind::NotANumber(quoted),
    }
}
