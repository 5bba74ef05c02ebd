//! Blocks of real or complex entries, in memory and in registers. `P` is the number of parts in an entry.

use super::vector::Vector;
use super::{LANES, Lanes, Mask};

/// Eight entries in memory: their real parts, and then any imaginary parts.
pub(super) type Block<const P: usize> = [Lanes; P];

#[inline(always)]
pub(super) fn blocks<const P: usize>(values: &[f64]) -> &[Block<P>] {
    values.as_chunks().0.as_chunks().0
}

#[inline(always)]
pub(super) fn blocks_mut<const P: usize>(values: &mut [f64]) -> &mut [Block<P>] {
    values.as_chunks_mut().0.as_chunks_mut().0
}

/// The same entries with rows and columns exchanged, for the eight blocks that start `square`.
#[inline(always)]
pub(super) fn transposed<V: Vector, const P: usize>(square: &[Block<P>]) -> [Number<V, P>; LANES] {
    let square = &square[..LANES];
    let mut result = [Number::zero(); LANES];
    for part in 0..P {
        let mut columns = [V::zero(); LANES];
        for (column, block) in columns.iter_mut().zip(square) {
            *column = V::load(&block[part]);
        }
        for (target, row) in result.iter_mut().zip(&V::transpose(columns)) {
            target.0[part] = *row;
        }
    }
    result
}

/// A block in registers. The last part is the imaginary one, and is used as such only if `P` is 2.
#[derive(Clone, Copy)]
pub(super) struct Number<V, const P: usize>(pub(super) [V; P]);

impl<V: Vector, const P: usize> Number<V, P> {
    #[inline(always)]
    fn from_parts(real: V, imaginary: V) -> Self {
        let mut parts = [imaginary; P];
        parts[0] = real;
        Self(parts)
    }

    #[inline(always)]
    pub(super) fn real(self) -> V {
        self.0[0]
    }

    #[inline(always)]
    pub(super) fn imaginary(self) -> V {
        self.0[P - 1]
    }

    #[inline(always)]
    pub(super) fn from_real(real: V) -> Self {
        Self::from_parts(real, V::zero())
    }

    #[inline(always)]
    pub(super) fn zero() -> Self {
        Self([V::zero(); P])
    }

    #[inline(always)]
    pub(super) fn load(block: &Block<P>) -> Self {
        Self::from_parts(V::load(&block[0]), V::load(&block[P - 1]))
    }

    /// The entry in one `lane` of `block`, in all lanes.
    #[inline(always)]
    pub(super) fn load_lane(block: &Block<P>, lane: usize) -> Self {
        Self::from_parts(V::splat(block[0][lane]), V::splat(block[P - 1][lane]))
    }

    #[inline(always)]
    pub(super) fn store(self, block: &mut Block<P>) {
        for (lanes, part) in block.iter_mut().zip(&self.0) {
            *lanes = part.lanes();
        }
    }

    #[inline(always)]
    pub(super) fn spread(self, lane: usize) -> Self {
        Self::from_parts(self.real().spread(lane), self.imaginary().spread(lane))
    }

    #[inline(always)]
    pub(super) fn select(mask: Mask, chosen: Self, other: Self) -> Self {
        let real = V::select(mask, chosen.real(), other.real());
        Self::from_parts(real, V::select(mask, chosen.imaginary(), other.imaginary()))
    }

    /// Zero outside `mask`.
    #[inline(always)]
    pub(super) fn only(self, mask: Mask) -> Self {
        Self::select(mask, self, Self::zero())
    }

    #[inline(always)]
    pub(super) fn add(self, other: Self) -> Self {
        Self::from_parts(self.real().add(other.real()), self.imaginary().add(other.imaginary()))
    }

    #[inline(always)]
    pub(super) fn sub(self, other: Self) -> Self {
        Self::from_parts(self.real().sub(other.real()), self.imaginary().sub(other.imaginary()))
    }

    #[inline(always)]
    pub(super) fn times(self, factor: V) -> Self {
        Self::from_parts(self.real().mul(factor), self.imaginary().mul(factor))
    }

    #[inline(always)]
    pub(super) fn conjugate(self) -> Self {
        Self::from_parts(self.real(), V::zero().sub(self.imaginary()))
    }

    #[inline(always)]
    pub(super) fn mul(self, other: Self) -> Self {
        let product = self.times(other.real());
        if P == 1 {
            return product;
        }
        let real = product.real().sub_product(self.imaginary(), other.imaginary());
        Self::from_parts(real, product.imaginary().add_product(self.real(), other.imaginary()))
    }

    /// `self` − `a`·`b`.
    #[inline(always)]
    pub(super) fn sub_product(self, a: Self, b: Self) -> Self {
        let real = self.real().sub_product(a.real(), b.real());
        if P == 1 {
            return Self([real; P]);
        }
        let imaginary = self.imaginary().sub_product(a.imaginary(), b.real());
        let real = real.add_product(a.imaginary(), b.imaginary());
        Self::from_parts(real, imaginary.sub_product(a.real(), b.imaginary()))
    }

    /// For entries whose squares are within the range of `f64`.
    #[inline(always)]
    pub(super) fn reciprocal(self) -> Self {
        if P == 1 {
            return Self([self.real().reciprocal(); P]);
        }
        self.conjugate().times(self.square_of_magnitude().reciprocal())
    }

    /// The absolute value, for entries whose squares are within the range of `f64`.
    #[inline(always)]
    pub(super) fn magnitude(self) -> V {
        if P == 1 { self.real().abs() } else { self.square_of_magnitude().sqrt() }
    }

    /// |re| + |im|, a cheap bound on the absolute value that holds over the whole range.
    #[inline(always)]
    pub(super) fn size(self) -> V {
        if P == 1 { self.real().abs() } else { self.real().abs().add(self.imaginary().abs()) }
    }

    #[inline(always)]
    fn square_of_magnitude(self) -> V {
        self.real().mul(self.real()).add_product(self.imaginary(), self.imaginary())
    }
}

/// A running maximum of sizes, which unlike the CPU's own never loses a NaN.
#[derive(Clone, Copy)]
pub(super) struct Largest<V> {
    so_far: V,
    /// Finite for as long as all the sizes have been.
    sum: V,
}

impl<V: Vector> Largest<V> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { so_far: V::zero(), sum: V::zero() }
    }

    #[inline(always)]
    pub(super) fn include(&mut self, size: V) {
        self.so_far = size.max(self.so_far);
        self.sum = self.sum.add(size);
    }

    /// The maximum in each lane, or infinity where a size was not finite.
    #[inline(always)]
    pub(super) fn by_lane(self) -> V {
        let infinity = V::splat(f64::INFINITY);
        V::select(self.sum.less(infinity), self.so_far, infinity)
    }

    /// The maximum for each matrix: by lane in lockstep, and else over all lanes.
    #[inline(always)]
    pub(super) fn by_matrix(self, is_lockstep: bool) -> V {
        if is_lockstep { self.by_lane() } else { V::splat(self.by_lane().largest()) }
    }
}
