//! The inner products of all pairs among a few short vectors, for many such sets. Every instruction set gives the
//! same bits.
//!
//! The pairs of a set come in the order (1, 0), (2, 0), (2, 1), (3, 0), and so on.

use super::vector::multiply_add;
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
    /// The number of pairs in a set.
    pub fn products(self) -> usize {
        pairs_among(self.count)
    }

    /// The length of the scratch that [`multiply`](Self::multiply) and [`pull_back`](Self::pull_back) need.
    pub fn scratch(self) -> usize {
        self.count.next_multiple_of(LANES) * self.dim.next_multiple_of(LANES) + self.products() + LANES
    }

    /// Sets `out` to the products of each set in `x`.
    pub fn multiply<T: Scalar>(self, cpu: Cpu, x: &[T], out: &mut [T], scratch: &mut [T]) {
        let Self { count, dim } = self;
        // `columns` holds a set transposed, in groups of `LANES` vectors: one lane for each vector of a group.
        let (columns, sums) = scratch.split_at_mut(count.next_multiple_of(LANES) * dim);
        let columns = columns.as_chunks_mut::<LANES>().0;
        cpu.vectorized(
            #[inline(always)]
            || {
                for (set, out) in x.chunks_exact(count * dim).zip(out.chunks_exact_mut(self.products())) {
                    for (i, vector) in set.chunks_exact(dim).enumerate() {
                        let group = &mut columns[i / LANES * dim..];
                        for (column, &value) in group.iter_mut().zip(vector) {
                            column[i % LANES] = value;
                        }
                    }
                    for (i, vector) in set.chunks_exact(dim).enumerate() {
                        for group in 0..i.div_ceil(LANES) {
                            // Lanes past this vector's pairs are overwritten by the next vector's products.
                            let products = combine(vector.iter().copied(), &columns[group * dim..][..dim]);
                            sums[pairs_among(i) + group * LANES..][..LANES].copy_from_slice(&products);
                        }
                    }
                    out.copy_from_slice(&sums[..out.len()]);
                }
            },
        );
    }

    /// Sets `out` to the gradient with respect to `x`. `g` is the gradient with respect to the products.
    pub fn pull_back<T: Scalar>(self, cpu: Cpu, x: &[T], g: &[T], out: &mut [T], scratch: &mut [T]) {
        let Self { count, dim } = self;
        // For each vector of a set, the `LANES` values that are being worked on.
        let rows = &mut scratch.as_chunks_mut::<LANES>().0[..count];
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
                        for (row, vector) in rows.iter_mut().zip(set.chunks_exact(dim)) {
                            copy(&vector[first..first + width], row);
                        }
                        for (i, out) in out.chunks_exact_mut(dim).enumerate() {
                            // Vector i is paired with each earlier vector, and with each later one.
                            let mut sums = combine(g[pairs_among(i)..][..i].iter().copied(), rows);
                            let later =
                                combine((i + 1..count).map(|j| g[pairs_among(j) + i]), &rows[i + 1..]);
                            for lane in 0..LANES {
                                sums[lane] += later[lane];
                            }
                            copy(&sums[..width], &mut out[first..]);
                        }
                    }
                }
            },
        );
    }
}

/// The number of pairs among the first `i` vectors.
#[inline(always)]
fn pairs_among(i: usize) -> usize {
    i * i.saturating_sub(1) / 2
}

/// The sum of `rows`, each multiplied by its weight.
#[inline(always)]
fn combine<T: Scalar>(weights: impl Iterator<Item = T>, rows: &[[T; LANES]]) -> [T; LANES] {
    let mut sums = [T::ZERO; LANES];
    for (weight, row) in weights.zip(rows) {
        sums = multiply_add(sums, [weight; LANES], *row);
    }
    sums
}

/// Copies `from` to the start of `to`. The usual length is a constant here, so that it needs no call of `memcpy`.
#[inline(always)]
fn copy<T: Scalar>(from: &[T], to: &mut [T]) {
    if from.len() == LANES {
        to[..LANES].copy_from_slice(&from[..LANES])
    } else {
        to[..from.len()].copy_from_slice(from)
    }
}
