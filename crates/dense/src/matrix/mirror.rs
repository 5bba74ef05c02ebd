//! Completes a Hermitian matrix of which only the lower triangle has been computed.

use halfstep_kernels::{Machine, MatMut, Scalar, copy, vector};

/// A square of this side is mirrored entry by entry.
const LEAF: usize = 32;
/// The side of the tiles that threads share out.
const TILE: usize = 256;

/// Sets the upper triangle of the square `matrix` to the conjugate transpose of the lower one, and makes the diagonal real.
pub(crate) fn mirror_lower<T: Scalar>(machine: &Machine, mut matrix: MatMut<'_, T>) {
    let n = matrix.rows();
    if n <= LEAF {
        for row in 0..n {
            matrix[(row, row)] = T::from_f64(matrix[(row, row)].to_f64());
            for column in 0..row {
                matrix[(column, row)] = matrix[(row, column)].conjugate();
            }
        }
        return;
    }
    let half = n / 2;
    let (top, bottom) = matrix.split_rows(half);
    let (first, upper) = top.split_columns(half);
    let (lower, second) = bottom.split_columns(half);
    let mirrored = lower.view().transposed();
    let tiles = upper.row_chunks(TILE).flat_map(|(rows, strip)| {
        strip.column_chunks(TILE).map(move |(columns, tile)| (mirrored.part(rows.clone(), columns), tile))
    });
    machine.parallel_if(half > TILE).team.for_each(tiles, |(source, mut tile)| {
        copy(machine.cpu, source, tile.reborrow());
        (0..tile.view().lines().count()).for_each(|line| vector::conjugate(tile.line(line)));
    });
    mirror_lower(machine, first);
    mirror_lower(machine, second);
}
