//! The numbers in a column of a data set, with their currencies, per cent signs and thousands separators.

use super::rows::Cell;

use crate::notation::{Evidence, Example, Mark, Meaning, OTHER_SEPARATORS, Spelling, in_thousands};

/// The longer of two that end or start alike comes first.
const CURRENCY_NAMES: [&str; 26] = [
    "US$", "CA$", "AU$", "NZ$", "HK$", "R$", "C$", "A$", "USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD",
    "AUD", "INR", "BRL", "SEK", "PLN", "Rs.", "Rs", "kr.", "kr", "zł", "Kč",
];
/// The countries of these currencies write decimal points.
const WITH_DECIMAL_POINTS: [char; 4] = ['$', '£', '¥', '₹'];

/// What each [`Mark`] means, where that is known.
pub type Meanings = [Option<Meaning>; 2];

/// What is known of a column's marks before its cells are seen.
#[derive(Clone, Copy, Debug, Default)]
pub struct MarkHints {
    /// What the user has said. It holds for every doubtful number.
    pub given: Meanings,
    /// What they meant in an earlier file. It holds unless the column proves otherwise.
    pub earlier: Meanings,
    /// Whether semicolons separate the file's cells.
    pub has_semicolons: bool,
}

/// The value of a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amount {
    /// It may be infinite or NaN. `12%` is 0.12.
    pub value: f64,
    /// Whether it has a currency or a per cent sign, as no ID has.
    pub has_unit: bool,
    /// Whether it has thousands separators.
    pub is_grouped: bool,
}

/// Reads the cells of one column. The first number such as `1,234` makes it decide what that mark means.
#[derive(Clone, Debug)]
pub struct Amounts {
    hints: MarkHints,
    evidence: Evidence,
    decided: Meanings,
    /// For each mark, whether that decision was a guess.
    is_guess: [bool; 2],
}

impl Amounts {
    /// For a column of which no cell has been read.
    pub fn new(hints: MarkHints) -> Self {
        Self { hints, evidence: Evidence::default(), decided: hints.given, is_guess: [false; 2] }
    }

    /// The amount in `cell`, if it is one.
    pub fn read(&mut self, cell: Cell<'_>) -> Option<Amount> {
        let written = self.weigh(cell)?;
        let mut value = written.spelling.value;
        let mut is_grouped =
            written.spelling.thousands.is_some() || written.digits.contains(OTHER_SEPARATORS);
        if let Some(mark) = written.spelling.doubtful
            && self.meaning(mark, cell) == Meaning::Thousands
        {
            value = in_thousands(value);
            is_grouped = true;
        }
        Some(Amount { value: value / written.divisor, has_unit: written.has_unit, is_grouped })
    }

    /// What the marks mean by now, for reading the column again or for a later file.
    pub fn meanings(&self) -> Meanings {
        Mark::ALL.map(|mark| match self.decided[mark as usize] {
            Some(decided) if !self.is_overturned(mark) => Some(decided),
            Some(_) => self.evidence.proven(mark),
            None => self.evidence.shown(mark),
        })
    }

    /// If a later cell has proven a decision wrong, the line of the first cell that was misread, and the reason.
    pub fn contradiction(&self) -> Option<(u64, String)> {
        let mark = Mark::ALL.into_iter().find(|&mark| self.is_overturned(mark))?;
        let Example { token, line } = self.evidence.of(mark).doubtful.as_ref()?;
        let taken = describe(self.decided[mark as usize]?);
        Some((*line, format!("{token} was taken to have {taken}, but later values show otherwise; {ADVICE}")))
    }

    /// What was guessed, which a user should be told.
    pub fn note(&self) -> Option<String> {
        let is_open = |mark: Mark| self.is_guess[mark as usize] && self.evidence.proven(mark).is_none();
        let mark = Mark::ALL.into_iter().find(|&mark| is_open(mark))?;
        let Example { token, line } = self.evidence.of(mark).doubtful.as_ref()?;
        let (taken, other) = match self.decided[mark as usize]? {
            Meaning::Decimal => (Meaning::Decimal, Meaning::Thousands),
            Meaning::Thousands => (Meaning::Thousands, Meaning::Decimal),
        };
        Some(format!(
            "{token} on line {line} is taken to have {}, not {}; {ADVICE}",
            describe(taken),
            describe(other)
        ))
    }

    fn is_overturned(&self, mark: Mark) -> bool {
        let decided = self.decided[mark as usize].filter(|_| self.hints.given[mark as usize].is_none());
        decided.zip(self.evidence.proven(mark)).is_some_and(|(decided, proven)| decided != proven)
    }

