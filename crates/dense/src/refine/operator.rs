//! What refinement needs of a matrix and of its factors.
//!
//! Both work on several vectors at once, which lie one after another. On a grid every rank makes the same calls with
//! the same whole vectors.

use crate::Error;

/// Products with a square matrix A.
pub trait Operator<W> {
    /// The length of a vector.
    fn order(&self) -> usize;

    /// `out` ← `out` − A·`x`.
    fn subtract_product(&self, x: &[W], out: &mut [W]) -> Result<(), Error>;

    /// As [`subtract_product`](Self::subtract_product), for a residual that must be accurate enough to judge `x` by.
    fn subtract_accurate_product(&self, x: &[W], out: &mut [W]) -> Result<(), Error> {
        self.subtract_product(x, out)
    }
}

/// An approximate inverse of A: factors of any kind, in any precision and any place.
pub trait Preconditioner<W> {
    /// `vectors` ← A⁻¹·`vectors`, roughly.
    fn solve(&self, vectors: &mut [W]) -> Result<(), Error>;

    /// `vectors` ← A⁻ᵀ·`vectors`, roughly.
    fn solve_transposed(&self, vectors: &mut [W]) -> Result<(), Error>;
}
