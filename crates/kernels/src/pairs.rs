//! The inner products of all pairs among a few short vectors, for many such sets. Every instruction set gives the
//! same bits.
//!
//! The pairs of a set come in the order (1, 0), (2, 0), (2, 1), (3, 0), and so on.

use crate::{Cpu, Scalar};

const LANES: usize = 16;

/// Sets of `count` vectors, at least two, that each have `dim` values.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Pairs {
    pub count: usize,
    pub dim: usize,
}

impl Pairs {
    /// The pairs in a set.
    pub fn products(self) -> usize {
        before(self.count)
    }

    /// The values of scratch that either call needs.
    pub fn scratch(self) -> usize {
        self.count.next_multiple_of(LANES) * self.dim.next_multiple_of(LANES) + self.products() + LANES
    }

    /// Sets `out` to the products of each set in `x`.
    pub fn multiply<T: Scalar>(self, cpu: Cpu, x: &[T], out: &mut [T], scratch: &mut [T]) {
        let Self { count, dim } = self;
        // For each group of vectors and each of their places, one lane for each vector.
        let (columns, sums) = scratch.split_at_mut(count.next_multiple_of(LANES) * dim);
        let columns = columns.as_chunks_mut::<LANES>().0;
        cpu.vectorized(
            #[inline(always)]
            || {
                for (set, out) in x.chunks_exact(count * dim).zip(out.chunks_exact_mut(self.products())) {
                    for (i, vector) in set.chunks_exact(dim).enumerate() {
                        columns[i / LANES * dim..]
                            .iter_mut()
                            .zip(vector)
                            .for_each(|(column, &value)| column[i % LANES] = value);
                    }
                    for (i, vector) in set.chunks_exact(dim).enumerate() {
                        for group in 0..i.div_ceil(LANES) {
                            // What runs past this vector's pairs is overwritten by the next one's.
                            let products = combine(vector.iter().copied(), &columns[group * dim..][..dim]);
                            sums[before(i) + group * LANES..][..LANES].copy_from_slice(&products);
                        }
                    }
                    out.copy_from_slice(&sums[..out.len()]);
                }
            },
        );
    }

    /// Sets `out` to the gradient by `x`, from the gradient `g` by the products.
    pub fn pull_back<T: Scalar>(self, cpu: Cpu, x: &[T], g: &[T], out: &mut [T], scratch: &mut [T]) {
        let (Self { count, dim }, rows) = (self, &mut scratch.as_chunks_mut::<LANES>().0[..self.count]);
        let sets = x
            .chunks_exact(count * dim)
            .zip(g.chunks_exact(self.products()))
            .zip(out.chunks_exact_mut(count * dim));
        cpu.vectorized(
            #[inline(always)]
            || {
                for ((set, g), out) in sets {
                    for first in (0..dim).step_by(LANES) {
                        let width = LANES.min(dim - first);
                        rows.iter_mut()
                            .zip(set.chunks_exact(dim))
                            .for_each(|(row, vector)| copy(&vector[first..first + width], row));
                        for (i, out) in out.chunks_exact_mut(dim).enumerate() {
                            let mut sums = combine(g[before(i)..][..i].iter().copied(), rows);
                            let later = combine((i + 1..count).map(|j| g[before(j) + i]), &rows[i + 1..]);
                            (0..LANES).for_each(|lane| sums[lane] += later[lane]);
                            copy(&sums[..width], &mut out[first..]);
                        }
                    }
                }
            },
        );
    }
}

/// The pairs among the vectors before number `i`.
#[inline(always)]
fn before(i: usize) -> usize {
    i * i.saturating_sub(1) / 2
}

#[inline(always)]
fn combine<T: Scalar>(weights: impl Iterator<Item = T>, rows: &[[T; LANES]]) -> [T; LANES] {
    let mut sums = [T::ZERO; LANES];
    for (weight, row) in weights.zip(rows) {
        sums = crate::vector::multiply_add(sums, [weight; LANES], *row);
    }
    sums
}

/// The usual length needs no call.
#[inline(always)]
fn copy<T: Scalar>(from: &[T], to: &mut [T]) {
    if from.len() == LANES {
        to[..LANES].copy_from_slice(&from[..LANES])
    } else {
        to[..from.len()].copy_from_slice(from)
    }
}
