//! The product of strips with a few vectors, which is nearly all the work on a matrix in strips.

use std::ops::Range;

use super::LANES;
use super::number::{Block, Number};
use super::vector::Vector;

/// Vectors are multiplied so many at a time, or in multiples of it. Those left over are summed in another order.
const GROUP: usize = 4;

/// The strips of a matrix.
#[derive(Clone, Copy)]
pub(super) struct Strips<'a, const P: usize> {
    pub(super) blocks: &'a [Block<P>],
    /// The blocks in each.
    pub(super) len: usize,
}

impl<'a, const P: usize> Strips<'a, P> {
    /// The squares of eight blocks in one `strip`, at these places along it.
    #[inline(always)]
    fn squares(self, strip: usize, depth: &Range<usize>) -> &'a [[Block<P>; LANES]] {
        &self.blocks[strip * self.len..].as_chunks().0[depth.start..depth.end]
    }
}

/// v\[`rows`\] ← v\[`rows`\] − M\[`rows`, `depth`\]·v\[`depth`\], for each of the `width` `vectors`. Both ranges count
/// strips, and they must not overlap.
#[inline(always)]
pub(super) fn subtract_product<V: Vector, const P: usize>(
    matrix: Strips<'_, P>,
    rows: Range<usize>,
    depth: Range<usize>,
    vectors: &mut [Block<P>],
    width: usize,
) {
    if depth.is_empty() {
        return;
    }
    V::enabled(
        #[inline(always)]
        || {
            // The sums of a tile take half of the registers, or for a real tile of few registers all that is needed
            // to keep the multipliers busy.
            let sums = V::IN_REGISTERS / 2 / P;
            let mut strip = rows.start;
            while sums >= 2 * LANES && width == LANES && strip + 2 <= rows.end {
                subtract_tile::<V, P, 2, LANES>(matrix, strip, &depth, vectors, LANES, 0);
                strip += 2;
            }
            for strip in strip..rows.end {
                if sums >= LANES && width == LANES {
                    subtract_tile::<V, P, 1, LANES>(matrix, strip, &depth, vectors, LANES, 0);
                    continue;
                }
                let grouped = width - width % GROUP;
                let mut first = 0;
                while first < grouped {
                    if sums >= GROUP {
                        subtract_tile::<V, P, 1, GROUP>(matrix, strip, &depth, vectors, width, first);
                        first += GROUP;
                    } else {
                        subtract_tile::<V, P, 1, 2>(matrix, strip, &depth, vectors, width, first);
                        first += 2;
                    }
                }
                for vector in grouped..width {
                    subtract_from_one::<V, P>(matrix, strip, &depth, vectors, width, vector);
                }
            }
        },
    );
}

/// The product for `HEIGHT` strips from `strip` on, and `WIDTH` vectors from the `first` on.
#[inline(always)]
fn subtract_tile<V: Vector, const P: usize, const HEIGHT: usize, const WIDTH: usize>(
    matrix: Strips<'_, P>,
    strip: usize,
    depth: &Range<usize>,
    vectors: &mut [Block<P>],
    width: usize,
    first: usize,
) {
    let mut squares = [matrix.squares(strip, depth); HEIGHT];
    let mut sums = [[Number::<V, P>::zero(); WIDTH]; HEIGHT];
    for row in 0..HEIGHT {
        squares[row] = matrix.squares(strip + row, depth);
        let line = &vectors[(strip + row) * width + first..][..WIDTH];
        for column in 0..WIDTH {
            sums[row][column] = Number::load(&line[column]);
        }
    }
    for (index, line) in (depth.start..depth.end).enumerate() {
        let known = &vectors[line * width + first..][..WIDTH];
        #[expect(clippy::needless_range_loop, reason = "the lane is the innermost of three indices")]
        for lane in 0..LANES {
            let mut entries = [Number::<V, P>::zero(); HEIGHT];
            for row in 0..HEIGHT {
                entries[row] = Number::load(&squares[row][index][lane]);
            }
            for column in 0..WIDTH {
                let factor = Number::load_lane(&known[column], lane);
                for row in 0..HEIGHT {
                    sums[row][column] = sums[row][column].sub_product(entries[row], factor);
                }
            }
        }
    }
    for row in 0..HEIGHT {
        let line = &mut vectors[(strip + row) * width + first..][..WIDTH];
        for column in 0..WIDTH {
            sums[row][column].store(&mut line[column]);
        }
    }
}

/// The product for one strip and one `vector`, in several sums so that no multiply waits for the last.
#[inline(always)]
fn subtract_from_one<V: Vector, const P: usize>(
    matrix: Strips<'_, P>,
    strip: usize,
    depth: &Range<usize>,
    vectors: &mut [Block<P>],
    width: usize,
    vector: usize,
) {
    let chains = 4 / P;
    let mut sums = [Number::<V, P>::zero(); 4];
    for (square, line) in matrix.squares(strip, depth).iter().zip(depth.start..) {
        let known = &vectors[line * width + vector];
        for (lane, block) in square.iter().enumerate() {
            let sum = &mut sums[lane % chains];
            *sum = sum.sub_product(Number::load(block), Number::load_lane(known, lane));
        }
    }
    let first_pair = sums[0].add(sums[1]);
    let total = if chains == 2 { first_pair } else { first_pair.add(sums[2].add(sums[3])) };
    let target = &mut vectors[strip * width + vector];
    Number::load(target).add(total).store(target);
}
