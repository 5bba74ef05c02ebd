//! Eight matrices at once, one in each lane. The code is that of a single matrix, with masks in place of branches.

use super::factors::Exchange;
use super::number::{Block, Largest, Number, blocks, blocks_mut};
use super::vector::Vector;
use super::{ALL_LANES, Factors, LANES, LARGEST_IN_LOCKSTEP, Lanes, Mask, Pivots};
use crate::Order;

#[inline(always)]
pub(super) fn load<V: Vector, const P: usize>(factors: &mut Factors, values: &[f64], order: Order) {
    let n = factors.shape.n();
    let len = n * n * P;
    let count = values.len() / len;
    assert!((1..=LANES).contains(&count) && values.len() == count * len);
    let target = &mut factors.matrix.as_chunks_mut::<LANES>().0[..len];
    if count == 1 {
        for (lanes, &value) in target.iter_mut().zip(values) {
            *lanes = V::splat(value).lanes();
        }
    } else {
        let mut matrices = [&values[..len]; LANES];
        for (lane, matrix) in matrices.iter_mut().enumerate() {
            *matrix = &values[lane.min(count - 1) * len..][..len];
        }
        V::interleave(&matrices, target);
    }
    if order == Order::ColumnMajor {
        let matrix = blocks_mut::<P>(&mut factors.matrix);
        for row in 1..n {
            for column in 0..row {
                matrix.swap(row * n + column, column * n + row);
            }
        }
    }
}

#[inline(always)]
pub(super) fn factor<V: Vector, const P: usize>(factors: &mut Factors, hermitian: Mask) -> Pivots {
    let n = factors.shape.n();
    let matrix = &mut blocks_mut::<P>(&mut factors.triangles)[..n * n];
    matrix.copy_from_slice(&blocks::<P>(&factors.matrix)[..n * n]);
    let reciprocals = &mut blocks_mut::<P>(&mut factors.reciprocals)[..n];
    let mut are_positive = ALL_LANES;
    let mut growth = Largest::<V>::new();
    for (step, stored_reciprocal) in reciprocals.iter_mut().enumerate() {
        if hermitian != ALL_LANES {
            bring_up_pivots::<V, P>(matrix, n, step, !hermitian, &mut factors.exchanges);
        }
        let (pivot_row, mut rest) = matrix[step * n..].split_at_mut(n);
        let pivot = Number::<V, P>::load(&pivot_row[step]);
        are_positive &= V::zero().less(pivot.real());
        let reciprocal = pivot.reciprocal();
        reciprocal.store(stored_reciprocal);
        for block in &pivot_row[step..] {
            growth.include(Number::<V, P>::load(block).size());
        }
        while let Some(row) = rest.split_off_mut(..n) {
            let multiplier = Number::load(&row[step]).mul(reciprocal);
            multiplier.store(&mut row[step]);
            for (block, above) in row[step + 1..].iter_mut().zip(&pivot_row[step + 1..]) {
                Number::load(block).sub_product(multiplier, Number::load(above)).store(block);
            }
        }
    }
    Pivots { are_positive, growth: growth.by_lane().lanes() }
}

/// In the matrices of `lanes`, exchanges the row of this `step` with the one whose entry in its column is largest.
#[inline(always)]
fn bring_up_pivots<V: Vector, const P: usize>(
    matrix: &mut [Block<P>],
    n: usize,
    step: usize,
    lanes: Mask,
    exchanges: &mut Vec<Exchange>,
) {
    let mut largest = Number::<V, P>::load(&matrix[step * n + step]).size();
    let mut beats_those_above = [0; LARGEST_IN_LOCKSTEP];
    let mut unsettled = 0;
    for row in step + 1..n {
        let size = Number::<V, P>::load(&matrix[row * n + step]).size();
        beats_those_above[row] = largest.less(size) & lanes;
        unsettled |= beats_those_above[row];
        largest = size.max(largest);
    }
    let mut row = n;
    while unsettled != 0 {
        row -= 1;
        let lanes = beats_those_above[row] & unsettled;
        if lanes == 0 {
            continue;
        }
        unsettled &= !lanes;
        exchanges.push(Exchange { upper: step, lower: row, lanes });
        let (above, below) = matrix.split_at_mut(row * n);
        for (upper, lower) in above[step * n..][..n].iter_mut().zip(below) {
            exchange::<V, P>(lanes, upper, lower);
        }
    }
}

#[inline(always)]
fn exchange<V: Vector, const P: usize>(lanes: Mask, upper: &mut Block<P>, lower: &mut Block<P>) {
    let was_upper = Number::<V, P>::load(upper);
    let was_lower = Number::<V, P>::load(lower);
    Number::select(lanes, was_lower, was_upper).store(upper);
    Number::select(lanes, was_upper, was_lower).store(lower);
}

#[inline(always)]
pub(super) fn solve<V: Vector, const P: usize>(factors: &Factors, values: &mut [f64]) {
    let vector = blocks_mut::<P>(values);
    for &Exchange { upper, lower, lanes } in &factors.exchanges {
        let (above, below) = vector.split_at_mut(lower);
        exchange::<V, P>(lanes, &mut above[upper], &mut below[0]);
    }
    substitute::<V, P>(factors, vector);
}

/// `vector` ← U⁻¹·L⁻¹·`vector`. Each sum ends with the unknown that was found last, so that sums overlap in time.
#[inline(always)]
fn substitute<V: Vector, const P: usize>(factors: &Factors, vector: &mut [Block<P>]) {
    let n = vector.len();
    let matrix = blocks::<P>(&factors.triangles);
    let reciprocals = &blocks::<P>(&factors.reciprocals)[..n];
    for row in 1..n {
        let mut sum = Number::<V, P>::load(&vector[row]);
        for (entry, known) in matrix[row * n..][..row].iter().zip(&*vector) {
            sum = sum.sub_product(Number::load(entry), Number::load(known));
        }
        sum.store(&mut vector[row]);
    }
    for row in (0..n).rev() {
        let entries = &matrix[row * n..][..n];
        let mut sum = Number::<V, P>::load(&vector[row]);
        for column in (row + 1..n).rev() {
            sum = sum.sub_product(Number::load(&entries[column]), Number::load(&vector[column]));
        }
        sum.mul(Number::load(&reciprocals[row])).store(&mut vector[row]);
    }
}

/// The exchanges only permute the columns of the inverse, which leaves its row sums as they are.
#[inline(always)]
pub(super) fn inverse_norm<V: Vector, const P: usize>(factors: &Factors) -> Lanes {
    let n = factors.shape.n();
    let mut row_sums = [V::zero(); LARGEST_IN_LOCKSTEP];
    let mut storage = [[[0.0; LANES]; P]; LARGEST_IN_LOCKSTEP];
    let vector = &mut storage[..n];
    for column in 0..n {
        for (row, block) in vector.iter_mut().enumerate() {
            Number::<V, P>::from_real(V::splat(f64::from(row == column))).store(block);
        }
        substitute::<V, P>(factors, vector);
        for (sum, block) in row_sums.iter_mut().zip(&*vector) {
            *sum = sum.add(Number::<V, P>::load(block).magnitude());
        }
    }
    let mut norm = Largest::<V>::new();
    for &sum in &row_sums[..n] {
        norm.include(sum);
    }
    norm.by_lane().lanes()
}
