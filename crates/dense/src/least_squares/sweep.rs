//! One pass over T that gives both r = s − T·S·v and S·Tᴴ·r. Each band is read from memory once, and then from the cache.

use std::iter::repeat_n;
use std::ops::Range;

use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{
    Machine, MatMut, MatRef, Order, SplitSums, Wide, add_compensated_product, copy, subtract_product, vector,
};

use super::sides::Given;
use super::tall::{Tall, load_scaled, runs};
use crate::Error;
use crate::api::observer::check_cancelled;

/// The bytes of T in a band, unless that gives too few or too many rows.
const BAND_BYTES: usize = 256 << 10;
/// A band of a column-major T streams well from memory only with so many rows.
const FEWEST_ROWS_BY_COLUMNS: usize = 512;
const FEWEST_ROWS_BY_ROWS: usize = 32;
const MOST_ROWS: usize = 1024;
/// With more real vectors than this, arithmetic sets the speed, and it prefers tall bands.
const FEW_VECTORS: usize = 12;

/// The vectors s, which are as long as a column of T.
pub(super) enum Start<'a, W> {
    /// They stay as they are. Any vector beyond their number starts as zeros.
    Given(Given<'a, W>),
    /// They are replaced by r.
    Kept(MatMut<'a, W>),
}

/// How the products of a sweep are summed.
#[derive(Clone, Copy)]
pub(super) enum Summation<'a> {
    Plain,
    /// In twice the precision, for which the norm of each vector s must be known.
    Compensated {
        start_norms: &'a [f64],
    },
}

/// What a sweep has found, over all ranks.
pub(super) struct Swept<W> {
    /// S·Tᴴ·r for each vector.
    pub(super) images: Vec<W>,
    /// What compensated sums add to the images.
    pub(super) remainders: Vec<W>,
    /// ‖r‖² for each vector.
    pub(super) squares: Vec<f64>,
}

impl<W: Wide> Swept<W> {
    fn zeros(n: usize, count: usize) -> Self {
        let images = vec![W::ZERO; n * count];
        Self { remainders: images.clone(), images, squares: vec![0.0; count] }
    }
}

/// The `vectors` v lie one after another.
pub(super) fn sweep<W: Wide>(
    tall: &Tall<'_, W>,
    vectors: &[W],
    start: Start<'_, W>,
    summation: Summation<'_>,
) -> Result<Swept<W>, Error> {
    let cpu = tall.machine.cpu;
    let n = tall.n();
    let count = vectors.len() / n;
    let band = band_rows(tall, count);
    let slices = tall.slices(4 * band, 2 * size_of_val(vectors));
    let mut factors = tall.factors();
    let ones = vec![1.0; n];
    let of_vectors = if tall.is_moderate() { std::mem::replace(&mut factors, ones) } else { ones };
    let scaled: Vec<W> =
        vectors.iter().zip(of_vectors.iter().cycle()).map(|(v, &factor)| v.times(factor)).collect();
    let bounds = match summation {
        Summation::Plain => None,
        Summation::Compensated { start_norms } => {
            Some(Bounds::new(tall, vectors, &of_vectors, start_norms, band))
        }
    };
    let sweep = Sweep {
        tall,
        machine: &slices.machine,
        band,
        factors_of_matrix: if tall.is_moderate() { None } else { Some(&factors) },
        vectors: MatRef::new(&scaled, n, count, Order::ColumnMajor),
        bounds,
    };

    let starts: Vec<_> = match start {
        Start::Given(given) => slices.ranges().map(|rows| (rows, Start::Given(given))).collect(),
        Start::Kept(kept) => {
            kept.row_chunks(slices.height).map(|(rows, kept)| (rows, Start::Kept(kept))).collect()
        }
    };
    let mut swept = Swept::zeros(n, count);
    for own in tall.machine.team.map(starts, |(rows, start)| sweep.over_slice(rows, start)) {
        let own = own?;
        vector::add_multiple(cpu, &mut swept.images, W::ONE, &own.images);
        vector::add_multiple(cpu, &mut swept.remainders, W::ONE, &own.remainders);
        vector::add_multiple(cpu, &mut swept.squares, 1.0, &own.squares);
    }
    tall.rows.group.all_reduce(&mut swept.squares, |x, y| x + y)?;
    for sums in [&mut swept.images, &mut swept.remainders] {
        tall.rows.group.all_reduce(sums, |x, y| x + y)?;
        for (sum, &factor) in sums.iter_mut().zip(of_vectors.iter().cycle()) {
            *sum = sum.conjugate().times(factor);
        }
    }
    Ok(swept)
}

fn band_rows<W: Wide>(tall: &Tall<'_, W>, vectors: usize) -> usize {
    if vectors * W::PARTS > FEW_VECTORS {
        return MOST_ROWS;
    }
    let fewest =
        if tall.local.order() == Order::RowMajor { FEWEST_ROWS_BY_ROWS } else { FEWEST_ROWS_BY_COLUMNS };
    (BAND_BYTES / (tall.n() * size_of::<W>())).next_multiple_of(32).clamp(fewest, MOST_ROWS)
}

/// For compensated sums, no less than the sum of the sizes of their terms. Both matrices are column-major.
struct Bounds {
    /// Of T·S·v, in any band.
    of_products: Vec<f64>,
    /// Of the images, over all ranks.
    of_images: Vec<f64>,
}

