//! A block as an array, which the compiler puts into NEON's registers. On x86 it only serves the tests, as a twin.

use std::array::from_fn;

use super::Vector;
use crate::small::{LANES, Lanes, Mask};

#[derive(Clone, Copy)]
pub(in crate::small) struct Portable(Lanes);

impl Vector for Portable {
    const IN_REGISTERS: usize = 8;

    #[inline(never)]
    fn enabled<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn load(values: &Lanes) -> Self {
        Self(*values)
    }

    #[inline(always)]
    fn lanes(self) -> Lanes {
        self.0
    }

    #[inline(always)]
    fn spread(self, lane: usize) -> Self {
        Self::splat(self.0[lane])
    }

    #[inline(always)]
    fn largest(self) -> f64 {
        self.0.into_iter().fold(f64::NEG_INFINITY, f64::max)
    }

    #[inline(always)]
    fn transpose(vectors: [Self; LANES]) -> [Self; LANES] {
        from_fn(|row| Self(from_fn(|lane| vectors[lane].0[row])))
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] + other.0[lane]))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] - other.0[lane]))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] * other.0[lane]))
    }

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] / other.0[lane]))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(from_fn(|lane| self.0[lane].sqrt()))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(from_fn(|lane| if self.0[lane] > other.0[lane] { self.0[lane] } else { other.0[lane] }))
    }

    #[inline(always)]
    fn keep_bits(self, bits: u64) -> Self {
        Self(from_fn(|lane| f64::from_bits(self.0[lane].to_bits() & bits)))
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        Self(from_fn(|lane| a.0[lane].mul_add(b.0[lane], self.0[lane])))
    }

    #[inline(always)]
    fn sub_product(self, a: Self, b: Self) -> Self {
        Self(from_fn(|lane| (-a.0[lane]).mul_add(b.0[lane], self.0[lane])))
    }

    #[inline(always)]
    fn less(self, other: Self) -> Mask {
        (0..LANES).fold(0, |mask, lane| mask | Mask::from(self.0[lane] < other.0[lane]) << lane)
    }

    #[inline(always)]
    fn select(mask: Mask, chosen: Self, other: Self) -> Self {
        Self(from_fn(|lane| if mask >> lane & 1 == 1 { chosen.0[lane] } else { other.0[lane] }))
    }
}
