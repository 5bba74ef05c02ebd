//! The test for symmetry, and the scaling Â = R·A·C by powers of two.

use super::number::{Block, Largest, Number, blocks, blocks_mut, transposed};
use super::vector::Vector;
use super::{ALL_LANES, Factors, LANES, Lanes, Mask, Shape};

/// What scaling has found. A matrix that is not finite has an infinite norm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    /// ‖Â‖∞.
    pub norm: Lanes,
    /// ‖A‖∞.
    pub given_norm: Lanes,
    /// The largest entry of C.
    pub largest_column_scale: Lanes,
    /// The largest entry of R, R⁻¹ and C. The other figures hold only if its square is far within the range of `f64`.
    pub most_extreme_scale: Lanes,
}

/// The real parts of the diagonal entries in one `line`. Rows of padding get ones.
#[inline(always)]
fn diagonal<V: Vector, const P: usize>(shape: Shape, matrix: &[Block<P>], line: usize) -> V {
    let own = &matrix[line * shape.line_len()..];
    if shape.is_lockstep() {
        return V::load(&own[line][0]);
    }
    let mut entries = V::splat(1.0);
    for lane in 0..(shape.n() - line * LANES).min(LANES) {
        entries = V::select(1 << lane, V::load(&own[line * LANES + lane][0]), entries);
    }
    entries
}

/// Uses the row scales as scratch.
#[inline(always)]
pub(super) fn hermitian<V: Vector, const P: usize>(factors: &mut Factors, tolerance: f64) -> (Mask, Lanes) {
    let shape = factors.shape;
    let len = shape.line_len();
    let matrix = blocks::<P>(&factors.matrix);
    let weights = factors.row_scales.as_chunks_mut::<LANES>().0;
    let mut candidates = ALL_LANES;
    let mut gap = Largest::<V>::new();
    for line in 0..shape.lines() {
        let diagonal = diagonal::<V, P>(shape, matrix, line);
        let weight = diagonal.sqrt().reciprocal();
        weights[line] = weight.lanes();
        for earlier in 0..=line {
            if shape.is_lockstep() {
                let entry = Number::<V, P>::load(&matrix[line * len + earlier]);
                let mirrored = Number::load(&matrix[earlier * len + line]).conjugate();
                gap.include(entry.sub(mirrored).size().mul(weight).mul(V::load(&weights[earlier])));
                continue;
            }
            let square = &matrix[line * len + earlier * LANES..][..LANES];
            let mirror = transposed::<V, P>(&matrix[earlier * len + line * LANES..]);
            for column in 0..LANES {
                let entry = Number::<V, P>::load(&square[column]);
                let mirrored = mirror[column].conjugate();
                gap.include(entry.sub(mirrored).size().mul(weight).mul(V::splat(weights[earlier][column])));
            }
        }
        // A diagonal entry that is not positive has made its gap NaN, which counts as infinite.
        candidates = gap.by_matrix(shape.is_lockstep()).less(V::splat(tolerance));
        if candidates == 0 {
            break;
        }
    }
    (candidates, gap.by_matrix(shape.is_lockstep()).lanes())
}