    fn weigh<'a>(&mut self, cell: Cell<'a>) -> Option<Written<'a>> {
        let written = Written::parse(cell.text())?;
        self.evidence.add(written.spelling, written.digits, cell.line());
        Some(written)
    }

    fn meaning(&mut self, mark: Mark, cell: Cell<'_>) -> Meaning {
        if let Some(decided) = self.decided[mark as usize] {
            return decided;
        }
        for other in cell.column() {
            self.weigh(other);
        }
        let (meaning, is_guess) = self.decide(mark);
        self.decided[mark as usize] = Some(meaning);
        self.is_guess[mark as usize] = is_guess;
        meaning
    }

    /// The meaning of `mark`, and whether it is a guess.
    fn decide(&self, mark: Mark) -> (Meaning, bool) {
        if let Some(proven) = self.evidence.proven(mark) {
            return (proven, false);
        }
        let looks_grouped = self.evidence.suggests_thousands(mark);
        if let Some(earlier) = self.hints.earlier[mark as usize] {
            let is_unusual = (earlier == Meaning::Decimal) != (mark == self.usual_decimal_mark());
            return (earlier, is_unusual || looks_grouped && earlier == Meaning::Decimal);
        }
        let is_usual = mark == self.usual_decimal_mark();
        match mark {
            _ if looks_grouped => (Meaning::Thousands, is_usual),
            Mark::Point => (Meaning::Decimal, !is_usual),
            Mark::Comma if is_usual => (Meaning::Decimal, true),
            Mark::Comma => (Meaning::Thousands, true),
        }
    }

    fn usual_decimal_mark(&self) -> Mark {
        if self.hints.has_semicolons { Mark::Comma } else { Mark::Point }
    }
}

const ADVICE: &str = "--decimal point or --decimal comma settles it";

fn describe(meaning: Meaning) -> &'static str {
    match meaning {
        Meaning::Decimal => "a decimal mark",
        Meaning::Thousands => "a thousands separator",
    }
}

/// Whether a cell is a number in any spelling that [`Amounts`] reads.
pub fn is_amount(cell: &str) -> bool {
    Written::parse(cell).is_some()
}

/// An amount as it stands in its cell.
struct Written<'a> {
    /// The number without its unit.
    digits: &'a str,
    spelling: Spelling,
    /// 100 for a percentage, and negative for a sign that stands apart from the digits.
    divisor: f64,
    has_unit: bool,
}

impl<'a> Written<'a> {
    fn parse(cell: &'a str) -> Option<Self> {
        if let Some(spelling) = spell(cell) {
            return Some(Self { digits: cell, spelling, divisor: 1.0, has_unit: false });
        }
        if let Some(digits) = cell.strip_suffix('%').map(str::trim_end) {
            return Some(Self { digits, spelling: spell(digits)?, divisor: 100.0, has_unit: true });
        }
        Self::parse_money(cell)
    }

    /// Accountants write a negative amount in brackets, and zero as a dash.
    fn parse_money(cell: &'a str) -> Option<Self> {
        let (outer, has_outer_minus) = without_minus(cell);
        let (inner, has_inner_minus) = match without_currency(outer) {
            Some("-") => ("0", false),
            Some(bare) => without_minus(bare),
            // Without a currency, "(3)" is a footnote and "(1,2)" is a pair.
            None if cell.starts_with('(')
                && !outer.starts_with('-')
                && (outer.contains('.') || outer.len() > 4) =>
            {
                (outer, false)
            }
            None => return None,
        };
        let mut spelling = spell(inner).filter(|_| inner.contains(|c: char| c.is_ascii_digit()))?;
        if spelling.doubtful == Some(Mark::Comma) && outer.starts_with(WITH_DECIMAL_POINTS) {
            let value = in_thousands(spelling.value);
            spelling = Spelling { value, decimal: None, thousands: Some(Mark::Comma), doubtful: None };
        }
        let divisor = if has_outer_minus || has_inner_minus { -1.0 } else { 1.0 };
        Some(Self { digits: inner, spelling, divisor, has_unit: true })
    }
}

fn spell(text: &str) -> Option<Spelling> {
    // Fortran's exponents would turn hexadecimal names such as 12d4 into numbers.
    if text.contains(['d', 'D']) && !text.contains(['.', ',']) {
        return None;
    }
    Spelling::of(text)
}

/// `text` without a minus sign or the brackets that stand for one, and whether it had either.
fn without_minus(text: &str) -> (&str, bool) {
    let in_brackets = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    match in_brackets.or(text.strip_prefix(['-', '\u{2212}'])) {
        Some(rest) => (rest.trim(), true),
        None => (text, false),
    }
}

fn without_currency(text: &str) -> Option<&str> {
    let is_sign = |c: char| matches!(c, '$' | '£' | '¥' | '฿' | '元' | '円' | '￥' | '\u{20a0}'..='\u{20c0}');
    let text = text.strip_prefix('+').unwrap_or(text);
    let mut named =
        CURRENCY_NAMES.iter().filter_map(|name| text.strip_prefix(name).or(text.strip_suffix(name)));
    let bare = named.next().or(text.strip_prefix(is_sign)).or(text.strip_suffix(is_sign))?;
    Some(bare.trim())
}
