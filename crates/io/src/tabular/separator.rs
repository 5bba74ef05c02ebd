//! What ends a cell.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Separator {
    /// Each occurrence of this ASCII character ends a cell.
    Each(u8),
    /// Any run of spaces and tabs ends a cell.
    Spaces,
}

/// A text that has been cut after its first cell.
pub(crate) struct Cut<'a> {
    /// The cell, with any quotes, but without the padding at its end.
    pub cell: &'a str,
    /// What follows the separator, or `None` if the cell is the last.
    pub rest: Option<&'a str>,
}

impl Separator {
    pub const BAR: Self = Self::Each(b'|');
    pub const COMMA: Self = Self::Each(b',');
    /// For a file of one column. No line holds it.
    pub const NONE: Self = Self::Each(b'\n');
    pub const SEMICOLON: Self = Self::Each(b';');
    pub const TAB: Self = Self::Each(b'\t');

    /// The separator that `line` names, if it is a line such as Excel's `sep=;`.
    pub fn declared_by(line: &str) -> Option<Self> {
        let (key, value) = line.trim_start().trim_start_matches('"').split_once('=')?;
        if !key.eq_ignore_ascii_case("sep") {
            return None;
        }
        match value.bytes().next()? {
            b' ' => Some(Self::Spaces),
            byte @ (b',' | b';' | b'\t' | b'|' | b':') => Some(Self::Each(byte)),
            _ => None,
        }
    }

    /// Whether each occurrence of `character` ends a cell. That is never so for [`Self::Spaces`].
    pub fn is(self, character: char) -> bool {
        matches!(self, Self::Each(byte) if char::from(byte) == character)
    }

    /// Whether so few cells hold it that many programs never quote them.
    pub fn is_rare_in_text(self) -> bool {
        self == Self::TAB || self == Self::BAR
    }

    /// `text` without the padding before its first cell. A tab that separates is not padding.
    pub fn skip_padding(self, text: &str) -> &str {
        text.trim_start_matches(|c: char| c.is_whitespace() && !self.is(c))
    }

    /// Cuts off the cell with which `text` starts. Separators do not count in the first `enclosed` bytes, which the
    /// caller has found to be within quotes or brackets.
    pub fn cut(self, text: &str, enclosed: usize) -> Cut<'_> {
        let searched = &text.as_bytes()[enclosed..];
        let offset = match self {
            Self::Each(byte) => memchr::memchr(byte, searched),
            // A no-break space groups digits, so it must not split them.
            Self::Spaces => memchr::memchr2(b' ', b'\t', searched),
        };
        let Some(offset) = offset else { return Cut { cell: text.trim_end(), rest: None } };
        let end = enclosed + offset;
        Cut { cell: text[..end].trim_end(), rest: Some(&text[end + 1..]) }
    }
}
