//! Which row of the table each cell gets. It is part of a model's file.

use halfstep_io::records::{Rows, Syntax, is_missing, parse_number, room};
use halfstep_io::{MemoryError, Token};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::columns::{Forced, MOST_SLOTS, Schema};
use super::labels::Classes;
use crate::{Column, Options};

/// Marks a token that holds a number or a hash, in the place of an entry's index.
pub(super) const OVERFLOW: u32 = 1 << 31;
/// How far a feature's value may lie beyond the largest that training met.
const LARGEST_SCALED: f32 = 2.0;

#[derive(Debug)]
pub(crate) struct Encoder {
    pub(crate) schema: Schema,
    pub(crate) classes: Classes,
    pub(crate) fields: Vec<Field>,
    /// For libsvm and libffm, the size of the largest value that each row of the table has met.
    pub(crate) scales: Vec<f32>,
}

/// What a graph must know of the data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sizes {
    pub(crate) table_rows: usize,
    /// The embeddings in a row of the data.
    pub(crate) slots: usize,
    pub(crate) numbers: usize,
    /// Whether slots have values, and may be empty.
    pub(crate) is_sparse: bool,
}

/// A column, a field of libffm, or all of libsvm. Its first row in the table is for missing numbers, or for unseen
/// categories. The table's own first row is for empty slots.
#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// The most values that it has in a row of the data.
    pub(crate) slots: u16,
    pub(crate) first_row: u32,
    pub(crate) first_slot: usize,
}

#[derive(Debug)]
pub(crate) enum Kind {
    /// Each bin but the first starts at an edge.
    Number { edges: Vec<f32> },
    /// Known categories have their own rows, and the others share `buckets` if there are any.
    Category {
        known: u32,
        buckets: u32,
        /// The number of each known category, by its hash.
        numbers: FxHashMap<u64, u32>,
    },
}

impl Kind {
    /// Categories whose known ones have these `hashes`, in the order of their rows.
    pub(crate) fn category(hashes: &[u64], buckets: u32) -> Result<Self, MemoryError> {
        let mut numbers = FxHashMap::default();
        let needed = hashes.len() as u128 * size_of::<(u64, u32)>() as u128;
        numbers.try_reserve(hashes.len()).map_err(|_| MemoryError { needed, available: None })?;
        room::require(0)?;
        numbers.extend(hashes.iter().copied().zip(0..));
        Ok(Self::Category { known: hashes.len() as u32, buckets, numbers })
    }
}

impl Field {
    pub(super) fn rows(&self) -> u64 {
        match self.kind {
            Kind::Number { ref edges } => 2 + edges.len() as u64,
            Kind::Category { known, buckets, .. } => 1 + u64::from(known) + u64::from(buckets),
        }
    }

    /// The row of a cell with this hash and number, and whether it is an unseen category.
    pub(super) fn row(&self, hash: u64, number: f32) -> (u32, bool) {
        match &self.kind {
            Kind::Number { .. } if number.is_nan() => (self.first_row, false),
            Kind::Number { edges } => {
                (self.first_row + 1 + edges.partition_point(|&edge| edge <= number) as u32, false)
            }
            Kind::Category { numbers, .. } => numbers.get(&hash).map_or_else(
                || (self.row_of_overflow(OVERFLOW | hash as u32), true),
                |number| (self.first_row + 1 + number, false),
            ),
        }
    }

    /// The row of a token that had no room in the vocabulary.
    pub(super) fn row_of_overflow(&self, token: u32) -> u32 {
        match self.kind {
            Kind::Number { .. } => self.row(0, f32::from_bits(token << 1)).0,
            Kind::Category { known, buckets, .. } => {
                self.first_row + token.checked_rem(buckets).map_or(0, |bucket| 1 + known + bucket)
            }
        }
    }

    /// The rows that [`Self::row_of_overflow`] gives, but for the first.
    pub(super) fn overflow_rows(&self) -> std::ops::Range<usize> {
        let known = if let Kind::Category { known, .. } = self.kind { known } else { 0 };
        (self.first_row + 1 + known) as usize..self.first_row as usize + self.rows() as usize
    }

    /// For a row of a number, the place of its bin among the others, from −1 to 1.
    #[inline]
    pub(super) fn rank(&self, row: u32) -> f32 {
        let bin = (row - self.first_row) as f32;
        if bin == 0.0 { 0.0 } else { (2.0 * bin - 1.0) / (self.rows() - 1) as f32 - 1.0 }
    }
}

