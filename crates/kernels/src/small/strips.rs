//! One matrix in strips of eight rows, factored from left to right in panels of eight columns.
//!
//! A panel is eight vectors like any others. It is solved with the part of L that is finished, which gives its
//! block of U and leaves the rest up to date, and is then eliminated column by column.

use super::factors::Exchange;
use super::number::{Block, Largest, Number, blocks, blocks_mut, transposed};
use super::tile::{Strips, subtract_product};
use super::vector::Vector;
use super::{ALL_LANES, Factors, LANES, Mask, Pivots};
use crate::Order;

/// A square on the diagonal, ready for substitution. See [`Factors::squares`].
type Square<const P: usize> = [[Block<P>; LANES]; 2];

/// The lanes before this one.
#[inline(always)]
fn before(lane: usize) -> Mask {
    !(ALL_LANES << lane)
}

/// The lanes after this one.
#[inline(always)]
fn after(lane: usize) -> Mask {
    ALL_LANES << lane << 1
}

#[inline(always)]
pub(super) fn load<V: Vector, const P: usize>(factors: &mut Factors, values: &[f64], order: Order) {
    let n = factors.shape.n();
    let len = factors.shape.line_len();
    assert_eq!(values.len(), n * n * P);
    let matrix = &mut blocks_mut::<P>(&mut factors.matrix)[..factors.shape.lines() * len];
    for (strip, line) in matrix.chunks_mut(len).enumerate() {
        let (line, padding) = line.split_at_mut(n);
        for block in padding {
            Number::<V, P>::zero().store(block);
        }
        let first_row = strip * LANES;
        let rows = (n - first_row).min(LANES);
        if order == Order::RowMajor {
            let mut sources = [&values[..0]; LANES];
            for (lane, source) in sources.iter_mut().enumerate() {
                *source = &values[(first_row + lane.min(rows - 1)) * n * P..][..n * P];
            }
            V::interleave(&sources, line.as_flattened_mut());
        } else {
            for (column, block) in line.iter_mut().enumerate() {
                copy_part_of_column(&values[(column * n + first_row) * P..], rows, block);
            }
        }
        if rows < LANES {
            for block in line {
                Number::<V, P>::load(block).only(before(rows)).store(block);
            }
        }
    }
}

/// Copies the first `rows` entries of `values`, and may fill the other lanes with those that follow.
#[inline(always)]
fn copy_part_of_column<const P: usize>(values: &[f64], rows: usize, block: &mut Block<P>) {
    let entries = values.as_chunks::<P>().0;
    for (part, lanes) in block.iter_mut().enumerate() {
        if let Some(entries) = entries.first_chunk::<LANES>() {
            for lane in 0..LANES {
                lanes[lane] = entries[lane][part];
            }
        } else {
            for (value, entry) in lanes.iter_mut().zip(&entries[..rows]) {
                *value = entry[part];
            }
        }
    }
}

#[inline(always)]
pub(super) fn factor<V: Vector, const P: usize>(factors: &mut Factors, is_hermitian: bool) -> Pivots {
    let shape = factors.shape;
    let lines = shape.lines();
    let len = shape.line_len();
    let matrix = blocks::<P>(&factors.matrix);
    let triangles = blocks_mut::<P>(&mut factors.triangles);
    let reciprocals = blocks_mut::<P>(&mut factors.reciprocals);
    let squares: &mut [Square<P>] = blocks_mut::<P>(&mut factors.squares).as_chunks_mut().0.as_chunks_mut().0;
    let panel = &mut blocks_mut::<P>(&mut factors.panel).as_chunks_mut::<LANES>().0[..lines];
    let exchanges = &mut factors.exchanges;
    let mut are_positive = true;
    let mut growth = Largest::<V>::new();
    for step in 0..lines {
        let first = step * LANES;
        let columns = (shape.n() - first).min(LANES);
        let finished = Strips { blocks: triangles, len };
        for strip in if is_hermitian { step } else { 0 }..lines {
            panel[strip].copy_from_slice(&matrix[strip * len + first..][..LANES]);
        }
        if is_hermitian {
            mirror_row::<V, P>(finished, &mut panel[..step]);
        } else {
            exchange_rows(exchanges, panel.as_flattened_mut(), LANES, LANES);
            substitute_forward::<V, P>(finished, &squares[..step], panel.as_flattened_mut(), LANES);
        }
        subtract_product::<V, P>(finished, step..lines, 0..step, panel.as_flattened_mut(), LANES);

        let earlier_exchanges = exchanges.len();
        let mut own_reciprocals = Number::<V, P>::zero();
        for column in 0..columns {
            let row = if is_hermitian { column } else { find_pivot::<V, P>(&panel[step..], column) };
            if row != column {
                let exchange = Exchange { upper: first + column, lower: first + row, lanes: ALL_LANES };
                exchange_rows(&[exchange], panel.as_flattened_mut(), LANES, LANES);
                exchanges.push(exchange);
            }
            are_positive &= panel[step][column][0][column] > 0.0;
            let reciprocal = eliminate::<V, P>(&mut panel[step..], column);
            own_reciprocals = Number::select(1 << column, reciprocal, own_reciprocals);
        }
        if is_hermitian && !are_positive {
            break;
        }

        exchange_rows(&exchanges[earlier_exchanges..], triangles, len, first);
        for (strip, square) in panel.iter().enumerate() {
            triangles[strip * len + first..][..LANES].copy_from_slice(square);
        }
        own_reciprocals.store(&mut reciprocals[step]);
        for column in 0..LANES {
            let entries = Number::<V, P>::load(&panel[step][column]);
            entries.only(after(column)).store(&mut squares[step][0][column]);
            growth.include(entries.only(!after(column)).size());
            let divided = entries.mul(own_reciprocals.spread(column));
            divided.only(before(column)).store(&mut squares[step][1][column]);
        }
        for block in panel[..step].as_flattened() {
            growth.include(Number::<V, P>::load(block).size());
        }
    }
    Pivots { are_positive: ALL_LANES * Mask::from(are_positive), growth: growth.by_matrix(false).lanes() }
}

