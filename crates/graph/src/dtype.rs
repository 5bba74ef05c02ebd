//! The types of tensors, and the host's types that match them.

use std::fmt;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16};
use halfstep_kernels::Complex64;
use halfstep_kernels::DefaultFloatMode;
use halfstep_kernels::embedding::Format;
use serde::{Deserialize, Serialize};

/// The type of a tensor's values. Arithmetic is in `F32` or `F64`. `C128` is for the solver, and the
/// others hold tables and indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    F32,
    F64,
    F16,
    Bf16,
    I32,
    I64,
    C128,
}

impl DType {
    /// Bytes in one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
            Self::C128 => 16,
        }
    }

    /// Whether it is `I32` or `I64`.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    pub(crate) fn has_arithmetic(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether a finite `value` can be kept in this type. A float may round it, but an integer may not.
    pub(crate) fn holds(self, value: f64) -> bool {
        if self.is_integer() {
            let limit = (1u64 << (8 * self.bytes() - 1)) as f64;
            value.fract() == 0.0 && (-limit..limit).contains(&value)
        } else {
            with_type!(self, T => T::narrowed(value).widened().is_finite())
        }
    }

    /// That of a matrix for the solver.
    #[doc(hidden)]
    pub fn of_matrix(is_complex: bool) -> Self {
        if is_complex { Self::C128 } else { Self::F64 }
    }

    pub(crate) fn suits_solver(self) -> bool {
        matches!(self, Self::F64 | Self::C128)
    }

    /// The format of a table of this type, if there can be one.
    pub(crate) fn table_format(self) -> Option<Format> {
        match self {
            Self::F32 => Some(Format::F32),
            Self::F16 => Some(Format::F16),
            Self::Bf16 => Some(Format::Bf16),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The host's type for a [`DType`]: `f32`, `f64`, `i32`, `i64`, `Complex64`, and `f16` and `bf16` of the `half` crate.
pub trait Element: Pod + Send + Sync + Number {
    /// The matching type of tensor.
    const DTYPE: DType;
}

/// Unnameable outside the crate, which seals [`Element`].
pub trait Number {
    fn widened(self) -> f64;
    fn narrowed(value: f64) -> Self;
}

macro_rules! element {
    ($type:ty, $dtype:ident, $widened:expr, $narrowed:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Number for $type {
            fn widened(self) -> f64 {
                $widened(self)
            }

            fn narrowed(value: f64) -> Self {
                $narrowed(value)
            }
        }
    };
}

element!(f32, F32, f64::from, |value| value as f32);
element!(f64, F64, f64::from, f64::from);
// Through `f32`, since the crate's direct conversion rounds differently with and without F16C.
element!(f16, F16, f16::to_f64, |value| f16::from_f32(value as f32));
element!(bf16, Bf16, bf16::to_f64, |value| bf16::from_f32(value as f32));
element!(i32, I32, f64::from, |value| value as i32);
element!(i64, I64, |value| value as f64, |value| value as i64);
element!(Complex64, C128, |value: Complex64| value.re, Complex64::from);

/// Evaluates `$body` with `$T` as the host's type for `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_type!(
            $dtype, $T => $body,
            F32 f32, F64 f64, F16 half::f16, Bf16 half::bf16, I32 i32, I64 i64,
            C128 halfstep_kernels::Complex64
        )
    };
    ($dtype:expr, $T:ident => $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the plan was checked, and has no such operation on {other}"),
        }
    };
}

/// As [`with_type`], for a type that has arithmetic.
macro_rules! with_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_type!($dtype, $T => $body, F32 f32, F64 f64)
    };
}
pub(crate) use {with_real, with_type};

/// Converts aligned values as `as` does: floats round to the nearest, and integers truncate and saturate.
pub fn convert((from, source): (DType, &[u8]), (to, target): (DType, &mut [u8])) {
    let _mode = DefaultFloatMode::enter();
    fn each<A: Element, B: Element>(source: &[A], target: &mut [B]) {
        target.iter_mut().zip(source).for_each(|(target, source)| *target = B::narrowed(source.widened()));
    }
    if from == to {
        return target.copy_from_slice(source);
    }
    with_type!(from, A => with_type!(to, B => each::<A, B>(cast_slice(source), cast_slice_mut(target))));
}
