//! Splits a line into cells, and tells numbers from words.
//!
//! The csv crate would need the separator beforehand, and cannot split on runs of spaces.

use std::iter;

use crate::lines::is_comment;
use crate::number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Separator {
    /// Each occurrence of this ASCII character ends a cell.
    Each(u8),
    /// Any run of spaces and tabs ends a cell.
    Spaces,
}

pub(super) const COMMA: Separator = Separator::Each(b',');
pub(super) const SEMICOLON: Separator = Separator::Each(b';');
pub(super) const TAB: Separator = Separator::Each(b'\t');

/// A cell without its padding and quotes.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub quoted: bool,
}

impl Separator {
    /// The cells of `line`, up to the last that holds anything.
    pub(super) fn split(self, line: &str) -> impl Iterator<Item = Cell<'_>> {
        let mut rest = self.trim_empty_cells(line);
        iter::from_fn(move || {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() && !self.is(c));
            if rest.is_empty() {
                return None;
            }
            let (cell, after) = self.split_first(rest);
            rest = after;
            let cell = cell.trim_end();
            Some(match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
                Some(inside) => Cell { text: inside.trim(), quoted: true },
                None => Cell { text: cell, quoted: false },
            })
        })
    }

    fn split_first(self, text: &str) -> (&str, &str) {
        // Separators count neither inside quotes nor inside the brackets of a complex number.
        let enclosed = match text.as_bytes().first() {
            Some(b'"') => closing_quote(text).unwrap_or(text.len()),
            Some(b'(') => text.find(')').unwrap_or(text.len()),
            _ => 0,
        };
        let end = match self {
            Self::Each(byte) => memchr::memchr(byte, &text.as_bytes()[enclosed..]),
            // A no-break space groups digits, so it must not split them.
            Self::Spaces => memchr::memchr2(b' ', b'\t', &text.as_bytes()[enclosed..]),
        };
        end.map_or((text, ""), |at| (&text[..enclosed + at], &text[enclosed + at + 1..]))
    }

    fn trim_empty_cells(self, mut line: &str) -> &str {
        loop {
            line = line.trim_end_matches(|c: char| c.is_whitespace() || self.is(c));
            match line.strip_suffix("\"\"") {
                Some(before) if before.ends_with(|c| self.is(c)) => line = before,
                _ => return line,
            }
        }
    }

    pub fn is(self, character: char) -> bool {
        matches!(self, Self::Each(byte) if char::from(byte) == character)
    }
}

/// Where the quote that opens `text` is closed. Inside, a doubled quote stands for itself.
pub(crate) fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 1;
    loop {
        let at = from + text[from..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}

/// The pieces of a line between separators of any kind, for use while the separator is unknown.
pub(super) fn pieces(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"')).filter(|piece| !piece.is_empty())
}

/// What a cell or a piece appears to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    /// A number, or what a program writes in the place of one, such as NaN or NA.
    Value,
    /// No number, but too much like one to be a name.
    Mistyped,
    Word,
}

impl Look {
    pub fn of(text: &str) -> Self {
        const MISSING: [&str; 8] = ["na", "n/a", "<na>", "null", "none", "missing", "true", "false"];
        let is_missing = MISSING.iter().any(|word| text.eq_ignore_ascii_case(word));
        if is_missing || number::parse(text).is_some() || number::split_complex(text).is_some() {
            return Self::Value;
        }
        if is_mistyped(text) { Self::Mistyped } else { Self::Word }
    }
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
