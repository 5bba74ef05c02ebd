//! Residuals in twice the precision of `f64`.
//!
//! Each sum starts from an *offset* that is four times as large as any partial sum can be. All its values are then
//! within a factor of two of each other, so the difference of two is exact, and a second fused multiply-add gives
//! what the first one rounded away. That is four operations for a product.

use super::number::{Block, Number, blocks, blocks_mut};
use super::vector::Vector;
use super::{Factors, LANES, Lanes};

const OFFSET_OVER_BOUND: f64 = 4.0;

/// A real sum, whose value is (`high` − offset) + `low`.
#[derive(Clone, Copy)]
struct Sum<V> {
    high: V,
    low: V,
}

impl<V: Vector> Sum<V> {
    #[inline(always)]
    fn new(first_term: V, offset: V) -> Self {
        let high = offset.add(first_term);
        Self { high, low: offset.sub(high).add(first_term) }
    }

    #[inline(always)]
    fn sub_product(&mut self, a: V, b: V) {
        let high = self.high.sub_product(a, b);
        self.low = self.low.add(self.high.sub(high).sub_product(a, b));
        self.high = high;
    }

    #[inline(always)]
    fn add_product(&mut self, a: V, b: V) {
        let high = self.high.add_product(a, b);
        self.low = self.low.add(self.high.sub(high).add_product(a, b));
        self.high = high;
    }
}

/// A sum for each part of a block.
#[derive(Clone, Copy)]
struct Sums<V, const P: usize>([Sum<V>; P]);

impl<V: Vector, const P: usize> Sums<V, P> {
    #[inline(always)]
    fn new(first_term: &Block<P>, offset: V) -> Self {
        let mut sums = [Sum::new(V::load(&first_term[P - 1]), offset); P];
        sums[0] = Sum::new(V::load(&first_term[0]), offset);
        Self(sums)
    }

    #[inline(always)]
    fn sub_product(&mut self, a: Number<V, P>, b: Number<V, P>) {
        self.0[0].sub_product(a.real(), b.real());
        if P == 2 {
            self.0[P - 1].sub_product(a.imaginary(), b.real());
            self.0[0].add_product(a.imaginary(), b.imaginary());
            self.0[P - 1].sub_product(a.real(), b.imaginary());
        }
    }

    #[inline(always)]
    fn store(&self, offset: V, block: &mut Block<P>) {
        for (sum, lanes) in self.0.iter().zip(block) {
            *lanes = sum.high.sub(offset).add(sum.low).lanes();
        }
    }
}

#[inline(always)]
pub(super) fn in_lockstep<V: Vector, const P: usize>(
    factors: &Factors,
    y: &[f64],
    bounds: &Lanes,
    residual: &mut [f64],
) {
    let y = blocks::<P>(y);
    let offset = V::load(bounds).mul(V::splat(OFFSET_OVER_BOUND));
    let matrix = blocks::<P>(&factors.matrix);
    for (row, block) in blocks_mut::<P>(residual).iter_mut().enumerate() {
        let mut sums = Sums::<V, P>::new(block, offset);
        for (entry, unknown) in matrix[row * y.len()..][..y.len()].iter().zip(y) {
            sums.sub_product(Number::load(entry), Number::load(unknown));
        }
        sums.store(offset, block);
    }
}

#[inline(always)]
pub(super) fn in_strips<V: Vector, const P: usize>(
    factors: &Factors,
    y: &[f64],
    bounds: &Lanes,
    residual: &mut [f64],
    width: usize,
) {
    let y = blocks::<P>(y);
    let len = factors.shape.line_len();
    let matrix = blocks::<P>(&factors.matrix);
    for (strip, line) in blocks_mut::<P>(residual).chunks_mut(width).enumerate() {
        let squares = matrix[strip * len..][..len].as_chunks().0;
        let mut first = 0;
        while first < width {
            let in_registers = V::IN_REGISTERS / 4 / P;
            if in_registers >= 4 && first + 4 <= width {
                in_tile::<V, P, 4>(squares, y, bounds, line, first);
                first += 4;
            } else if in_registers == 2 && first + 2 <= width {
                in_tile::<V, P, 2>(squares, y, bounds, line, first);
                first += 2;
            } else {
                in_tile::<V, P, 1>(squares, y, bounds, line, first);
                first += 1;
            }
        }
    }
}

/// One `line` of the residuals of `WIDTH` vectors from the `first` on, from the `squares` of its strip.
#[inline(always)]
fn in_tile<V: Vector, const P: usize, const WIDTH: usize>(
    squares: &[[Block<P>; LANES]],
    y: &[Block<P>],
    bounds: &Lanes,
    line: &mut [Block<P>],
    first: usize,
) {
    let width = line.len();
    let line = &mut line[first..][..WIDTH];
    let bounds = &bounds[first..][..WIDTH];
    let mut sums = [Sums::<V, P>::new(&line[0], V::zero()); WIDTH];
    for column in 0..WIDTH {
        sums[column] = Sums::new(&line[column], V::splat(OFFSET_OVER_BOUND * bounds[column]));
    }
    for (index, square) in squares.iter().enumerate() {
        let unknowns = &y[index * width + first..][..WIDTH];
        for (lane, block) in square.iter().enumerate() {
            for (sums, unknown) in sums.iter_mut().zip(unknowns) {
                sums.sub_product(Number::load(block), Number::load_lane(unknown, lane));
            }
        }
    }
    for column in 0..WIDTH {
        sums[column].store(V::splat(OFFSET_OVER_BOUND * bounds[column]), &mut line[column]);
    }
}
