//! Splits a row of a matrix into cells, and tells numbers from words.

use std::iter;

use crate::lines::is_comment;
use crate::number;
use crate::tabular::{Cut, Separator, closing_quote};

/// A cell without its padding and quotes.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub quoted: bool,
}

/// The cells of `line`, up to the last that holds anything.
pub(super) fn split(line: &str, separator: Separator) -> impl Iterator<Item = Cell<'_>> {
    let mut rest = trim_empty_cells(line, separator);
    iter::from_fn(move || {
        rest = separator.skip_padding(rest);
        if rest.is_empty() {
            return None;
        }
        let Cut { cell, rest: after } = separator.cut(rest, enclosed_len(rest));
        rest = after.unwrap_or_default();
        Some(match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
            Some(inside) => Cell { text: inside.trim(), quoted: true },
            None => Cell { text: cell, quoted: false },
        })
    })
}

/// The bytes at the start of `text` that are within quotes, or within the brackets of a complex number. A row of a
/// matrix never spans lines, so an unclosed quote or bracket reaches to the end of its line.
fn enclosed_len(text: &str) -> usize {
    match text.as_bytes().first() {
        Some(b'"') => closing_quote(text).unwrap_or(text.len()),
        Some(b'(') => text.find(')').unwrap_or(text.len()),
        _ => 0,
    }
}

/// `line` without the empty cells at its end, quoted or not.
fn trim_empty_cells(mut line: &str, separator: Separator) -> &str {
    loop {
        line = line.trim_end_matches(|c: char| c.is_whitespace() || separator.is(c));
        match line.strip_suffix("\"\"") {
            Some(before) if before.ends_with(|c| separator.is(c)) => line = before,
            _ => return line,
        }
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
