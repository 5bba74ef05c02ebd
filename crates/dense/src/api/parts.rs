//! For a real A, the real and the imaginary part of each column of a complex B are two right-hand sides.

use halfstep_kernels::{Cpu, Matrix, Order, memory};

use crate::Error;

/// Lets `solve` turn the parts of `b` into a column-major real matrix, whose columns are then joined in pairs.
pub(super) fn in_parts<R>(
    cpu: Cpu,
    b: &Matrix<'_>,
    solve: impl FnOnce(&Matrix<'_>) -> Result<(Matrix<'static>, R), Error>,
) -> Result<(Matrix<'static>, R), Error> {
    let count = b.columns();
    let mut values = memory::zeros(b.rows(), 2 * count)?;
    b.copy_by_rows(cpu, &mut values);
    let parts_of_b =
        Matrix::new(values, b.rows(), 2 * count, Order::RowMajor).expect("allocated in this shape");
    let (parts_of_x, rest) = solve(&parts_of_b).map_err(|error| match error {
        Error::NotFinite { matrix: "b", row, column, value } => {
            Error::NotFinite { matrix: "b", row, column: column / 2, value }
        }
        other => other,
    })?;
    drop(parts_of_b);

    let n = parts_of_x.rows();
    let mut values = memory::zeros(n, 2 * count)?;
    for column in 0..count {
        let parts = &parts_of_x.values()[2 * n * column..][..2 * n];
        let entries = values[2 * n * column..][..2 * n].as_chunks_mut().0;
        for (row, entry) in entries.iter_mut().enumerate() {
            *entry = [parts[row], parts[n + row]];
        }
    }
    let x = Matrix::from_parts(values, true, (n, count), Order::ColumnMajor);
    Ok((x.expect("allocated in this shape"), rest))
}
