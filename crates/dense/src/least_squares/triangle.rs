//! The triangle R of the scaled matrix, from one pass over its rows. Q is never stored: right-hand sides go along.

use std::ops::Range;

use halfstep_kernels::memory::{self, Buffer};
use halfstep_kernels::{Machine, MatMut, MatRef, Order, Precision, Wide, subtract_product, vector};

use super::householder::fold;
use super::inverse::{GramInverse, Spectrum};
use super::sides::Given;
use super::tall::{Tall, load_scaled, runs};
use crate::api::observer::check_cancelled;
use crate::factor::Triangle;
use crate::{Error, Stage};

/// The rows that are folded at a time.
const BAND: usize = 512;
/// A slice has at least so many rows for each column, so that merging the triangles of slices adds little work.
const ROWS_FOR_A_COLUMN: usize = 16;

/// [R | Qᴴ·B], column-major, and the same on every rank.
pub(super) struct QrTriangle<'a, W> {
    machine: &'a Machine,
    n: usize,
    values: Vec<W>,
}

impl<'a, W: Wide> QrTriangle<'a, W> {
    /// The right-hand sides `b` have the rows of `tall`, and may have no columns.
    pub(super) fn new(tall: &Tall<'a, W>, b: Given<'_, W>) -> Result<Self, Error> {
        let n = tall.n();
        let width = n + b.values.columns();
        let slices = tall.slices((ROWS_FOR_A_COLUMN * n).max(4 * BAND), n * width * size_of::<W>());
        let of_slice = |rows| Self::of_slice(tall, b, &slices.machine, rows);
        let mut of_slices = tall.machine.team.map(slices.ranges(), of_slice).into_iter();
        let values = of_slices.next().expect("there is at least one slice")?;
        let mut whole = Self { machine: tall.machine, n, values };
        for values in of_slices {
            whole.merge(&mut values?);
        }

        let group = tall.rows.group;
        let mut distance = 1;
        while distance < group.size() && group.member().is_multiple_of(distance) {
            if !group.member().is_multiple_of(2 * distance) {
                group.send(group.member() - distance, &whole.values)?;
            } else if group.member() + distance < group.size() {
                let mut other = memory::zeros(n, width)?;
                group.receive(group.member() + distance, &mut other)?;
                whole.merge(&mut other);
            }
            distance *= 2;
        }
        group.spread(0, &mut whole.values)?;
        Ok(whole)
    }

    fn of_slice(
        tall: &Tall<'_, W>,
        b: Given<'_, W>,
        machine: &Machine,
        rows: Range<usize>,
    ) -> Result<Vec<W>, Error> {
        let n = tall.n();
        let width = n + b.values.columns();
        let mut values = memory::zeros(n, width)?;
        let mut triangle = MatMut::new(&mut values, n, width, Order::ColumnMajor);
        if tall.rows.group.member() == 0 && rows.start == 0 {
            for (index, root) in tall.scaled_ridge_roots().into_iter().enumerate() {
                triangle[(index, index)] = W::from_f64(root);
            }
        }

        let factors = tall.factors();
        // Columns that lie a power of two apart would all fall into the same sets of the cache.
        let stride = BAND.min(rows.len()) + 8;
        let mut scratch = Buffer::zeros(stride, width)?;
        for rows in runs(rows, BAND) {
            check_cancelled(tall.observer)?;
            let done = rows.start as f64 / tall.local.rows() as f64;
            tall.observer.progress(Stage::Factoring(Precision::F64), done);
            let mut band =
                MatMut::new(&mut scratch, stride, width, Order::ColumnMajor).part(..rows.len(), ..);
            let (of_a, of_b) = band.reborrow().split_columns(n);
            load_scaled(machine, tall.local.part(rows.clone(), ..), &factors, of_a);
            load_scaled(machine, b.values.part(rows, ..), b.factors, of_b);
            fold(machine, triangle.reborrow(), band);
        }
        Ok(values)
    }

    /// Folds in the values of another triangle.
    fn merge(&mut self, other: &mut [W]) {
        let width = other.len() / self.n;
        let own = MatMut::new(&mut self.values, self.n, width, Order::ColumnMajor);
        fold(self.machine, own, MatMut::new(other, self.n, width, Order::ColumnMajor));
    }

    /// R, with zeros below the diagonal.
    pub(super) fn upper(&self) -> MatRef<'_, W> {
        MatRef::new(&self.values, self.n, self.n, Order::ColumnMajor)
    }

    /// The first n entries of each column of Qᴴ·B.
    pub(super) fn rotated_sides(&self) -> Vec<W> {
        self.values[self.n * self.n..].to_vec()
    }

    /// `vectors` ← R⁻¹·`vectors`.
    pub(super) fn solve(&self, vectors: &mut [W]) {
        Triangle::UPPER.solve(self.machine, self.upper(), self.as_columns(vectors));
    }

    pub(super) fn spectrum(&self) -> Result<Spectrum, Error> {
        let multiply = |vector: &mut [W]| {
            let mut negated_half = vec![W::ZERO; self.n];
            let given = self.as_columns(vector);
            subtract_product(self.machine, self.upper(), given.view(), self.as_columns(&mut negated_half));
            vector::conjugate(&mut negated_half);
            vector.fill(W::ZERO);
            let half = self.as_columns(&mut negated_half);
            subtract_product(self.machine, self.upper().transposed(), half.view(), self.as_columns(vector));
            vector::conjugate(vector);
        };
        Spectrum::estimate(self.machine.cpu, self.n, multiply, self)
    }

    fn as_columns<'v>(&self, vectors: &'v mut [W]) -> MatMut<'v, W> {
        let count = vectors.len() / self.n;
        MatMut::new(vectors, self.n, count, Order::ColumnMajor)
    }
}

impl<W: Wide> GramInverse<W> for QrTriangle<'_, W> {
    fn apply(&self, vectors: &mut [W]) -> Result<(), Error> {
        vector::conjugate(vectors);
        Triangle::LOWER.solve(self.machine, self.upper().transposed(), self.as_columns(vectors));
        vector::conjugate(vectors);
        self.solve(vectors);
        Ok(())
    }
}
