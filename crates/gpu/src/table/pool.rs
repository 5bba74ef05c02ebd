//! Weighted sums of a table's rows.

use halfstep_kernels::embedding::{BagSlice, Format};

use super::{Bags, Storage, Table};
use crate::kernel::{EACH, Kernel, LONGEST_LOOP, word};
use crate::tensor::{Number, Tensor};
use crate::{Commands, Error, Gpu};

const LISTS: &str = "a batch's list of indices";

/// Sets the contiguous `result`, in `f32`, to one row for each of the `bags`.
pub fn look_up(commands: &mut Commands, table: &Table, bags: Bags<'_>, result: &Tensor) -> Result<(), Error> {
    pool(commands, table, bags.entries, bags.factors().as_deref(), result)
}

/// A bag that is too long for one thread is cut into pieces, whose sums are then pooled in their turn.
pub(super) fn pool(
    commands: &mut Commands,
    table: &Table,
    bags: BagSlice<'_>,
    weights: Option<&[f32]>,
    result: &Tensor,
) -> Result<(), Error> {
    if bags.entries().all(|entries| entries.len() <= LONGEST_LOOP) {
        return pool_short_bags(commands, table, bags, weights, result);
    }
    let mut bounds_of_pieces = vec![0];
    let mut pieces_of_bags = vec![0];
    for entries in bags.entries() {
        let end_of_piece = |start: usize| word(entries.end.min(start + LONGEST_LOOP));
        bounds_of_pieces.extend(entries.clone().step_by(LONGEST_LOOP).map(end_of_piece));
        pieces_of_bags.push(word(bounds_of_pieces.len() - 1));
    }
    let pieces = BagSlice { rows: bags.rows, bounds: &bounds_of_pieces };
    let sums = Tensor::zeros(commands.gpu(), "a look-up's scratch", Number::F32, pieces.count() * table.dim)?;
    pool_short_bags(commands, table, pieces, weights, &sums)?;
    let in_order: Vec<_> = (0..word(pieces.count())).collect();
    let bags_of_pieces = BagSlice { rows: &in_order, bounds: &pieces_of_bags };
    pool(commands, &Table::of_tensor(&sums, table.dim), bags_of_pieces, None, result)
}

fn pool_short_bags(
    commands: &mut Commands,
    table: &Table,
    bags: BagSlice<'_>,
    weights: Option<&[f32]>,
    result: &Tensor,
) -> Result<(), Error> {
    let gpu = commands.gpu().clone();
    let kernel = kernel(&gpu, table)?;
    let bounds = commands.buffer_with(LISTS, bags.bounds)?;
    let rows = commands.buffer_with(LISTS, bags.rows)?;
    let weight_buffer = commands.buffer_with(LISTS, weights.unwrap_or_default())?;
    let rows_in_part = table.rows_in_part();
    for (part, first_row) in table.storage.parts().iter().zip((0..).step_by(rows_in_part)) {
        let is_weighted = usize::from(weights.is_some());
        let job =
            [bags.count(), table.dim, first_row, rows_in_part, table.offset, result.offset, is_weighted];
        let buffers = [part, &bounds, &rows, &weight_buffer, &result.buffer];
        commands.launch(&kernel.on_each(&gpu, &buffers, &job, bags.count() * table.dim));
    }
    Ok(())
}

fn kernel(gpu: &Gpu, table: &Table) -> Result<Kernel, Error> {
    gpu.kernel("look-up", [include_str!("pool.wgsl"), &table.format_source(), EACH].concat())
}

impl Table {
    /// The contiguous `f32` values of `tensor`, as rows of `dim`.
    pub fn of_tensor(tensor: &Tensor, dim: usize) -> Self {
        let storage = Storage::of(tensor.buffer.clone());
        Self { storage, offset: tensor.offset, rows: tensor.count() / dim, dim, format: Format::F32 }
    }
}