/// Sets the `top` of a Hermitian matrix's panel to D·Lᴴ, from the strip of L that lies beside its diagonal square.
#[inline(always)]
fn mirror_row<V: Vector, const P: usize>(finished: Strips<'_, P>, top: &mut [[Block<P>; LANES]]) {
    let row = &finished.blocks[top.len() * finished.len..];
    for (strip, square) in top.iter_mut().enumerate() {
        let on_diagonal = &finished.blocks[strip * (finished.len + LANES)..][..LANES];
        let mut pivots = V::zero();
        for (lane, block) in on_diagonal.iter().enumerate() {
            pivots = V::select(1 << lane, V::load(&block[0]), pivots);
        }
        let mirror = transposed::<V, P>(&row[strip * LANES..]);
        for (block, mirrored) in square.iter_mut().zip(&mirror) {
            mirrored.conjugate().times(pivots).store(block);
        }
    }
}

/// Makes the `exchanges` in the first `columns` of strips that have `len` blocks each.
#[inline(always)]
fn exchange_rows<const P: usize>(
    exchanges: &[Exchange],
    strips: &mut [Block<P>],
    len: usize,
    columns: usize,
) {
    let values = strips.as_flattened_mut().as_flattened_mut();
    for &Exchange { upper, lower, .. } in exchanges {
        let upper = upper / LANES * len * P * LANES + upper % LANES;
        let lower = lower / LANES * len * P * LANES + lower % LANES;
        for index in 0..columns * P {
            values.swap(upper + index * LANES, lower + index * LANES);
        }
    }
}

/// The row of the largest entry in a `column` of a `panel` that starts with its diagonal square.
#[inline(always)]
fn find_pivot<V: Vector, const P: usize>(panel: &[[Block<P>; LANES]], column: usize) -> usize {
    let on_top = V::select(before(column), V::zero(), Number::<V, P>::load(&panel[0][column]).size());
    let mut largest = on_top.max(V::zero());
    for square in &panel[1..] {
        largest = Number::<V, P>::load(&square[column]).size().max(largest);
    }
    // Many matrices need no exchange, and this branch lets their elimination start before the search has ended.
    if on_top.spread(column).less(largest) == 0 {
        return column;
    }
    let largest = V::splat(largest.largest());
    for (strip, square) in panel.iter().enumerate() {
        let sizes = if strip == 0 { on_top } else { Number::<V, P>::load(&square[column]).size() };
        // A NaN is less than nothing, and greater than nothing.
        let found = !sizes.less(largest) & V::zero().less(sizes);
        if found != 0 {
            return strip * LANES + found.trailing_zeros() as usize;
        }
    }
    column
}

/// Eliminates a `column` of a `panel` that starts with its diagonal square, and returns the pivot's reciprocal.
#[inline(always)]
fn eliminate<V: Vector, const P: usize>(panel: &mut [[Block<P>; LANES]], column: usize) -> Number<V, P> {
    let (top, rest) = panel.split_first_mut().expect("a panel has a diagonal square");
    let entries = Number::<V, P>::load(&top[column]);
    let reciprocal = entries.spread(column).reciprocal();
    let multipliers = entries.mul(reciprocal).only(after(column));
    Number::select(after(column), multipliers, entries).store(&mut top[column]);
    let mut pivot_row = [Number::<V, P>::zero(); LANES];
    for later in 1..LANES {
        if later > column {
            let entries = Number::<V, P>::load(&top[later]);
            pivot_row[later] = entries.spread(column);
            entries.sub_product(multipliers, pivot_row[later]).store(&mut top[later]);
        }
    }
    for square in rest {
        let multipliers = Number::load(&square[column]).mul(reciprocal);
        multipliers.store(&mut square[column]);
        for later in 1..LANES {
            if later > column {
                let block = &mut square[later];
                Number::load(block).sub_product(multipliers, pivot_row[later]).store(block);
            }
        }
    }
    reciprocal
}

