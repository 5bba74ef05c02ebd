//! What the loops need to know of the matrix that receives a product.

use std::ops::Range;

use super::simd::Simd;
use crate::Scalar;

/// A column-major matrix that receives A·B, with its way of summing terms.
pub(in crate::product) trait Sums<T: Scalar, S: Simd<T>> {
    /// A running sum in each lane of a vector.
    type Running: Copy;
    /// The most running sums that fit the registers beside their operands: 4 to 12, in a multiple of 4.
    const IN_REGISTERS: usize;

    /// Adds the product of `a` and `b`, lane by lane.
    fn add_terms(simd: S, running: Self::Running, a: S::Vector, b: S::Vector) -> Self::Running;

    /// Empty sums whose lanes all belong to one entry.
    fn start_entry(&self, simd: S, row: usize, column: usize) -> Self::Running;
    /// Gives each of at most four `rows` the total of the lanes of its `running` sums.
    fn finish_entries(&mut self, simd: S, rows: Range<usize>, column: usize, running: [Self::Running; 4]);

    /// Empty sums with one lane for each of `rows`.
    fn start_run(&self, simd: S, rows: Range<usize>, column: usize) -> Self::Running;
    /// Gives each of `rows` its lane of the `running` sums.
    fn finish_run(&mut self, simd: S, rows: Range<usize>, column: usize, running: Self::Running);
}