impl Encoder {
    /// Gives the fields their rows and slots.
    pub(crate) fn lay_out(&mut self) -> Result<(), String> {
        let (mut rows, mut slots) = (1, 0);
        for field in &mut self.fields {
            (field.first_row, field.first_slot) = (rows as u32, slots);
            (rows, slots) = (rows + field.rows(), slots + usize::from(field.slots));
        }
        if rows > i32::MAX as u64 {
            return Err(format!(
                "the table would have {rows} rows, and can have 2^31; lower --max-categories"
            ));
        }
        if !(1..=MOST_SLOTS).contains(&slots) {
            return Err(format!(
                "a row needs from 1 to {MOST_SLOTS} features, and these need room for {slots}"
            ));
        }
        Ok(())
    }

    /// Whether the parts of one that was read from a file, and laid out, fit each other.
    pub(crate) fn is_sound(&self) -> bool {
        let fields_fit = if self.is_sparse() {
            self.fields.iter().all(|field| matches!(field.kind, Kind::Category { .. }))
        } else {
            self.fields.iter().all(|field| field.slots == 1)
        };
        let scales = if self.is_sparse() { self.sizes().table_rows } else { 0 };
        fields_fit && self.scales.len() == scales && self.schema.is_sound(self.fields.len())
    }

    /// Whether every column that `options` name has the role here that they give it.
    pub(crate) fn follows(&self, options: &Options) -> bool {
        let kinds = self.fields.iter().map(|field| match field.kind {
            Kind::Number { .. } => Forced::Number,
            Kind::Category { .. } => Forced::Category,
        });
        self.schema.follows(kinds, options)
    }

    /// The hashes of all known categories, in the order of their rows.
    pub(crate) fn hashes(&self) -> Result<Vec<u64>, MemoryError> {
        let mut hashes = Vec::new();
        for field in &self.fields {
            let Kind::Category { known, numbers, .. } = &field.kind else { continue };
            let first = hashes.len();
            room::reserve(&mut hashes, *known as usize)?;
            hashes.resize(first + *known as usize, 0);
            for (&hash, &number) in numbers {
                hashes[first + number as usize] = hash;
            }
        }
        Ok(hashes)
    }

    /// What a feature of libsvm or libffm with this `value` multiplies its `row` of the table by.
    pub(super) fn scaled(&self, row: u32, value: f32) -> f32 {
        (value / self.scales[row as usize]).clamp(-LARGEST_SCALED, LARGEST_SCALED)
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.schema.syntax != Syntax::Delimited
    }

    pub(crate) fn sizes(&self) -> Sizes {
        Sizes {
            table_rows: 1 + self.fields.iter().map(Field::rows).sum::<u64>() as usize,
            slots: self.fields.iter().map(|field| usize::from(field.slots)).sum(),
            numbers: self.fields.iter().filter(|field| matches!(field.kind, Kind::Number { .. })).count(),
            is_sparse: self.is_sparse(),
        }
    }

    pub(crate) fn columns(&self) -> Vec<Column> {
        let column = |field: &Field| {
            let (kind, values, hashed) = match field.kind {
                Kind::Number { ref edges } => ("number", edges.len() + 1, 0),
                Kind::Category { known, buckets, .. } => ("category", known as usize, buckets as usize),
            };
            let name = match self.schema.syntax {
                Syntax::Delimited => field.name.clone(),
                Syntax::Libsvm => "features".to_owned(),
                Syntax::Libffm => format!("field {}", field.name),
            };
            Column { name, kind, values, hashed }
        };
        self.fields.iter().map(column).collect()
    }
}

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

/// A finite `f32` without its last bit, so that a token can hold it.
pub(super) fn coarse(value: f64) -> f32 {
    f32::from_bits(((value as f32).clamp(f32::MIN, f32::MAX) + 0.0).to_bits() & !1)
}

/// The value of a cell in a column of numbers. It is NaN if it is missing.
pub(super) fn number_of(cell: &str, has_decimal_commas: bool, column: &str) -> Result<f32, String> {
    match parse_number(cell, has_decimal_commas).filter(|value| value.is_finite()) {
        Some(value) => Ok(coarse(value)),
        None if is_missing(cell) => Ok(f32::NAN),
        None => Err(not_a_number(&Token::new(cell), column)),
    }
}

pub(super) fn not_a_number(cell: &Token, column: &str) -> String {
    format!(
        "{cell} is not a finite number, as the other values of {} are; \
         training with --categorical takes a column as categories",
        Token::new(column)
    )
}

/// The value of a feature in libsvm or libffm, with its size damped. One stays one.
pub(super) fn feature_value(cell: &str) -> Result<f32, String> {
    if cell == "1" {
        return Ok(1.0);
    }
    let value = parse_number(cell, true)
        .filter(|value| value.is_finite())
        .ok_or_else(|| format!("{} is not a finite number", Token::new(cell)))?;
    Ok((libm::log1p(value.abs()) / std::f64::consts::LN_2).copysign(value) as f32)
}