/// Solves with L in as many strips of the `vectors` as there are `squares`. It takes two strips at a time, which is
/// the height of the largest tile.
#[inline(always)]
fn substitute_forward<V: Vector, const P: usize>(
    triangles: Strips<'_, P>,
    squares: &[Square<P>],
    vectors: &mut [Block<P>],
    width: usize,
) {
    for (strip, [lower, _]) in squares.iter().enumerate() {
        let (rows, depth) = if strip % 2 == 0 {
            (strip..squares.len().min(strip + 2), 0..strip)
        } else {
            (strip..strip + 1, strip - 1..strip)
        };
        subtract_product::<V, P>(triangles, rows, depth, vectors, width);
        let line = &mut vectors[strip * width..][..width];
        // Each step waits for the one before, so several vectors take it together.
        let (groups, singles) = line.as_chunks_mut::<4>();
        for group in groups {
            substitute_in_square::<V, P, 4>(lower, true, group);
        }
        for single in singles {
            substitute_in_square::<V, P, 1>(lower, true, std::array::from_mut(single));
        }
    }
}

/// Solves with a strict `triangle` and a unit diagonal.
#[inline(always)]
fn substitute_in_square<V: Vector, const P: usize, const WIDTH: usize>(
    triangle: &[Block<P>; LANES],
    is_lower: bool,
    vectors: &mut [Block<P>; WIDTH],
) {
    let mut entries = [Number::<V, P>::zero(); WIDTH];
    for (entries, block) in entries.iter_mut().zip(&*vectors) {
        *entries = Number::load(block);
    }
    for step in 0..LANES - 1 {
        let column = if is_lower { step } else { LANES - 1 - step };
        for entries in &mut entries {
            *entries = entries.sub_product(Number::load(&triangle[column]), entries.spread(column));
        }
    }
    for (entries, block) in entries.iter().zip(vectors) {
        entries.store(block);
    }
}

#[inline(always)]
pub(super) fn solve<V: Vector, const P: usize>(factors: &Factors, values: &mut [f64], width: usize) {
    let lines = factors.shape.lines();
    let vectors = blocks_mut::<P>(values);
    let triangles = Strips { blocks: blocks::<P>(&factors.triangles), len: factors.shape.line_len() };
    let squares: &[Square<P>] = &blocks::<P>(&factors.squares).as_chunks().0.as_chunks().0[..lines];
    let reciprocals = blocks::<P>(&factors.reciprocals);
    exchange_rows(&factors.exchanges, vectors, width, width);
    substitute_forward::<V, P>(triangles, squares, vectors, width);
    for (strip, [_, upper]) in squares.iter().enumerate().rev() {
        subtract_product::<V, P>(triangles, strip..strip + 1, strip + 1..lines, vectors, width);
        let line = &mut vectors[strip * width..][..width];
        let (groups, singles) = line.as_chunks_mut::<4>();
        for group in groups {
            substitute_in_square::<V, P, 4>(upper, false, group);
        }
        for single in singles {
            substitute_in_square::<V, P, 1>(upper, false, std::array::from_mut(single));
        }
        for block in line {
            Number::<V, P>::load(block).mul(Number::load(&reciprocals[strip])).store(block);
        }
    }
}

/// Solves with Uᵀ and then with Lᵀ. Their rows are the columns of the strips, so each unknown takes a dot product.
#[inline(always)]
pub(super) fn solve_transposed<V: Vector, const P: usize>(factors: &Factors, values: &mut [f64]) {
    let lines = factors.shape.lines();
    let len = factors.shape.line_len();
    let vector = blocks_mut::<P>(values);
    let triangles = blocks::<P>(&factors.triangles);
    let squares: &[Square<P>] = blocks::<P>(&factors.squares).as_chunks().0.as_chunks().0;
    let reciprocals = blocks::<P>(&factors.reciprocals);
    for step in 0..2 * lines {
        let is_upper = step < lines;
        let strip = if is_upper { step } else { 2 * lines - 1 - step };
        let mut sums = [Number::<V, P>::zero(); LANES];
        for known in if is_upper { 0..strip } else { strip + 1..lines } {
            let square = &triangles[known * len + strip * LANES..][..LANES];
            for (sum, block) in sums.iter_mut().zip(square) {
                *sum = sum.sub_product(Number::load(block), Number::load(&vector[known]));
            }
        }
        let mut square = [[[0.0; LANES]; P]; LANES];
        for (sum, block) in sums.iter().zip(&mut square) {
            sum.store(block);
        }
        let mut entries = Number::<V, P>::load(&vector[strip]);
        for sum in &transposed::<V, P>(&square) {
            entries = entries.add(*sum);
        }
        if is_upper {
            entries = entries.mul(Number::load(&reciprocals[strip]));
        }
        entries.store(&mut vector[strip]);
        let triangle = transposed::<V, P>(&squares[strip][usize::from(is_upper)]);
        for (column, block) in triangle.iter().zip(&mut square) {
            column.store(block);
        }
        substitute_in_square::<V, P, 1>(&square, is_upper, std::array::from_mut(&mut vector[strip]));
    }
    for exchange in factors.exchanges.iter().rev() {
        exchange_rows(std::slice::from_ref(exchange), vector, 1, 1);
    }
}