impl Bounds {
    /// The matrix is read without the part of S that is in `of_vectors`.
    fn new<W: Wide>(
        tall: &Tall<'_, W>,
        vectors: &[W],
        of_vectors: &[f64],
        start_norms: &[f64],
        band: usize,
    ) -> Self {
        let mut bounds = Self { of_products: Vec::new(), of_images: Vec::new() };
        for (vector, start_norm) in vectors.chunks(tall.n()).zip(start_norms) {
            let terms = vector.iter().zip(&tall.scales);
            let product_norm: f64 = terms.map(|(entry, scale)| entry.magnitude() * scale.norm).sum();
            bounds.of_products.extend(repeat_n(product_norm, band));
            let column_norms = tall.scales.iter().zip(of_vectors).map(|(scale, factor)| scale.norm / factor);
            bounds.of_images.extend(column_norms.map(|norm| norm * (start_norm + product_norm)));
        }
        bounds
    }
}

struct Sweep<'a, W> {
    tall: &'a Tall<'a, W>,
    /// The threads of one slice.
    machine: &'a Machine,
    band: usize,
    /// S, if it is too extreme to be applied to the vectors. Each band is then copied.
    factors_of_matrix: Option<&'a [f64]>,
    vectors: MatRef<'a, W>,
    /// They are there if the sums are compensated.
    bounds: Option<Bounds>,
}

impl<W: Wide> Sweep<'_, W> {
    /// Its images are Tᵀ·r̄, since products do not conjugate. A kept `start` has only these `rows`.
    fn over_slice(&self, rows: Range<usize>, mut start: Start<'_, W>) -> Result<Swept<W>, Error> {
        let Self { tall, machine, .. } = *self;
        let n = tall.n();
        let count = self.vectors.columns();
        let height = self.band.min(rows.len());
        let mut swept = Swept::zeros(n, count);
        let mut residuals = Buffer::zeros(height, count)?;
        let mut copied = Buffer::zeros(height, if self.factors_of_matrix.is_some() { n } else { 0 })?;
        for band in runs(rows.clone(), self.band) {
            check_cancelled(tall.observer)?;
            let mut matrix = tall.local.part(band.clone(), ..);
            if let Some(factors) = self.factors_of_matrix {
                let target = MatMut::new(&mut copied, band.len(), n, matrix.order());
                load_scaled(machine, matrix, factors, target);
                matrix = MatRef::new(&copied, band.len(), n, matrix.order());
            }

            let values = &mut residuals[..band.len() * count];
            values.fill(W::ZERO);
            let mut r = MatMut::new(values, band.len(), count, Order::ColumnMajor);
            match &mut start {
                Start::Given(given) => {
                    let target = r.reborrow().part(.., ..given.values.columns());
                    load_scaled(machine, given.values.part(band, ..), given.factors, target);
                    self.subtract_from_given(matrix, values);
                }
                Start::Kept(kept) => {
                    // The vectors are corrections, whose own rounding is as large as that of a plain product.
                    let mut kept = kept.reborrow().part(band.start - rows.start..band.end - rows.start, ..);
                    subtract_product(machine, matrix, self.vectors, kept.reborrow());
                    copy(machine.cpu, kept.view(), r);
                }
            }

            for (square, r) in swept.squares.iter_mut().zip(values.chunks(matrix.rows())) {
                *square += vector::norm(machine.cpu, r).powi(2);
            }
            self.add_images(matrix, values, &mut swept);
        }
        Ok(swept)
    }

    /// `r` ← `r` − `matrix`·v, for one band.
    fn subtract_from_given(&self, matrix: MatRef<'_, W>, r: &mut [W]) {
        let cpu = self.machine.cpu;
        let height = matrix.rows();
        let count = self.vectors.columns();
        let Some(bounds) = &self.bounds else {
            let r = MatMut::new(r, height, count, Order::ColumnMajor);
            return subtract_product(self.machine, matrix, self.vectors, r);
        };
        let mut high = vec![W::ZERO; r.len()];
        let mut low = high.clone();
        let sums = SplitSums {
            bounds: MatRef::new(&bounds.of_products, self.band, count, Order::ColumnMajor).part(..height, ..),
            high: MatMut::new(&mut high, height, count, Order::ColumnMajor),
            low: MatMut::new(&mut low, height, count, Order::ColumnMajor),
        };
        add_compensated_product(cpu, matrix, self.vectors, sums);
        vector::add_multiple(cpu, r, -W::ONE, &high);
        vector::add_multiple(cpu, r, -W::ONE, &low);
    }

    /// Adds the share of one band, and spoils its `r`.
    fn add_images(&self, matrix: MatRef<'_, W>, r: &mut [W], swept: &mut Swept<W>) {
        let n = matrix.columns();
        let count = self.vectors.columns();
        let images = MatMut::new(&mut swept.images, n, count, Order::ColumnMajor);
        vector::conjugate(r);
        if let Some(bounds) = &self.bounds {
            let sums = SplitSums {
                bounds: MatRef::new(&bounds.of_images, n, count, Order::ColumnMajor),
                high: images,
                low: MatMut::new(&mut swept.remainders, n, count, Order::ColumnMajor),
            };
            let r = MatRef::new(r, matrix.rows(), count, Order::ColumnMajor);
            add_compensated_product(self.machine.cpu, matrix.transposed(), r, sums);
        } else {
            for entry in r.iter_mut() {
                *entry = -*entry;
            }
            let negated = MatRef::new(r, matrix.rows(), count, Order::ColumnMajor);
            subtract_product(self.machine, matrix.transposed(), negated, images);
        }
    }
}
