//! A field: one embedding in a row of the data, and the rows of the table that it chooses from.

use std::ops::Range;

use halfstep_io::MemoryError;
use halfstep_io::records::room;
use rustc_hash::FxHashMap;

use super::hashing::HASH_OF_MISSING;
use super::moment;
use super::texts::Texts;

/// Marks a token that holds a number or a hash, in the place of an entry's index.
pub(super) const OVERFLOW: u32 = 1 << 31;

/// One encoding of a column, a field of libffm, or all of libsvm. Its first row in the table is for missing numbers,
/// or for unseen categories. The table's own first row is for empty slots.
#[derive(Debug)]
pub(crate) struct Field {
    /// That of its column.
    pub(crate) name: String,
    /// The number of its column, among those that are used.
    pub(crate) column: usize,
    pub(crate) source: Source,
    pub(crate) kind: Kind,
    /// The texts of its known categories, in the order of their rows. Format version 1 has none.
    pub(crate) names: Texts,
    /// Whether a row has any number of its values, whose embeddings are added up.
    pub(crate) is_bag: bool,
    /// For a bag of version 1, the most values that it has in a row of the data. Otherwise one.
    pub(crate) slots: u16,
    /// The share of its cells in training that were [gaps](Self::is_gap).
    pub(crate) usual_gaps: f32,
    pub(crate) first_row: u32,
    /// Its place among the slots of a row, or among the bags.
    pub(crate) first_slot: usize,
}

/// What a field takes from a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// Its number or its text.
    Cell,
    Time,
    Weekday,
    Hour,
}

impl Source {
    /// What tells apart the categories of cells with this hash and number, unless the cell lacks that.
    pub(super) fn key(self, hash: u64, number: f32) -> Option<u64> {
        match self {
            Self::Cell | Self::Time => Some(hash),
            Self::Weekday => moment::weekday(number),
            Self::Hour => moment::hour(number),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Kind {
    /// Each bin but the first starts at an edge.
    Number { edges: Vec<f32> },
    /// Known categories have their own rows, and the others share `buckets` if there are any.
    Category {
        known: u32,
        buckets: u32,
        /// The number of each known category, by its key.
        numbers: FxHashMap<u64, u32>,
    },
}

impl Kind {
    /// Categories whose known ones have these `keys`, in the order of their rows.
    pub(crate) fn category(keys: &[u64], buckets: u32) -> Result<Self, MemoryError> {
        let mut numbers = FxHashMap::default();
        let needed = keys.len() as u128 * size_of::<(u64, u32)>() as u128;
        numbers.try_reserve(keys.len()).map_err(|_| MemoryError { needed, available: None })?;
        room::require(0)?;
        numbers.extend(keys.iter().copied().zip(0..));
        Ok(Self::Category { known: keys.len() as u32, buckets, numbers })
    }
}

impl Field {
    /// It has one slot, and no place in the table yet.
    pub(crate) fn new(name: String, column: usize, source: Source, kind: Kind) -> Self {
        let names = Texts::default();
        Self {
            name,
            column,
            source,
            kind,
            names,
            is_bag: false,
            slots: 1,
            usual_gaps: 0.0,
            first_row: 0,
            first_slot: 0,
        }
    }

    /// Those of its known categories, in the order of their rows.
    pub(crate) fn keys(&self) -> Vec<u64> {
        let Kind::Category { known, numbers, .. } = &self.kind else { return Vec::new() };
        let mut keys = vec![0; *known as usize];
        numbers.iter().for_each(|(&key, &number)| keys[number as usize] = key);
        keys
    }

    pub(crate) fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Number { .. })
    }

    /// Whether its categories are the texts of the cells.
    pub(crate) fn is_of_text(&self) -> bool {
        self.source == Source::Cell && !self.is_number()
    }

    /// What reports call it.
    pub(super) fn encoding(&self) -> &'static str {
        match self.source {
            Source::Cell if self.is_number() => "number",
            Source::Cell if self.is_bag => "bag",
            Source::Cell => "category",
            Source::Time => "time",
            Source::Weekday => "weekday",
            Source::Hour => "hour",
        }
    }

    pub(crate) fn rows(&self) -> u64 {
        match self.kind {
            Kind::Number { ref edges } => 2 + edges.len() as u64,
            Kind::Category { known, buckets, .. } => 1 + u64::from(known) + u64::from(buckets),
        }
    }

    /// The row of a cell with this hash and number, and whether it is an unseen category.
    pub(super) fn row(&self, hash: u64, number: f32) -> (u32, bool) {
        match &self.kind {
            Kind::Number { .. } if !number.is_finite() => (self.first_row, false),
            Kind::Number { edges } => {
                let number = if self.source == Source::Time { moment::seconds(number) } else { number };
                (self.first_row + 1 + edges.partition_point(|&edge| edge <= number) as u32, false)
            }
            Kind::Category { numbers, .. } => {
                match self.source.key(hash, number).and_then(|key| numbers.get(&key)) {
                    Some(known) => (self.first_row + 1 + known, false),
                    None => (self.row_of_unseen(OVERFLOW | hash as u32), true),
                }
            }
        }
    }

    /// Whether a cell tells it nothing: its value is missing, or is a text that has no row of its own.
    pub(super) fn is_gap(&self, hash: u64, number: f32) -> bool {
        match &self.kind {
            Kind::Number { .. } => !number.is_finite(),
            Kind::Category { numbers, .. } if self.source == Source::Cell => {
                hash == HASH_OF_MISSING || !numbers.contains_key(&hash)
            }
            Kind::Category { .. } => self.source.key(hash, number).is_none(),
        }
    }

    /// The row of a token that had no room in the vocabulary.
    pub(super) fn row_of_overflow(&self, token: u32) -> u32 {
        if self.is_of_text() { self.row_of_unseen(token) } else { self.row(0, f32::from_bits(token << 1)).0 }
    }

    fn row_of_unseen(&self, token: u32) -> u32 {
        match self.kind {
            Kind::Category { known, buckets: buckets @ 1.., .. } => {
                self.first_row + 1 + known + token % buckets
            }
            _ => self.first_row,
        }
    }

    /// The rows over which [`Self::row_of_overflow`] spreads its tokens.
    pub(super) fn overflow_rows(&self) -> Range<usize> {
        let first = self.first_row as usize;
        match self.kind {
            Kind::Category { buckets: 0, .. } if self.is_of_text() => first..first + 1,
            Kind::Category { known, .. } if self.is_of_text() => {
                first + 1 + known as usize..first + self.rows() as usize
            }
            _ => first + 1..first + self.rows() as usize,
        }
    }

    /// For a row of a number, the place of its bin among the others, from −1 to 1.
    #[inline]
    pub(crate) fn rank(&self, row: u32) -> f32 {
        let bin = (row - self.first_row) as f32;
        if bin == 0.0 { 0.0 } else { (2.0 * bin - 1.0) / (self.rows() - 1) as f32 - 1.0 }
    }
}
