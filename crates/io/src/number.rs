//! Numbers in text, as programs and spreadsheets spell them.

use std::fmt;

use crate::Complex64;
use crate::notation::Spelling;

/// The value of `token` in any spelling, NaN and infinity included.
pub(crate) fn parse(token: &str) -> Option<f64> {
    token.parse().ok().or_else(|| parse_respelled(token))
}

/// Reads a decimal comma, a typographic minus, and Fortran's `1.5D+03` and `1.5-100`.
fn parse_respelled(token: &str) -> Option<f64> {
    let mut text = String::with_capacity(token.len() + 1);
    for character in token.chars() {
        text.push(match character {
            '0'..='9' | '+' | '-' | '.' => character,
            ',' => '.',
            'e' | 'E' | 'd' | 'D' => 'e',
            '\u{2212}' | '\u{2013}' => '-',
            _ => return None,
        });
    }
    // Fortran drops the letter to make room for a third digit of the exponent.
    if let [.., b'0'..=b'9', b'+' | b'-', b'1'..=b'9', _, _] = text.as_bytes()
        && text.contains('.')
    {
        text.insert(text.len() - 4, 'e');
    }
    text.parse().ok()
}

/// The real and the imaginary part of `2j`, `1+2i`, `(1+2j)`, Excel's `1-i` or Julia's `1 + 2im`.
pub(crate) fn split_complex(token: &str) -> Option<[String; 2]> {
    let text = token.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(token).trim_end();
    let text = text.strip_suffix("im").or_else(|| text.strip_suffix(['i', 'j', 'I', 'J']))?;
    if parse(text).is_some() {
        return Some(["0".to_owned(), text.to_owned()]);
    }
    // The last sign starts either the imaginary part or its exponent.
    let text = text.replace("+-", "-");
    text.rmatch_indices(['+', '-']).take(2).find_map(|(at, sign)| {
        let (real, size) = (text[..at].trim(), text[at + 1..].trim());
        let imaginary = format!("{sign}{}", if size.is_empty() { "1" } else { size });
        (parse(real).is_some() && parse(&imaginary).is_some()).then(|| [real.to_owned(), imaginary])
    })
}

/// The fewest digits that read back as the same value, and whether to write it as complex. It has a point or an
/// exponent, so that no row reads as a header.
pub(crate) struct Shortest(pub Complex64, pub bool);

impl fmt::Display for Shortest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(Complex64 { re, im }, is_complex) = self;
        if *is_complex { write!(f, "{re:?}{im:+?}j") } else { write!(f, "{re:?}") }
    }
}

/// `1,234`, `1,234.5`, `1.234.567`, `1 234,5` and the like.
pub(crate) fn has_grouped_digits(token: &str) -> bool {
    let may_be_grouped =
        parse(token).is_some_and(|value| Spelling::of_ungrouped(token, value).doubtful.is_some());
    may_be_grouped || Spelling::of_grouped(token).is_some()
}

pub(crate) fn unsigned(token: &str) -> &str {
    token.strip_prefix(['+', '-', '\u{2212}', '\u{2013}']).unwrap_or(token)
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_number() {
        for token in ["-1500", "-1.5D+03", "-1,5e3", "\u{2212}15d2", "-.15E4", "-1500."] {
            assert_eq!(parse(token), Some(-1500.0), "{token}");
        }
        assert_eq!(parse("0.15-100"), Some(0.15e-100));
        for token in ["", "-", "1-2", "10-100", "1.5-2.5", "1.5e3-100", "1,2,3", "0x10", "1_000", "5%", "d"] {
            assert_eq!(parse(token), None, "{token}");
        }
    }

    #[test]
    fn spellings_of_a_complex_number() {
        for token in ["2j", "1+2i", "(1+2j)", "-1e-3-2e-3j", "(1.0+-2.0j)", "1.0 + 2.0im", "3-i"] {
            assert!(split_complex(token).is_some(), "{token}");
        }
        for token in ["i", "j", "phi", "dim", "1+2", "(1)", "(1,2)", "1 2i", "1+ 2 3i"] {
            assert!(split_complex(token).is_none(), "{token}");
        }
    }
}
