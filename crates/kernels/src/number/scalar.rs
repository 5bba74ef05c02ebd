//! The types in which matrices are stored.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use num_complex::{Complex, Complex32, Complex64};

use crate::Precision;

mod sealed {
    pub trait Sealed {}
}

/// A stored matrix entry: `f32`, `f64`, or a complex number of either. Sealed, since generated code relies on
/// [`Self::PRECISION`] and on the layout.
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
    /// The format of its parts.
    const PRECISION: Precision;
    /// The real values in one of these, side by side in memory: 1 or 2.
    const PARTS: usize;
    /// The additive identity.
    const ZERO: Self;
    /// The multiplicative identity.
    const ONE: Self;
    /// The gap between one and the next value.
    const EPSILON: Self;

    /// The type of its parts.
    type Real: Scalar<Real = Self::Real, Size = Self::Size>;
    /// An integer that orders values by size.
    type Size: Copy + Ord + Default + Send;

    /// Orders as the absolute value does, with NaN above everything. Unlike a maximum of floats, a maximum of
    /// these vectorises and never hides a NaN.
    fn size(self) -> Self::Size;
    /// The non-negative value that has this size.
    fn from_size(size: Self::Size) -> Self;
    /// The real and the imaginary part.
    fn parts(self) -> [f64; 2];
    /// The nearest value of this type. A real type drops the imaginary part.
    fn from_parts(parts: [f64; 2]) -> Self;
    /// The complex conjugate.
    fn conjugate(self) -> Self;
    /// The product with a real number.
    fn times(self, factor: Self::Real) -> Self;
    /// The quotient. Unlike the `/` of complex numbers, it takes a divisor of any size.
    fn over(self, divisor: Self) -> Self;

    /// The absolute value.
    #[inline(always)]
    fn magnitude(self) -> Self::Real {
        Self::Real::from_size(self.size())
    }

    /// The nearest value of this type.
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        Self::from_parts([value, 0.0])
    }

    /// The real part.
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.parts()[0]
    }
}

/// The entries of a user's matrix: `f64`, or a complex number of two.
pub trait Wide: Scalar<Real = f64, Size = i64> {
    /// The same kind of number in `f32`.
    type Single: Scalar;
}

impl Wide for f64 {
    type Single = f32;
}

impl Wide for Complex64 {
    type Single = Complex32;
}

/// A value beyond `2^$far`, or below its reciprocal, is moved by `2^$shift` before it is squared.
macro_rules! scalars {
    ($float:ty, $integer:ty, $precision:ident, $far:literal, $shift:literal) => {
        impl sealed::Sealed for $float {}
        impl sealed::Sealed for Complex<$float> {}

        impl Scalar for $float {
            const PRECISION: Precision = Precision::$precision;
            const PARTS: usize = 1;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: Self = <$float>::EPSILON;

            type Real = Self;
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
            fn parts(self) -> [f64; 2] {
                [self.into(), 0.0]
            }

            #[inline(always)]
            fn from_parts([real, _]: [f64; 2]) -> Self {
                real as Self
            }

            #[inline(always)]
            fn conjugate(self) -> Self {
                self
            }

            #[inline(always)]
            fn times(self, factor: Self) -> Self {
                self * factor
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Scalar for Complex<$float> {
            const PRECISION: Precision = Precision::$precision;
            const PARTS: usize = 2;
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);
            const EPSILON: Self = Self::new(<$float>::EPSILON, 0.0);

            type Real = $float;
            type Size = $integer;

            /// Not `hypot`, which does not vectorise. Finite parts give a finite size.
            #[inline(always)]
            fn size(self) -> $integer {
                let power = |exponent: $integer| {
                    <$float>::from_size(<$float>::ONE.size() + (exponent << (<$float>::MANTISSA_DIGITS - 1)))
                };
                let larger = self.re.size().max(self.im.size());
                let shift = if larger > power($far).size() { -$shift } else { 0 };
                let shift = if larger < power(-$far).size() { $shift } else { shift };
                let size = (self.scale(power(shift)).norm_sqr().sqrt() * power(-shift)).size();
                size.min(larger.max(<$float>::MAX.size()))
            }

            #[inline(always)]
            fn from_size(size: $integer) -> Self {
                Self::new(<$float>::from_size(size), 0.0)
            }

            #[inline(always)]
            fn parts(self) -> [f64; 2] {
                [self.re.into(), self.im.into()]
            }

            #[inline(always)]
            fn from_parts([real, imaginary]: [f64; 2]) -> Self {
                Self::new(real as $float, imaginary as $float)
            }

            #[inline(always)]
            fn conjugate(self) -> Self {
                self.conj()
            }

            #[inline(always)]
            fn times(self, factor: $float) -> Self {
                self.scale(factor)
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                let size = divisor.magnitude();
                (self * divisor.conj().unscale(size)).unscale(size)
            }
        }
    };
}

scalars!(f32, i32, F32, 40, 90);
scalars!(f64, i64, F64, 400, 600);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn complex_sizes_and_quotients_hold_over_the_whole_range() {
        for exponent in -1074..1021 {
            let unit = libm::ldexp(1.0, exponent);
            let value = Complex64::new(3.0, -4.0).scale(unit);
            assert_eq!(value.magnitude(), 5.0 * unit);
            assert!(exponent < -1000 || (value.over(value) - 1.0).magnitude() < 1e-15);
        }
        for unit in (-149..125).map(|exponent| libm::ldexpf(1.0, exponent)) {
            assert_eq!(Complex32::new(-4.0, 3.0).scale(unit).magnitude(), 5.0 * unit);
        }
        assert_eq!(Complex64::new(f64::MAX, f64::MAX).magnitude(), f64::MAX);
        assert_eq!(Complex64::new(1.0, f64::INFINITY).magnitude(), f64::INFINITY);
        assert!(Complex64::new(1.0, f64::NAN).magnitude().is_nan());
    }
}
