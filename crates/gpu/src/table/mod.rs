//! Embedding tables on a device: pooled look-up, and the fused update.
//!
//! The host has the indices anyway. It checks them and groups them by row, and the device gets them as lists.

mod pool;
mod steps;
mod storage;
mod update;

use halfstep_kernels::embedding::{BagSlice, Format};

pub use self::pool::look_up;
pub use self::storage::Storage;
pub use self::update::{States, Update};

/// Rows in a device's memory.
#[derive(Clone)]
pub struct Table {
    /// Each of its parts holds whole rows.
    pub storage: Storage,
    /// The values before the first row. Only a table in one part has any.
    pub offset: usize,
    /// How many rows it has.
    pub rows: usize,
    /// The values in a row.
    pub dim: usize,
    /// Their type.
    pub format: Format,
}

/// Bags whose rows have been checked against their table.
#[derive(Clone, Copy, Debug)]
pub struct Bags<'a> {
    /// They start at the first entry, and end at the last.
    pub entries: BagSlice<'a>,
    /// One for each entry.
    pub weights: Option<&'a [f32]>,
    /// Whether a bag's sum is divided by its length.
    pub is_mean: bool,
}

impl Table {
    /// The rows in each part but the last.
    fn rows_in_part(&self) -> usize {
        match self.storage.parts() {
            [_] => self.rows,
            _ => self.storage.part_bytes() / (self.dim * self.format.bytes()),
        }
    }

    /// The WGSL for the format of its values.
    fn format_source(&self) -> String {
        let is_f16 = self.format == Format::F16;
        let is_bf16 = self.format == Format::Bf16;
        let functions = include_str!("format.wgsl");
        format!("const IS_F16 = {is_f16};\nconst IS_BF16 = {is_bf16};\n{functions}{}", crate::kernel::HALVES)
    }
}

impl Bags<'_> {
    /// The factor of each entry's row in its bag, unless all are one.
    fn factors(&self) -> Option<Vec<f32>> {
        if !self.is_mean {
            return self.weights.map(<[f32]>::to_vec);
        }
        let mut factors = self.weights.map_or_else(|| vec![1.0; self.entries.rows.len()], <[f32]>::to_vec);
        for entries in self.entries.entries() {
            let reciprocal = 1.0 / entries.len() as f32;
            factors[entries].iter_mut().for_each(|factor| *factor *= reciprocal);
        }
        Some(factors)
    }
}
