//! The product of matrices in any order, at their own precision.

use super::{complex_thin, parallel, thin};
use crate::{Machine, MatMut, MatRef, Order, Scalar};

/// C ← C − A·B. The bits depend on the shapes and the instruction set, never on the number of threads.
pub fn subtract_product<T: Scalar>(machine: &Machine, a: MatRef<'_, T>, b: MatRef<'_, T>, c: MatMut<'_, T>) {
    assert_eq!((a.rows(), a.columns(), b.columns()), (c.rows(), b.rows(), c.columns()));
    if c.order() == Order::RowMajor {
        subtract_product(machine, b.transposed(), a.transposed(), c.transposed());
    } else if T::PARTS == 2 && thin::suits(a, b) {
        complex_thin::subtract(machine, a, b, c);
    } else {
        parallel::subtract(machine, a, b, c);
    }
}
