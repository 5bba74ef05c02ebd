//! The random numbers of stochastic rounding.
//!
//! Computing a random number for each value would take a third of a row's instructions. Each step therefore fills
//! a short table of *noise*, and each entry of the batch draws only a *seed*: the place in that table from which
//! its columns read.
//!
//! The table repeats after [`PERIOD`] numbers. They lie in a shuffled order, one in each of as many equal parts of
//! [0, 1), and at a random point within that part. So the number that a column reads is uniform, and that of the
//! next step is independent of it.

use super::Format;
use crate::Cpu;

const PERIOD_BITS: u32 = 10;
const PERIOD: usize = 1 << PERIOD_BITS;
/// Shifts a seed down to its place in the noise.
pub(super) const SEED_SHIFT: u32 = u16::BITS - PERIOD_BITS;
/// The values in the widest vector of a fixed length. A kernel may read the noise up to the end of such a vector.
const MOST_LANES: usize = 16;

/// The bits of an `f32` that fp16 lacks.
const DROPPED_BY_F16: u32 = 13;
/// The bits of an `f32` that bf16 lacks.
const DROPPED_BY_BF16: u32 = 16;

/// The part of [0, 1) in which each number of the noise lies, in the top bits of a word.
static PARTS: [u32; PERIOD] = shuffled_parts();

/// Decides the random numbers of one table in one step.
#[derive(Clone, Copy, Debug)]
pub struct RandomKey {
    bits: u64,
    /// The number in the whole table of the first row here.
    first_row: u32,
    /// The distance in the whole table between two neighbouring rows here.
    row_stride: u32,
}

impl RandomKey {
    /// The key for the `table`-th table.
    pub fn new(seed: u64, step: u64, table: u64) -> Self {
        let bits = [seed, step, table].into_iter().fold(0, |key, word| mix64(key ^ word));
        Self { bits, first_row: 0, row_stride: 1 }
    }

    /// For one of `count` shards to which rows are dealt in turn. Each row keeps the seed that it has in the whole.
    pub fn of_shard(self, shard: u32, count: u32) -> Self {
        Self { first_row: shard, row_stride: count, ..self }
    }

    /// For a piece of the table, whose rows count from `row`. Each row keeps the seed that it has in the whole.
    pub fn from_row(self, row: u32) -> Self {
        Self { first_row: self.first_row.wrapping_add(row.wrapping_mul(self.row_stride)), ..self }
    }

    /// Sets each entry's seed to a hash of the key, its row and its `place` in the batch.
    #[inline(always)]
    pub fn seeds(self, cpu: Cpu, rows: &[u32], places: impl Iterator<Item = u32>, seeds: &mut [u16]) {
        const FOR_ROWS: u32 = 0x2545_f491;
        const FOR_PLACES: u32 = 0x9e37_79b9;
        let factor = self.row_stride.wrapping_mul(FOR_ROWS);
        let start = self.first_row.wrapping_mul(FOR_ROWS).wrapping_add(self.bits as u32);
        cpu.vectorized(
            #[inline(always)]
            || {
                for ((seed, row), place) in seeds.iter_mut().zip(rows).zip(places) {
                    let word = row.wrapping_mul(factor).wrapping_add(place.wrapping_mul(FOR_PLACES));
                    *seed = (mix32(word.wrapping_add(start)) >> u16::BITS) as u16;
                }
            },
        );
    }

    /// The noise for rows of `dim` values in `format`. A column reads it at its row's [place](Self::place_of) and on.
    pub fn noise(self, cpu: Cpu, format: Format, dim: usize) -> Vec<u32> {
        let mut noise = vec![0; noise_len(dim)];
        self.fill_noise(cpu, format, &mut noise);
        noise
    }

    /// Where in the noise the columns of an entry with this `seed` start to read.
    pub fn place_of(seed: u16) -> u32 {
        u32::from(seed >> SEED_SHIFT)
    }

    /// Fills `noise`, of [`noise_len`], in the form that the rounding to `format` takes.
    pub(super) fn fill_noise(self, cpu: Cpu, format: Format, noise: &mut [u32]) {
        let start = (self.bits >> u32::BITS) as u32;
        // An odd factor permutes the parts. In one fixed order, chance correlations between columns would last.
        let factor = mix64(self.bits) as u32 | 1;
        cpu.vectorized(
            #[inline(always)]
            || {
                for ((number, part), place) in noise.iter_mut().zip(&PARTS).zip(0..PERIOD as u32) {
                    let fraction =
                        part.wrapping_mul(factor) | mix32(start.wrapping_add(place)) >> PERIOD_BITS;
                    *number = for_format(format, fraction);
                }
            },
        );
        for first in (PERIOD..noise.len()).step_by(PERIOD) {
            noise.copy_within(..PERIOD.min(noise.len() - first), first);
        }
    }
}

/// The numbers of noise that rows of `dim` values can reach from any seed.
pub(super) fn noise_len(dim: usize) -> usize {
    PERIOD + dim.next_multiple_of(MOST_LANES)
}

/// Turns 32 random bits into noise.
///
/// For fp16 it is the `f32` by which a power of two gives a random fraction of the spacing above that power. For
/// bf16 it is an integer that fills the dropped bits.
#[inline(always)]
fn for_format(format: Format, fraction: u32) -> u32 {
    match format {
        Format::F16 => {
            let dropped = (fraction >> (u32::BITS - DROPPED_BY_F16)).cast_signed();
            (dropped as f32 * f32::EPSILON).to_bits()
        }
        Format::Bf16 | Format::F32 => fraction >> (u32::BITS - DROPPED_BY_BF16),
    }
}

/// The Fisher–Yates shuffle.
const fn shuffled_parts() -> [u32; PERIOD] {
    let mut parts = [0; PERIOD];
    let mut part = 0;
    while part < PERIOD {
        let place = (mix64(part as u64) % (part as u64 + 1)) as usize;
        parts[part] = parts[place];
        parts[place] = (part as u32) << (u32::BITS - PERIOD_BITS);
        part += 1;
    }
    parts
}

/// One step of SplitMix64.
const fn mix64(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

/// The final mix of MurmurHash3, without the last shift, which changes only low bits.
#[inline(always)]
fn mix32(word: u32) -> u32 {
    let word = (word ^ word >> 16).wrapping_mul(0x85eb_ca6b);
    (word ^ word >> 13).wrapping_mul(0xc2b2_ae35)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_can_read_each_part_once() {
        let dim = 2500;
        let mut noise = vec![0; noise_len(dim)];
        RandomKey::new(1, 2, 3).fill_noise(Cpu::PORTABLE, Format::Bf16, &mut noise);
        for column in [0, 1, 1023, 1024, dim - 1] {
            let reachable = &noise[column..][..PERIOD];
            let mut parts: Vec<u32> = reachable.iter().map(|number| number >> SEED_SHIFT).collect();
            parts.sort_unstable();
            assert!(parts.into_iter().eq(0..PERIOD as u32));
        }
    }
}
