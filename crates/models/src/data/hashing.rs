//! The hashes by which categories are known.

use halfstep_io::records::Rows;
use xxhash_rust::xxh3::xxh3_64;

/// That of an empty cell, and of its other spellings.
pub(super) const HASH_OF_MISSING: u64 = 0;

/// The hash of a cell, without the differences that saving it with another program makes.
pub(super) fn hash(cell: &str) -> u64 {
    hash_bytes(match cell.as_bytes() {
        b"NA" | b"NaN" | b"nan" | b"NULL" | b"null" | b"\\N" => b"",
        b"True" | b"TRUE" => b"true",
        b"False" | b"FALSE" => b"false",
        // One missing value makes pandas write a column of integers as floats.
        [digits @ .., b'.' | b',', b'0'] if digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-')) => {
            digits
        }
        bytes => bytes,
    })
}

/// The hash of a cell as it is spelt. For nearly all cells it is [`hash`], and quicker to find.
#[inline]
pub(super) fn hash_as_spelt(rows: &Rows, row: usize, position: usize) -> u64 {
    rows.short_cell(row, position).map_or_else(|| hash_bytes(rows.cell(row, position).as_bytes()), mix)
}

fn hash_bytes(bytes: &[u8]) -> u64 {
    if bytes.len() > 8 {
        xxh3_64(bytes)
    } else {
        mix(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}

/// No two words give the same result.
#[inline]
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    word ^ word >> 32
}

/// The text of up to eight bytes that has this `hash`, if there is a printable one.
pub(crate) fn short_text(hash: u64) -> Option<String> {
    // The inverse of the factor in `mix`, modulo 2⁶⁴.
    let word = (hash ^ hash >> 32).wrapping_mul(0xf1de_83e1_9937_733d);
    let bytes = (word ^ word >> 32).to_le_bytes();
    let text = str::from_utf8(&bytes).ok()?.trim_end_matches('\0');
    if text.contains(char::is_control) { None } else { Some(text.to_owned()) }
}

/// The texts of the category with this `name` and `key`.
pub(crate) fn spellings(name: &str, key: u64) -> Vec<String> {
    let has_groups = hash(name) != key;
    let text = if has_groups { &digits_of(name) } else { name };
    let plain = text.strip_suffix(".0").or(text.strip_suffix(",0")).unwrap_or(text);
    let words =
        ["", "NA", "NaN", "nan", "NULL", "null", "\\N", "true", "True", "TRUE", "false", "False", "FALSE"];
    let mut all = vec![text.to_owned(), plain.to_owned(), format!("{plain}.0"), format!("{plain},0")];
    all.extend(words.map(str::to_owned));
    all.retain(|other| hash(other) == key);
    all.push(name.to_owned());
    all.sort();
    all.dedup();
    all
}

/// An integer without its thousands separators.
pub(super) fn digits_of(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_digit() && c != '-', "")
}
