//! Up to eight vectors in the layout of their matrix, and their way in from the caller's values and back out.

use super::number::{Largest, Number, blocks, blocks_mut};
use super::vector::{Vector, dispatch};
use super::{ALL_LANES, Factors, LANES, Lanes, Mask, Shape};
use crate::memory::Buffer;

/// Where the entries of up to eight vectors lie in a slice of values.
#[derive(Clone, Copy, Debug)]
pub struct Places {
    /// The number of vectors, at least one.
    pub count: usize,
    /// The first value of each. Those beyond `count` must repeat one of the others.
    pub starts: [usize; LANES],
    /// The distance from an entry to the next.
    pub step: usize,
    /// Whether an imaginary part follows each real one. Otherwise it is read as zero.
    pub is_complex: bool,
}

/// The ∞-norms of vectors of the scaled system, and of the same vectors of the system as given. They are infinite
/// for a vector that is not finite. A complex entry whose square is outside the range of `f64` counts as 0 or ∞.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Norms {
    pub scaled: Lanes,
    pub given: Lanes,
}

/// Vectors that go with some [`Factors`]. In strips, each line holds one block of every vector.
#[derive(Debug, Default)]
pub struct Columns {
    values: Buffer<f64>,
    count: usize,
}

impl Columns {
    /// The number of vectors.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Copies vectors from their `places` among `values`.
    pub fn read(&mut self, shape: Shape, values: &[f64], places: &Places) {
        self.resize(shape, places.count);
        let own = self.values_mut(shape);
        dispatch!(shape, read[shape, own, values, places]);
    }

    /// Copies the vectors to their `places` among `values`.
    pub fn write(&self, shape: Shape, values: &mut [f64], places: &Places) {
        assert!(places.count == self.count && places.is_complex == shape.is_complex());
        let own = self.values(shape);
        dispatch!(shape, write[shape, own, values, places]);
    }

    /// Turns each b into R·b. Returns a bound on each ‖R·b‖∞, at most √2 too large, and the lanes whose b is zero.
    pub fn scale_right_hand_sides(&mut self, factors: &Factors) -> (Lanes, Mask) {
        let shape = factors.shape;
        let width = shape.width(self.count);
        let own = self.values_mut(shape);
        dispatch!(shape, scale_and_measure[shape, own, width, &factors.row_scales])
    }

    /// Turns each y into x = C·y.
    pub fn unscale_solutions(&mut self, factors: &Factors) {
        let shape = factors.shape;
        let width = shape.width(self.count);
        let own = self.values_mut(shape);
        dispatch!(shape, scale[own, width, &factors.column_scales]);
    }

    /// The norms of right-hand sides or residuals.
    pub fn norms_of_residuals(&self, factors: &Factors) -> Norms {
        self.norms(factors.shape, &factors.row_sizes)
    }

    /// The norms of solutions or corrections.
    pub fn norms_of_solutions(&self, factors: &Factors) -> Norms {
        self.norms(factors.shape, &factors.column_scales)
    }

    /// Adds the vectors of `other` that are in `chosen` to their counterparts.
    pub fn add(&mut self, shape: Shape, other: &Self, chosen: Mask) {
        assert_eq!(self.count, other.count);
        let width = shape.width(self.count);
        let own = self.values_mut(shape);
        dispatch!(shape, add[shape, own, other.values(shape), width, chosen]);
    }

    pub(super) fn copy_from(&mut self, shape: Shape, other: &Self) {
        self.resize(shape, other.count);
        self.values_mut(shape).copy_from_slice(other.values(shape));
    }

    #[inline(always)]
    pub(super) fn values(&self, shape: Shape) -> &[f64] {
        &self.values[..self.len(shape)]
    }

    #[inline(always)]
    pub(super) fn values_mut(&mut self, shape: Shape) -> &mut [f64] {
        let len = self.len(shape);
        &mut self.values[..len]
    }

    #[inline(always)]
    fn len(&self, shape: Shape) -> usize {
        shape.lines() * shape.width(self.count) * shape.parts() * LANES
    }

    #[inline(always)]
    fn resize(&mut self, shape: Shape, count: usize) {
        assert!((1..=LANES).contains(&count));
        self.count = count;
        self.values.at_least(self.len(shape));
    }

    fn norms(&self, shape: Shape, weights: &[f64]) -> Norms {
        dispatch!(shape, norms[shape, self.values(shape), shape.width(self.count), weights])
    }
}

