//! How a trailing matrix lies in a device's buffers.

use std::ops::Range;

/// Packed operands have a multiple of this depth, which is that of the largest tile.
const DEPTH_GRANULE: usize = 16;
/// The most rows or columns of one workgroup. Cooperative matrices read so many past the end of a packed operand.
pub(super) const SPARE_LANES: usize = 128;

/// One rank's part of a matrix. Its block columns lie one after another, each row by row, as on the host.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The rows of every block column.
    pub rows: usize,
    /// The columns of all block columns together.
    pub columns: usize,
    /// The columns of every block column but the last, and of every panel.
    pub block: usize,
    /// The real values in an entry: 1 or 2.
    pub parts: usize,
    /// For each block column, the first row that matters. Updates may skip the rows above it.
    pub first_rows: Vec<usize>,
}

impl Shape {
    pub(super) fn block_columns(&self) -> usize {
        self.columns.div_ceil(self.block)
    }

    /// The real values in a row of some block columns.
    pub(super) fn width(&self, block_columns: &Range<usize>) -> usize {
        let left = self.columns.min(block_columns.start * self.block);
        let right = self.columns.min(block_columns.end * self.block);
        (right - left) * self.parts
    }

    /// The real values in a row of a panel.
    pub(super) fn depth(&self) -> usize {
        self.block * self.parts
    }

    pub(super) fn packed_depth(&self) -> usize {
        self.depth().next_multiple_of(DEPTH_GRANULE)
    }

    /// The most rows that a step's exchanges reach: its own, and a pivot's for each.
    pub(super) fn exchanged_rows(&self) -> usize {
        2 * self.block
    }

    /// The bytes of an operand with so many rows or columns, packed in `f32`.
    pub(super) fn packed_bytes(&self, lanes: usize) -> usize {
        // Only operands in `f16` need the spare lanes, and those take half the room.
        lanes.max(lanes.div_ceil(2) + SPARE_LANES / 2) * self.packed_depth() * size_of::<f32>()
    }

    /// The block columns of each *slab*: as many as one buffer of `binding_bytes` can hold, and at least one.
    pub(super) fn slabs(&self, binding_bytes: usize) -> Vec<Range<usize>> {
        let tallest = self.rows.max(self.exchanged_rows()).max(self.packed_depth());
        let in_slab = (binding_bytes / (tallest * self.depth() * size_of::<f32>())).max(1);
        let count = self.block_columns();
        (0..count).step_by(in_slab).map(|first| first..count.min(first + in_slab)).collect()
    }
}
