//! Tells the numbers in a matrix from words.

use crate::lines::is_comment;
use crate::number;

/// The pieces of a line between separators of any kind, for use while the separator is unknown.
pub(crate) fn pieces(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"')).filter(|piece| !piece.is_empty())
}

/// What a cell or a piece appears to be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Look {
    /// A number, or what a program writes in the place of one, such as NaN or NA.
    Value,
    /// No number, but too much like one to be a name.
    Mistyped,
    /// A date, a time or a range such as `10-20`.
    Compound,
    Word,
}

impl Look {
    pub fn of(text: &str) -> Self {
        const MISSING: [&str; 8] = ["na", "n/a", "<na>", "null", "none", "missing", "true", "false"];
        let is_missing = MISSING.iter().any(|word| text.eq_ignore_ascii_case(word));
        if is_missing || number::parse(text).is_some() || number::split_complex(text).is_some() {
            return Self::Value;
        }
        if is_compound(text) {
            return Self::Compound;
        }
        if is_mistyped(text) { Self::Mistyped } else { Self::Word }
    }

    /// Whether a column of such cells may label the rows.
    pub fn may_be_label(self) -> bool {
        matches!(self, Self::Word | Self::Compound)
    }
}

fn is_compound(text: &str) -> bool {
    let runs = text.split(['-', '/', ':', '.', ' ', 'T']);
    let is_date = runs.clone().count() == 3 && text.len() >= 8 && !text.contains(' ');
    runs.clone().all(number::is_digits) && (text.contains(['-', ':']) || is_date)
}

fn is_mistyped(text: &str) -> bool {
    if text.starts_with('#') {
        return !is_comment(text);
    }
    // The letters O and l are typed for 0 and 1.
    let is_fraction = |bytes: &[u8]| matches!(bytes, [b'0'..=b'9' | b'O' | b'l', b'.', b'0'..=b'9']);
    let starts_with_digit = number::unsigned(text).starts_with(|c: char| c.is_ascii_digit());
    match text.chars().filter(|c| c.is_alphabetic()).count() {
        0 => true,
        // A stray key or two, and perhaps the letter of an exponent.
        1..=3 => starts_with_digit || text.as_bytes().windows(3).any(is_fraction),
        _ => false,
    }
}
