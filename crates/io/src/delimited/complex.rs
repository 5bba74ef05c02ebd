//! Rewrites the spellings of complex numbers that have a separator inside, so that each is one cell.

use std::borrow::Cow;

use crate::number;

/// Makes `1+2im` of Julia's and MATLAB's `1 + 2im`. A lone sign is never a cell, so this changes no other file.
pub(super) fn without_spaces(line: &str) -> Cow<'_, str> {
    if !line.trim_end_matches(|c: char| !c.is_alphanumeric()).ends_with(['i', 'j', 'm']) {
        return line.into();
    }
    line.replace(" + ", "+").replace(" - ", "-").into()
}

/// Makes `1+2j` of the `(1,2)` of Fortran and C++, if the line holds nothing but such pairs.
pub(super) fn without_pairs(line: &str) -> Option<String> {
    let mut cells = Vec::new();
    let is_separator = |c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"');
    let mut rest = line.trim_start_matches(is_separator);
    while !rest.is_empty() {
        let (pair, after) = rest.strip_prefix('(')?.split_once(')')?;
        let (real, imaginary) =
            pair.split_once(',').map(|(real, imaginary)| (real.trim(), imaginary.trim()))?;
        number::parse(real).and(number::parse(imaginary)).filter(|_| !imaginary.contains(','))?;
        cells.push(format!("{real}{}{imaginary}j", if imaginary.starts_with(['+', '-']) { "" } else { "+" }));
        rest = after.trim_start_matches(is_separator);
    }
    Some(cells.join("\t"))
}
