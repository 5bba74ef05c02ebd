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