#[inline(always)]
pub(super) fn scale<V: Vector, const P: usize>(factors: &mut Factors, hermitian: Mask) -> Scaling {
    let shape = factors.shape;
    let is_lockstep = shape.is_lockstep();
    find_row_scales::<V, P>(factors, hermitian);
    find_column_scales::<V, P>(factors, hermitian);

    let len = shape.line_len();
    let matrix = blocks_mut::<P>(&mut factors.matrix);
    let row_scales = factors.row_scales.as_chunks::<LANES>().0;
    let row_sizes = factors.row_sizes.as_chunks::<LANES>().0;
    let column_scales = &factors.column_scales[..shape.lines() * LANES];
    let mut norm = Largest::<V>::new();
    let mut given_norm = Largest::<V>::new();
    let mut largest_column_scale = Largest::<V>::new();
    let mut most_extreme = Largest::<V>::new();
    for line in 0..shape.lines() {
        let row_scale = V::load(&row_scales[line]);
        let row_size = V::load(&row_sizes[line]);
        let mut sum = V::zero();
        let mut sum_before_columns = V::zero();
        for (column, block) in matrix[line * len..][..shape.n()].iter_mut().enumerate() {
            let column_scale = if is_lockstep {
                V::load(&column_scales.as_chunks().0[column])
            } else {
                V::splat(column_scales[column])
            };
            let entry = Number::<V, P>::load(block).times(row_scale);
            let magnitude = entry.magnitude();
            sum = sum.add_product(magnitude, column_scale);
            sum_before_columns = sum_before_columns.add(magnitude);
            entry.times(column_scale).store(block);
        }
        norm.include(sum);
        given_norm.include(sum_before_columns.mul(row_size));
        let column_scale = V::load(&column_scales.as_chunks().0[line]);
        largest_column_scale.include(V::select(rows_in_use(shape, line), column_scale, V::zero()));
        most_extreme.include(row_scale.max(row_size).max(column_scale));
    }
    Scaling {
        norm: norm.by_matrix(is_lockstep).lanes(),
        given_norm: given_norm.by_matrix(is_lockstep).lanes(),
        largest_column_scale: largest_column_scale.by_matrix(is_lockstep).lanes(),
        most_extreme_scale: most_extreme.by_matrix(is_lockstep).lanes(),
    }
}

/// The lanes of a `line` that are not padding.
#[inline(always)]
fn rows_in_use(shape: Shape, line: usize) -> Mask {
    if shape.is_lockstep() { ALL_LANES } else { ALL_LANES >> ((line + 1) * LANES).saturating_sub(shape.n()) }
}

#[inline(always)]
fn find_row_scales<V: Vector, const P: usize>(factors: &mut Factors, hermitian: Mask) {
    let shape = factors.shape;
    let matrix = blocks::<P>(&factors.matrix);
    let row_scales = factors.row_scales.as_chunks_mut::<LANES>().0;
    let row_sizes = factors.row_sizes.as_chunks_mut::<LANES>().0;
    for line in 0..shape.lines() {
        let mut size = V::zero();
        if hermitian != ALL_LANES {
            for block in &matrix[line * shape.line_len()..][..shape.n()] {
                size = Number::<V, P>::load(block).size().max(size);
            }
        }
        if hermitian != 0 {
            size = V::select(hermitian, diagonal::<V, P>(shape, matrix, line).sqrt(), size);
        }
        let size = V::select(rows_in_use(shape, line), size.power_of_two_below(), V::splat(1.0));
        row_sizes[line] = size.lanes();
        row_scales[line] = size.reciprocal().lanes();
    }
}

#[inline(always)]
fn find_column_scales<V: Vector, const P: usize>(factors: &mut Factors, hermitian: Mask) {
    let shape = factors.shape;
    let len = shape.line_len();
    let matrix = blocks::<P>(&factors.matrix);
    let row_scales = &factors.row_scales.as_chunks::<LANES>().0[..shape.lines()];
    let column_scales = factors.column_scales.as_chunks_mut::<LANES>().0;
    if hermitian == ALL_LANES {
        column_scales[..shape.lines()].copy_from_slice(row_scales);
        return;
    }
    for line in 0..shape.lines() {
        let mut size = V::zero();
        if shape.is_lockstep() {
            for (row, scale) in row_scales.iter().enumerate() {
                size = Number::<V, P>::load(&matrix[row * len + line]).size().mul(V::load(scale)).max(size);
            }
        } else {
            let mut sizes = [V::zero(); LANES];
            for (strip, scale) in row_scales.iter().enumerate() {
                let square = &matrix[strip * len + line * LANES..][..LANES];
                for (size, block) in sizes.iter_mut().zip(square) {
                    *size = Number::<V, P>::load(block).size().mul(V::load(scale)).max(*size);
                }
            }
            for (lane, of_column) in sizes.iter().enumerate() {
                size = V::select(1 << lane, V::splat(of_column.largest()), size);
            }
        }
        let size = V::select(rows_in_use(shape, line), size.power_of_two_below(), V::splat(1.0));
        column_scales[line] = V::select(hermitian, V::load(&row_scales[line]), size.reciprocal()).lanes();
    }
}
