//! Complex products with a few columns, as real products with twice as many.

use bytemuck::cast_slice_mut;

use super::parallel;
use crate::{Machine, MatMut, MatRef, Order, Scalar};

/// C ← C − A·B for a column-major C of a few columns. A is read as real where it lies, against two real columns
/// for each of B.
pub(super) fn subtract<T: Scalar>(
    machine: &Machine,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    mut c: MatMut<'_, T>,
) {
    let real = a.in_parts();
    let is_by_rows = a.order() == Order::RowMajor;
    let count = 2 * b.columns();
    let mut weights = Vec::with_capacity(real.columns() * count);
    for (column, part) in (0..count).map(|index| (index / 2, index % 2)) {
        for [x, y] in (0..b.rows()).map(|row| b[(row, column)].parts().map(T::Real::from_f64)) {
            if is_by_rows {
                weights.extend([[x, -y], [y, x]][part]);
            } else {
                weights.push([x, y][part]);
            }
        }
    }
    let mut sums = vec![T::Real::ZERO; real.rows() * count];
    let mut sums = MatMut::new(&mut sums, real.rows(), count, Order::ColumnMajor);
    let weights = MatRef::new(&weights, real.columns(), count, Order::ColumnMajor);
    parallel::subtract(machine, real, weights, sums.reborrow());

    for column in 0..c.columns() {
        let target = cast_slice_mut::<T, [T::Real; 2]>(c.line(column));
        let [first, second] = [0, 1].map(|part| sums.view().line(2 * column + part));
        machine.cpu.vectorized(
            #[inline(always)]
            || {
                if is_by_rows {
                    for (to, (&x, &y)) in target.iter_mut().zip(first.iter().zip(second)) {
                        *to = [to[0] + x, to[1] + y];
                    }
                    return;
                }
                let (by_real, _) = first.as_chunks::<2>();
                let (by_imaginary, _) = second.as_chunks::<2>();
                for (to, (p, q)) in target.iter_mut().zip(by_real.iter().zip(by_imaginary)) {
                    *to = [to[0] + (p[0] - q[1]), to[1] + (p[1] + q[0])];
                }
            },
        );
    }
}
