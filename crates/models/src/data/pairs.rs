//! The hashed pairs of a row's fields. Each has one weight in a table of its own, which remembers what two values do
//! together.

use super::field::Field;

/// The most rows that the table has, as a power of two.
pub(crate) const MOST_BITS: u32 = 22;
/// The bits of a hash, of which the highest choose the row.
pub(crate) const HASH_BITS: u32 = 34;
/// So few pairs are cheap beside a network.
const CHEAP_PAIRS: usize = 66;
const MOST_PAIRS: usize = 1024;
/// The pairs in an epoch that may be spent on more than those. A large data set teaches its embeddings the pairs.
const PAIRS_IN_AN_EPOCH: u64 = 1 << 25;

/// Two slots, or one twice, and the factors of its hash.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair {
    pub(crate) slots: [usize; 2],
    /// For the row of each slot within its field, and for one.
    pub(crate) factors: [u64; 3],
}

/// The pairs among so many `slots`, each slot with itself included.
pub(crate) fn count(slots: usize) -> usize {
    slots * (slots + 1) / 2
}

/// Whether so many `rows` of so many `slots` get pairs.
pub(super) fn are_worthwhile(slots: usize, rows: u64) -> bool {
    let pairs = count(slots);
    slots > 1 && (pairs <= CHEAP_PAIRS || pairs <= MOST_PAIRS && rows * pairs as u64 <= PAIRS_IN_AN_EPOCH)
}

/// Whether a model's file may have pairs for so many `slots`.
pub(crate) fn are_possible(slots: usize) -> bool {
    slots > 1 && count(slots) <= MOST_PAIRS
}

/// The pairs of a model, and the size of their table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pairs {
    /// The table has two to the power of this many rows. Without pairs it is zero.
    pub(crate) bits: u32,
    pub(crate) list: Vec<Pair>,
    /// The first row of each slot's field.
    first_rows: Vec<u32>,
}

impl Pairs {
    /// For the `fields` that are no bags.
    pub(crate) fn new(fields: &[Field], bits: u32) -> Self {
        if bits == 0 {
            return Self::default();
        }
        let first_rows: Vec<_> =
            fields.iter().filter(|field| !field.is_bag).map(|field| field.first_row).collect();
        let mut list = Vec::new();
        for second in 0..first_rows.len() {
            for first in 0..=second {
                let number = 3 * list.len() as u64;
                list.push(Pair {
                    slots: [first, second],
                    factors: [0, 1, 2].map(|own| factor(number + own)),
                });
            }
        }
        Self { bits, list, first_rows }
    }

    /// Sets the row of each pair, for a row of the data with these `indices`. It is multiply-shift hashing.
    pub(super) fn hash(&self, indices: &[i32], rows: &mut [i32]) {
        let within = |slot: usize| u64::from(indices[slot].cast_unsigned() - self.first_rows[slot]);
        for (row, Pair { slots, factors }) in rows.iter_mut().zip(&self.list) {
            let terms = [0, 1].map(|side| within(slots[side]).wrapping_mul(factors[side]));
            let sum = terms[0].wrapping_add(terms[1]).wrapping_add(factors[2]);
            *row = ((sum % (1 << HASH_BITS)) >> (HASH_BITS - self.bits)) as i32;
        }
    }
}

/// A random odd number of [`HASH_BITS`] bits. Stored models depend on it.
fn factor(number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()) >> (64 - HASH_BITS) | 1
}
