//! What a cell of a data set says: a number, or that its value is missing.

use crate::number;

/// What programs and people write for a missing value, in any case.
const MISSING: [&str; 12] = ["", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"];

/// The value of a cell in any usual spelling, NaN and infinity included.
pub fn parse_number(cell: &str, has_decimal_commas: bool) -> Option<f64> {
    // Fortran's exponents would turn hexadecimal names such as 12d4 into numbers.
    if cell.contains(['d', 'D']) && !cell.contains(['.', ',']) {
        return None;
    }
    if !has_decimal_commas && cell.contains(',') {
        return None;
    }
    number::parse(cell)
}

/// Whether a cell is a number with its digits in groups, such as `1,234.5`.
pub fn has_grouped_digits(cell: &str) -> bool {
    number::has_grouped_digits(cell)
}

/// Whether a cell says that it has no value.
pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}
