//! Whether a comma or a point in a number is its decimal mark or a thousands separator.
//!
//! Most numbers show it themselves. `1,234` and `1.234` do not, so the numbers around them are weighed.

use crate::error::Token;
use crate::number::{self, is_digits, unsigned};

/// Thousands separators that are never decimal marks.
pub(crate) const OTHER_SEPARATORS: [char; 6] = [' ', '\'', '\u{2019}', '\u{a0}', '\u{2009}', '\u{202f}'];

/// A character that is the decimal mark in some countries, and a thousands separator in the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    /// Both, in the order in which they index arrays.
    pub const ALL: [Self; 2] = [Self::Point, Self::Comma];

    /// The one that this is not.
    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    pub(crate) fn character(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn last_in(token: &str) -> Option<Self> {
        match token.bytes().rfind(|byte| matches!(byte, b'.' | b','))? {
            b'.' => Some(Self::Point),
            _ => Some(Self::Comma),
        }
    }
}

/// What a [`Mark`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Meaning {
    Decimal,
    Thousands,
}

/// A number, and what its marks show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spelling {
    /// With a doubtful mark as the decimal mark.
    pub value: f64,
    pub decimal: Option<Mark>,
    pub thousands: Option<Mark>,
    /// The mark of a number such as `1,234`.
    pub doubtful: Option<Mark>,
}

impl Spelling {
    /// The number in `token`, in any spelling, NaN and infinity included.
    pub fn of(token: &str) -> Option<Self> {
        number::parse(token).map(|value| Self::of_ungrouped(token, value)).or_else(|| Self::of_grouped(token))
    }

    /// For a `token` that has this `value` if it has no thousands separator.
    pub fn of_ungrouped(token: &str, value: f64) -> Self {
        let mark = Mark::last_in(token);
        let is_doubtful = mark.is_some_and(|mark| is_grouped(unsigned(token), mark.character()));
        let (decimal, doubtful) = if is_doubtful { (None, mark) } else { (mark, None) };
        Self { value, decimal, thousands: None, doubtful }
    }

    /// A number that surely has thousands separators, such as `1,234.5`, `1.234.567` or `1 234,5`.
    pub fn of_grouped(token: &str) -> Option<Self> {
        let digits = unsigned(token);
        let separator = digits.chars().find(|c| !c.is_ascii_digit())?;
        let thousands = Mark::ALL.into_iter().find(|mark| mark.character() == separator);
        if thousands.is_none() && !OTHER_SEPARATORS.contains(&separator) {
            return None;
        }
        let decimal = Mark::last_in(digits).filter(|&mark| Some(mark) != thousands);
        let whole = match decimal {
            Some(mark) => digits.split_once(mark.character()).filter(|(_, fraction)| is_digits(fraction))?.0,
            None => digits,
        };
        let is_alone = thousands.is_some() && decimal.is_none() && whole.matches(separator).count() == 1;
        if is_alone || !is_grouped(whole, separator) || is_ip_address(digits) {
            return None;
        }
        let value = number::parse(&token.replace(separator, ""))?;
        Some(Self { value, decimal, thousands, doubtful: None })
    }
}

/// The value of a doubtful number whose mark is a thousands separator, from its value with a decimal mark.
pub(crate) fn in_thousands(value: f64) -> f64 {
    (value * 1000.0).round()
}

/// Whether `digits` are in groups of three or, as in India, in groups of two before the last three.
fn is_grouped(digits: &str, separator: char) -> bool {
    let Some((before, last)) = digits.rsplit_once(separator) else { return false };
    if last.len() != 3 || !is_digits(last) {
        return false;
    }
    let mut groups = before.split(separator);
    let first = groups.next().unwrap_or_default();
    let are_of =
        |len: usize| first.len() <= len && groups.clone().all(|own| own.len() == len && is_digits(own));
    is_digits(first) && !first.starts_with('0') && (are_of(3) || separator == ',' && are_of(2))
}

fn is_ip_address(digits: &str) -> bool {
    digits.parse::<std::net::Ipv4Addr>().is_ok()
}

/// A number in a file.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub token: Token,
    pub line: u64,
}

/// The first number with each use of a mark.
#[derive(Clone, Debug, Default)]
pub(crate) struct Uses {
    pub decimal: Option<Example>,
    pub thousands: Option<Example>,
    pub doubtful: Option<Example>,
    /// Whether a doubtful number ends in 0.
    has_final_zero: bool,
}

/// What the numbers of a column or a file have shown so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    uses: [Uses; 2],
    has_short_integer: bool,
    has_long_integer: bool,
}

impl Evidence {
    pub fn add(&mut self, spelling: Spelling, token: &str, line: u64) {
        let example = || Example { token: Token::new(token), line };
        if let Some(mark) = spelling.decimal {
            self.uses[mark as usize].decimal.get_or_insert_with(example);
        }
        if let Some(mark) = spelling.thousands {
            self.uses[mark as usize].thousands.get_or_insert_with(example);
        }
        if let Some(mark) = spelling.doubtful {
            self.uses[mark as usize].doubtful.get_or_insert_with(example);
            self.uses[mark as usize].has_final_zero |= token.ends_with('0');
        } else if is_digits(unsigned(token)) {
            self.has_short_integer |= spelling.value.abs() < 1000.0;
            self.has_long_integer |= spelling.value.abs() >= 1000.0;
        }
    }

    pub fn of(&self, mark: Mark) -> &Uses {
        &self.uses[mark as usize]
    }

    /// What numbers with this very `mark` show of it, unless they disagree.
    pub fn shown(&self, mark: Mark) -> Option<Meaning> {
        match self.of(mark) {
            Uses { decimal: Some(_), thousands: None, .. } => Some(Meaning::Decimal),
            Uses { decimal: None, thousands: Some(_), .. } => Some(Meaning::Thousands),
            _ => None,
        }
    }

    /// What `mark` must mean, by its own uses or by those of the other mark.
    pub fn proven(&self, mark: Mark) -> Option<Meaning> {
        let own = self.of(mark);
        if own.decimal.is_some() || own.thousands.is_some() {
            return self.shown(mark);
        }
        self.shown(mark.other()).map(|other| match other {
            Meaning::Decimal => Meaning::Thousands,
            Meaning::Thousands => Meaning::Decimal,
        })
    }

    /// Whether numbers such as `250` stand beside `4,500`. A program writes either all decimals or no final zeros.
    pub fn suggests_thousands(&self, mark: Mark) -> bool {
        self.of(mark).has_final_zero && self.has_short_integer && !self.has_long_integer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_read_in_every_country_s_spelling() {
        for token in [
            "1,234,567.5",
            "1.234.567,5",
            "1 234 567,5",
            "1'234'567.50",
            "12,34,567.5",
            "1\u{a0}234\u{a0}567.5",
        ] {
            assert_eq!(Spelling::of(token).map(|spelling| spelling.value), Some(1_234_567.5), "{token}");
        }
        for token in
            ["1,23,4", "1234,567,890", "0,123,456", "1,234.567.890", "192.168.100.200", "1,234.", "1 23"]
        {
            assert_eq!(Spelling::of(token), None, "{token}");
        }
    }

    #[test]
    fn only_one_mark_before_three_digits_is_doubtful() {
        let doubtful = |token| Spelling::of(token).unwrap().doubtful;
        assert_eq!([doubtful("-1,234"), doubtful("999.000")], [Some(Mark::Comma), Some(Mark::Point)]);
        for token in ["0,234", "1234.567", "1.23", "1,2345", "1.234e3", "1,234,567", "1234"] {
            assert_eq!(doubtful(token), None, "{token}");
        }
    }
}
