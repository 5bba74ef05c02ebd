//! The block row of one step: U₁₂ = L₂₁ᴴ.

use halfstep_kernels::threads::recording;
use halfstep_kernels::{Cpu, Machine, MatMut, MatRef, PackedProduct, Scalar, copy, vector};

use crate::factor::block_column::BlockColumn;
use crate::factor::panel::Panel;
use crate::factor::schedule::Step;
use crate::matrix::Cyclic;

/// Writes `lower`ᴴ into the column-major `upper`.
pub(in crate::factor) fn copy_conjugate_transpose<T: Scalar>(
    cpu: Cpu,
    lower: MatRef<'_, T>,
    mut upper: MatMut<'_, T>,
) {
    copy(cpu, lower.transposed(), upper.reborrow());
    conjugate_columns(upper);
}

/// Packs the conjugate transpose of each square block of the column-major L₂₁, which it spoils.
pub(in crate::factor) fn pack_transpose<T: Scalar>(
    machine: &Machine,
    product: PackedProduct<T>,
    l21: MatMut<'_, T>,
    packed: &mut [u8],
) {
    let block = l21.columns();
    let blocks = l21.row_chunks(block).zip(packed.chunks_mut(product.b_bytes(block)));
    machine.team.for_each(blocks, |((rows, mut lower), packed)| {
        recording::count_traffic(packed.len());
        conjugate_columns(lower.reborrow());
        product.pack_b(lower.view().transposed(), &mut packed[..product.b_bytes(rows.len())]);
    });
}

/// Gives `column` its block of U₁₂ from the panel. This rank must hold the rows with the same indices as its columns.
pub(in crate::factor) fn take_upper_block<T: Scalar>(
    rows: Cyclic,
    step: &Step,
    panel: &Panel<T>,
    column: &BlockColumn<'_, T>,
) {
    let blocks_above = (rows.local(column.indices.start) - rows.local(step.indices.end)) / rows.block();
    let start = blocks_above * panel.product.b_bytes(rows.block());
    let len = column.packed_len(panel.product);
    column.packed_upper_mut()[..len].copy_from_slice(&panel.upper[start..start + len]);
}

fn conjugate_columns<T: Scalar>(mut matrix: MatMut<'_, T>) {
    for column in 0..matrix.columns() {
        vector::conjugate(matrix.line(column));
    }
}
