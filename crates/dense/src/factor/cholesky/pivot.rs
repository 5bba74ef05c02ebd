//! The diagonal of Cholesky's L.

use halfstep_kernels::Scalar;

/// The pivot that a diagonal `entry` gives. One that is not positive is bad, and the error is a one that takes its place.
pub(in crate::factor) fn pivot_of<T: Scalar>(entry: T) -> Result<T, T> {
    let square = entry.to_f64();
    if square > 0.0 { Ok(T::from_f64(square.sqrt())) } else { Err(T::ONE) }
}
