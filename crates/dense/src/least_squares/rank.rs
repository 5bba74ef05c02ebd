//! Decides the rank of a matrix that is not clearly of full rank, and makes its pseudo-inverse.
//!
//! By default the rank is that of the scaled matrix, so that it does not depend on the units of the columns. But the
//! shortest y is the shortest x only if all columns that depend on each other have one scale. So those are found first,
//! and are then decomposed again with a common scale.

use halfstep_kernels::{MatMut, Order, Wide, memory, vector};

use super::inverse::{GramInverse, Spectrum};
use super::svd::Svd;
use super::tall::{ColumnScale, Tall, load_scaled};
use super::triangle::QrTriangle;
use crate::random::random_vector;
use crate::{Error, ROUNDOFF};

/// An estimated singular value that is so many times the threshold surely lies above it.
const MARGIN: f64 = 10.0;
/// Scales within so many powers of two are not worth a second decomposition.
const EVEN_EXPONENTS: i32 = 4;
/// The random vectors whose shares in the null space show which columns are dependent.
const SAMPLES: usize = 3;
/// A share of a column in the null space is never taken for rounding if it is above this.
const MOST_NOISE: f64 = 1e-8;

/// Which singular values count as zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Threshold {
    /// Those up to this share of the largest.
    share: f64,
    /// Whether they are those of the matrix as it was given, and not as it is scaled.
    is_of_given: bool,
}

impl Threshold {
    /// NumPy's rule if there is an `rcond`. Otherwise NumPy's default share, of the scaled matrix with so many `rows`.
    pub(super) fn new(rcond: Option<f64>, rows: usize) -> Self {
        Self { share: rcond.unwrap_or(f64::EPSILON * rows as f64), is_of_given: rcond.is_some() }
    }

    /// Whether a matrix with these `scales` and about this `spectrum` has full rank.
    pub(super) fn is_clear_of(self, scales: &[ColumnScale], spectrum: Spectrum) -> bool {
        let spread = if self.is_of_given { exponent_spread(scales) } else { 0 };
        spectrum.rcond() > MARGIN * libm::ldexp(self.share, spread).max(f64::EPSILON)
    }
}

/// The decomposition of R without the singular values that count as zero.
pub(super) struct Truncated<'a, W> {
    /// The matrix with the scales that the decomposition is for.
    pub(super) tall: Tall<'a, W>,
    svd: Svd<'a, W>,
    /// The diagonal of Σ⁺.
    reciprocals: Vec<f64>,
    pub(super) spectrum: Spectrum,
}

impl<'a, W: Wide> Truncated<'a, W> {
    pub(super) fn new(
        tall: &Tall<'a, W>,
        triangle: &QrTriangle<'_, W>,
        threshold: Threshold,
    ) -> Result<Self, Error> {
        let with_common_scale =
            |columns: &[usize]| Self::with_common_scale(tall, triangle, columns, threshold);
        if threshold.is_of_given || exponent_spread(&tall.scales) <= EVEN_EXPONENTS {
            return with_common_scale(&Vec::from_iter(0..tall.n()));
        }
        let scaled = with_common_scale(&[])?;
        let dependent = scaled.dependent_columns();
        if exponent_spread(&Vec::from_iter(dependent.iter().map(|&column| tall.scales[column]))) == 0 {
            return Ok(scaled);
        }
        drop(scaled);
        with_common_scale(&dependent)
    }

    /// Gives all of `columns` the scale of the largest among them, and decomposes the `triangle` of `tall`.
    fn with_common_scale(
        tall: &Tall<'a, W>,
        triangle: &QrTriangle<'_, W>,
        columns: &[usize],
        threshold: Threshold,
    ) -> Result<Self, Error> {
        let n = tall.n();
        let mut tall = tall.clone();
        let nonzero = columns.iter().map(|&column| tall.scales[column]).filter(|scale| scale.norm > 0.0);
        let common = nonzero.map(|scale| scale.exponent).min().unwrap_or(0);
        let mut changes = vec![1.0; n];
        for &column in columns {
            let scale = tall.scales[column];
            if scale.norm > 0.0 {
                changes[column] = libm::ldexp(1.0, common - scale.exponent);
                tall.scales[column] = ColumnScale { exponent: common, norm: scale.norm * changes[column] };
            }
        }

        let mut values = memory::zeros(n, n)?;
        let mut matrix = MatMut::new(&mut values, n, n, Order::ColumnMajor);
        load_scaled(tall.machine, triangle.upper(), &changes, matrix.reborrow());
        let svd = Svd::new(tall.machine, matrix, tall.observer)?;
        let largest = vector::largest(tall.machine.cpu, &svd.values);
        let counts = |value: f64| value.abs() > threshold.share.max(f64::EPSILON) * largest;
        let reciprocals: Vec<f64> =
            svd.values.iter().map(|&value| if counts(value) { 1.0 / value } else { 0.0 }).collect();
        let smallest = vector::largest(tall.machine.cpu, &reciprocals).recip().min(largest);
        Ok(Self { tall, svd, reciprocals, spectrum: Spectrum { largest, smallest } })
    }

    pub(super) fn rank(&self) -> usize {
        self.reciprocals.iter().filter(|&&reciprocal| reciprocal != 0.0).count()
    }

    /// The columns that take part in some combination that gives zero.
    pub(super) fn dependent_columns(&self) -> Vec<usize> {
        let n = self.tall.n();
        let mut samples: Vec<W> = random_vector(SAMPLES * n, 3);
        self.scale_coordinates(&mut samples, |reciprocal| f64::from(reciprocal == 0.0));
        let noise = (1e3 * ROUNDOFF / self.spectrum.rcond()).min(MOST_NOISE);
        let has_share = |column: usize| samples.chunks(n).any(|sample| sample[column].magnitude() > noise);
        (0..n).filter(|&column| has_share(column)).collect()
    }

    /// `vectors` ← R⁺·`vectors`.
    pub(super) fn solve(&self, vectors: &mut [W]) {
        self.svd.left.multiply_adjoint(vectors);
        self.leave_coordinates(vectors, |reciprocal| reciprocal);
    }

    /// `vectors` ← V·D·Vᴴ·`vectors`, where `weight` gives each entry of the diagonal D from that of Σ⁺.
    fn scale_coordinates(&self, vectors: &mut [W], weight: impl Fn(f64) -> f64) {
        self.svd.right.multiply_adjoint(vectors);
        self.leave_coordinates(vectors, weight);
    }

    /// `vectors` ← V·D·`vectors`, with the same D.
    fn leave_coordinates(&self, vectors: &mut [W], weight: impl Fn(f64) -> f64) {
        for (entry, &reciprocal) in vectors.iter_mut().zip(self.reciprocals.iter().cycle()) {
            *entry = entry.times(weight(reciprocal));
        }
        self.svd.right.multiply(vectors);
    }
}

impl<W: Wide> GramInverse<W> for Truncated<'_, W> {
    fn apply(&self, vectors: &mut [W]) -> Result<(), Error> {
        self.scale_coordinates(vectors, |reciprocal| reciprocal * reciprocal);
        Ok(())
    }

    fn project(&self, vectors: &mut [W]) {
        self.scale_coordinates(vectors, |reciprocal| f64::from(reciprocal != 0.0));
    }
}

/// The powers of two between the largest and the smallest column that is not zero.
fn exponent_spread(scales: &[ColumnScale]) -> i32 {
    let exponents = scales.iter().filter(|scale| scale.norm > 0.0).map(|scale| scale.exponent);
    exponents.clone().max().unwrap_or(0) - exponents.min().unwrap_or(0)
}
