//! Decides how the quotes in a row of a data set are meant, and so on which line the row ends.
//!
//! A quote that its line does not close either starts a cell of several lines, or is a stray one in a file whose
//! writer never quotes. Lines that each have the full width are rows.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::cells::{Dialect, Fit, Form, Quoting};
use super::sample::Line;
use super::separator::Separator;
use crate::limits::RECORD_LINE;
use crate::number;

/// A quoted cell may span this many lines.
pub(crate) const MOST_LINES_IN_A_ROW: usize = 1000;
/// So many more lines of the full width are no accident of a text with separators in it.
const TOO_MANY_FOR_CHANCE: usize = 4;

/// What is known of the rows of a file.
#[derive(Clone, Copy)]
pub(crate) struct QuoteRules {
    pub separator: Separator,
    /// `None` while it is being found out.
    pub width: Option<usize>,
    /// Whether a cell such as `"27\" wide"` loses its quotes and backslash even if it can be cut without that.
    pub unescapes_always: bool,
}

/// A row, and how to cut it.
pub(crate) struct Reading<'a> {
    pub text: Cow<'a, str>,
    pub dialect: Dialect,
    pub fit: Fit,
    /// How many of the following lines belong to it.
    pub more_lines: usize,
    pub doubt: Option<Doubt>,
}

/// A reading that a user should be told of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doubt {
    /// A quote is taken as text.
    Stray,
    /// Lines are joined although some of them could be rows.
    Joined,
}

impl QuoteRules {
    /// The row that starts with `line`. If no reading fits, it is ragged or its form is `Open`.
    pub fn read<'a>(self, line: &'a str, following: &VecDeque<Line>) -> Reading<'a> {
        let doubled = self.cut(line, Quoting::Doubled);
        let is_closed = doubled.fit.form != Form::Open && self.fits(doubled.fit);
        if is_closed && (doubled.fit.has_sound_quotes() || !self.unescapes_always) {
            return doubled;
        }
        if line.contains("\\\"") {
            let escaped = self.cut(line, Quoting::Backslash);
            if escaped.fit.has_sound_quotes() && self.fits(escaped.fit) {
                return escaped;
            }
        }
        let alone = match is_closed {
            true => Some(self.cut(line, Quoting::Doubled)),
            false => self.cut_alone(line).map(|alone| Reading { doubt: Some(Doubt::Stray), ..alone }),
        };
        match (alone, self.join(line, following)) {
            (Some(alone), Some(joined)) => self.choose(alone, joined, following),
            (alone, joined) => alone.or(joined).unwrap_or(doubled),
        }
    }

    fn fits(self, fit: Fit) -> bool {
        self.width.is_none_or(|width| fit.has_width(width))
    }

    fn cut<'a>(self, text: impl Into<Cow<'a, str>>, quoting: Quoting) -> Reading<'a> {
        let text = text.into();
        let dialect = Dialect { separator: self.separator, quoting };
        Reading { fit: dialect.fit(&text), text, dialect, more_lines: 0, doubt: None }
    }

    /// `line` with its stray quotes as text, if it then has the full width.
    fn cut_alone(self, line: &str) -> Option<Reading<'_>> {
        let paired = self.cut(line, Quoting::Paired);
        if self.fits(paired.fit) {
            return Some(paired);
        }
        let unprotected = self.cut(line, Quoting::Unprotected);
        Some(unprotected).filter(|reading| self.separator.is_rare_in_text() && self.fits(reading.fit))
    }

    /// `line` with the lines up to its closing quote, if it has an open one.
    fn join(self, line: &str, following: &VecDeque<Line>) -> Option<Reading<'static>> {
        let doubled = self.join_as(Quoting::Doubled, line, following);
        if doubled.as_ref().is_some_and(|joined| joined.fit.has_sound_quotes() && self.fits(joined.fit)) {
            return doubled;
        }
        let escaped = self.join_as(Quoting::Backslash, line, following);
        escaped.filter(|joined| joined.fit.has_sound_quotes() && self.fits(joined.fit)).or(doubled)
    }

    fn join_as(self, quoting: Quoting, line: &str, following: &VecDeque<Line>) -> Option<Reading<'static>> {
        let dialect = Dialect { separator: self.separator, quoting };
        if dialect.fit(line).form != Form::Open {
            return None;
        }
        let mut text = line.to_owned();
        for (next, more_lines) in following.iter().zip(1..=MOST_LINES_IN_A_ROW) {
            if text.len() > RECORD_LINE {
                break;
            }
            text.push('\n');
            text.push_str(&next.text);
            if next.text.contains('"') && dialect.fit(&text).form != Form::Open {
                return Some(Reading { more_lines, ..self.cut(text, quoting) });
            }
        }
        None
    }

    /// For a line that has the full width `alone`, and whose quote a later line closes.
    fn choose<'a>(self, alone: Reading<'a>, joined: Reading<'a>, following: &VecDeque<Line>) -> Reading<'a> {
        if !self.fits(joined.fit) {
            return alone;
        }
        let of_same_width = Self { width: self.width.or(Some(alone.fit.cells)), ..self };
        let mut full_lines = 0;
        let mut like_rows = 0;
        for line in following.iter().take(joined.more_lines) {
            let Some(other) = of_same_width.cut_alone(&line.text) else { continue };
            full_lines += 1;
            like_rows +=
                usize::from(agree_in_numbers(&alone, &other).unwrap_or(self.separator.is_rare_in_text()));
        }
        let are_full = 2 * full_lines > joined.more_lines;
        let are_alike = 2 * like_rows > joined.more_lines;
        if are_alike || are_full && (full_lines >= TOO_MANY_FOR_CHANCE || !joined.fit.has_sound_quotes()) {
            return alone;
        }
        Reading { doubt: Some(Doubt::Joined).filter(|_| full_lines > 0), ..joined }
    }
}

/// Whether two rows have numbers in the same columns, unless neither has any. Empty cells agree with everything.
fn agree_in_numbers(first: &Reading<'_>, second: &Reading<'_>) -> Option<bool> {
    let mut agreeing = 0;
    let mut differing = 0;
    for (a, b) in first.dialect.cells(&first.text).zip(second.dialect.cells(&second.text)) {
        match (number::parse(a.text), number::parse(b.text)) {
            _ if a.text.is_empty() || b.text.is_empty() => {}
            (Some(_), Some(_)) => agreeing += 1,
            (None, None) => {}
            _ => differing += 1,
        }
    }
    if agreeing + differing == 0 { None } else { Some(agreeing > 0 && agreeing >= differing) }
}