#[inline(always)]
fn read<V: Vector, const P: usize>(shape: Shape, own: &mut [f64], values: &[f64], places: &Places) {
    let own = blocks_mut::<P>(own);
    let parts = if places.is_complex { P } else { 1 };
    if shape.is_lockstep() {
        for (row, block) in own.iter_mut().enumerate() {
            let mut entries = [[0.0; LANES]; P];
            for (part, lanes) in entries.iter_mut().enumerate().take(parts) {
                for (value, start) in lanes.iter_mut().zip(&places.starts) {
                    *value = values[start + row * places.step + part];
                }
            }
            Number::<V, P>::load(&entries).store(block);
        }
        return;
    }
    for (strip, line) in own.chunks_exact_mut(places.count).enumerate() {
        let rows = (shape.n() - strip * LANES).min(LANES);
        for (block, start) in line.iter_mut().zip(&places.starts) {
            Number::<V, P>::zero().store(block);
            let first = start + strip * LANES * places.step;
            for (part, lanes) in block.iter_mut().enumerate().take(parts) {
                for (row, value) in lanes.iter_mut().enumerate().take(rows) {
                    *value = values[first + row * places.step + part];
                }
            }
        }
    }
}

#[inline(always)]
fn write<V: Vector, const P: usize>(shape: Shape, own: &[f64], values: &mut [f64], places: &Places) {
    let own = blocks::<P>(own);
    for (vector, start) in places.starts.iter().enumerate().take(places.count) {
        for row in 0..shape.n() {
            let (block, lane) = if shape.is_lockstep() {
                (&own[row], vector)
            } else {
                (&own[row / LANES * places.count + vector], row % LANES)
            };
            for (part, lanes) in block.iter().enumerate() {
                values[start + row * places.step + part] = lanes[lane];
            }
        }
    }
}

#[inline(always)]
fn scale<V: Vector, const P: usize>(own: &mut [f64], width: usize, scales: &[f64]) {
    let own = blocks_mut::<P>(own);
    for (line, scales) in own.chunks_mut(width).zip(scales.as_chunks().0) {
        for block in line {
            Number::<V, P>::load(block).times(V::load(scales)).store(block);
        }
    }
}

#[inline(always)]
fn scale_and_measure<V: Vector, const P: usize>(
    shape: Shape,
    own: &mut [f64],
    width: usize,
    scales: &[f64],
) -> (Lanes, Mask) {
    let own = blocks_mut::<P>(own);
    let scales = &scales.as_chunks().0[..shape.lines()];
    let mut all_scaled = V::zero();
    let mut all_given = V::zero();
    for vector in 0..width {
        let mut scaled = Largest::<V>::new();
        let mut given = Largest::<V>::new();
        for (line, scales) in scales.iter().enumerate() {
            let block = &mut own[line * width + vector];
            let entries = Number::<V, P>::load(block);
            let scaled_entries = entries.times(V::load(scales));
            scaled_entries.store(block);
            given.include(entries.size());
            scaled.include(scaled_entries.size());
        }
        let lanes = if shape.is_lockstep() { ALL_LANES } else { 1 << vector };
        all_scaled = V::select(lanes, scaled.by_matrix(shape.is_lockstep()), all_scaled);
        all_given = V::select(lanes, given.by_matrix(shape.is_lockstep()), all_given);
    }
    (all_scaled.lanes(), !V::zero().less(all_given))
}

#[inline(always)]
fn add<V: Vector, const P: usize>(shape: Shape, own: &mut [f64], other: &[f64], width: usize, chosen: Mask) {
    let mut vector = 0;
    for (block, term) in blocks_mut::<P>(own).iter_mut().zip(blocks::<P>(other)) {
        let lanes = if shape.is_lockstep() { chosen } else { ALL_LANES * (chosen >> vector & 1) };
        let before = Number::<V, P>::load(block);
        Number::select(lanes, before.add(Number::load(term)), before).store(block);
        vector = if vector + 1 == width { 0 } else { vector + 1 };
    }
}

#[inline(always)]
fn norms<V: Vector, const P: usize>(shape: Shape, own: &[f64], width: usize, weights: &[f64]) -> Norms {
    let own = blocks::<P>(own);
    let weights = &weights.as_chunks().0[..shape.lines()];
    let mut all_scaled = V::zero();
    let mut all_given = V::zero();
    for vector in 0..width {
        let mut scaled = Largest::<V>::new();
        let mut given = Largest::<V>::new();
        for (line, weights) in weights.iter().enumerate() {
            let magnitude = Number::<V, P>::load(&own[line * width + vector]).magnitude();
            scaled.include(magnitude);
            given.include(magnitude.mul(V::load(weights)));
        }
        let lanes = if shape.is_lockstep() { ALL_LANES } else { 1 << vector };
        all_scaled = V::select(lanes, scaled.by_matrix(shape.is_lockstep()), all_scaled);
        all_given = V::select(lanes, given.by_matrix(shape.is_lockstep()), all_given);
    }
    Norms { scaled: all_scaled.lanes(), given: all_given.lanes() }
}
