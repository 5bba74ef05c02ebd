//! Splits a line of a Matrix Market file into words.

use crate::error::ReadErrorKind;
use crate::lines::before_comment;

/// The `N` words of a line, with empty words for those that the line lacks. A further word is an error, whose
/// message says that `end` was expected.
pub(super) fn words<'a, const N: usize>(
    line: &'a str,
    end: &'static str,
) -> Result<[&'a str; N], ReadErrorKind> {
    let mut words = before_comment(line).split_whitespace();
    let wanted = std::array::from_fn(|_| words.next().unwrap_or_default());
    match words.next() {
        Some(extra) => Err(ReadErrorKind::unexpected(end, extra)),
        None => Ok(wanted),
    }
}
