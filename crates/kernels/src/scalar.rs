//! The types in which matrices are stored.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;

use crate::Precision;

mod sealed {
    pub trait Sealed {}
}

/// A stored matrix entry: `f32` or `f64`. Sealed, since generated code relies on [`Self::PRECISION`].
pub trait Scalar:
    sealed::Sealed
    + Pod
    + Debug
    + Default
    + PartialEq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// The format of this type.
    const PRECISION: Precision;
    /// The additive identity.
    const ZERO: Self;
    /// The multiplicative identity.
    const ONE: Self;
    /// The gap between one and the next value.
    const EPSILON: Self;

    /// An integer that orders values by size.
    type Size: Copy + Ord + Default;

    /// Orders as the absolute value does, with NaN above everything. Unlike a maximum of floats, a maximum of
    /// these vectorises and never hides a NaN.
    fn size(self) -> Self::Size;
    /// The non-negative value that has this size.
    fn from_size(size: Self::Size) -> Self;
    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;
    /// The same value as an `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! scalar {
    ($float:ty, $integer:ty, $precision:ident) => {
        impl sealed::Sealed for $float {}

        impl Scalar for $float {
            const PRECISION: Precision = Precision::$precision;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: Self = <$float>::EPSILON;

            type Size = $integer;

            #[inline(always)]
            fn size(self) -> $integer {
                self.abs().to_bits().cast_signed()
            }

            #[inline(always)]
            fn from_size(size: $integer) -> Self {
                Self::from_bits(size.cast_unsigned())
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    };
}

scalar!(f32, i32, F32);
scalar!(f64, i64, F64);
