//! Number formats, the types that store them, and the floating-point mode.

mod float_mode;
pub(crate) mod precision;
mod real;
mod scalar;

pub use float_mode::DefaultFloatMode;
pub use precision::{Precision, PrecisionError};
pub use real::Real;
pub use scalar::{Scalar, Wide};
