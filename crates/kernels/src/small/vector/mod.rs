//! Eight `f64` values in registers, for each instruction set, and the choice among them.
//!
//! The types are private to `small`, and only [`dispatch`] names them, for a CPU that has their instructions. That
//! is why their methods are safe. Code that uses them must be `#[inline(always)]` all the way up to a
//! [`Vector::enabled`], and so must not pass closures to the standard library.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx512;
#[cfg(any(test, not(target_arch = "x86_64")))]
pub(super) mod portable;

use super::{LANES, Lanes, Mask};

/// The bits of an `f64` that hold its exponent.
const EXPONENT_BITS: u64 = 0x7ff << 52;

/// Operations work lane by lane, unless they say otherwise.
pub(super) trait Vector: Copy {
    /// How many of these the registers hold.
    const IN_REGISTERS: usize;

    /// Runs `body` in a function of its own, which is compiled for these instructions.
    fn enabled<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: f64) -> Self;
    fn load(values: &Lanes) -> Self;
    fn lanes(self) -> Lanes;
    /// The value of one lane, in all.
    fn spread(self, lane: usize) -> Self;
    /// The largest of the lanes, none of which may be NaN.
    fn largest(self) -> f64;
    /// Lane j of vector i becomes lane i of vector j.
    fn transpose(vectors: [Self; LANES]) -> [Self; LANES];

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// The larger, or `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    /// Clears all other `bits`.
    fn keep_bits(self, bits: u64) -> Self;
    /// `self` + `a`·`b`, rounded once.
    fn add_product(self, a: Self, b: Self) -> Self;
    /// `self` − `a`·`b`, rounded once.
    fn sub_product(self, a: Self, b: Self) -> Self;

    /// The lanes that are less than those of `other`. NaN is less than nothing.
    fn less(self, other: Self) -> Mask;
    /// The lanes of `chosen` that are in `mask`, and the remaining ones of `other`.
    fn select(mask: Mask, chosen: Self, other: Self) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.keep_bits(u64::MAX >> 1)
    }

    /// The largest power of two that does not exceed the absolute value, or zero for a subnormal one.
    #[inline(always)]
    fn power_of_two_below(self) -> Self {
        self.keep_bits(EXPONENT_BITS)
    }

    #[inline(always)]
    fn reciprocal(self) -> Self {
        Self::splat(1.0).div(self)
    }

    /// Fills each lane of `target` from one of the `sources`, which are as long as it is.
    #[inline(always)]
    fn interleave(sources: &[&[f64]; LANES], target: &mut [Lanes]) {
        let len = target.len();
        if len < LANES {
            for (index, lanes) in target.iter_mut().enumerate() {
                for (value, source) in lanes.iter_mut().zip(sources) {
                    *value = source[index];
                }
            }
            return;
        }
        for square in 0..len.div_ceil(LANES) {
            // The last square overlaps the one before it.
            let start = (square * LANES).min(len - LANES);
            let mut vectors = [Self::zero(); LANES];
            for (vector, source) in vectors.iter_mut().zip(sources) {
                *vector = Self::load(source[start..].first_chunk().expect("as long as the target"));
            }
            for (lanes, vector) in target[start..][..LANES].iter_mut().zip(&Self::transpose(vectors)) {
                *lanes = vector.lanes();
            }
        }
    }
}

/// Calls `$routine::<V, P>`, where `V` is the vector of a shape's CPU and `P` is the number of parts in an entry.
macro_rules! dispatch {
    ($shape:expr, $routine:path[$($argument:expr),*]) => {{
        use $routine as routine;
        use $crate::small::vector::{self, Vector};

        macro_rules! on {
            ($vector:ty) => {
                if $shape.is_complex() {
                    <$vector>::enabled(#[inline(always)] || routine::<$vector, 2>($($argument),*))
                } else {
                    <$vector>::enabled(#[inline(always)] || routine::<$vector, 1>($($argument),*))
                }
            };
        }
        match $shape.isa() {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 | $crate::Isa::Amx => on!(vector::avx512::Avx512),
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => on!(vector::avx2::Avx2),
            #[cfg(any(test, not(target_arch = "x86_64")))]
            _ => on!(vector::portable::Portable),
            #[cfg(not(any(test, not(target_arch = "x86_64"))))]
            _ => unreachable!("no shape has this instruction set"),
        }
    }};
}
pub(super) use dispatch;
