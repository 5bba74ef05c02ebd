//! What a look-up kernel is generated from, and what it is called with.

use std::fmt;

use crate::Isa;
use crate::embedding::bags::RawBags;
use crate::embedding::layout::Layout;

/// Everything that decides the code of a look-up kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    pub(super) isa: Isa,
    pub(super) layout: Layout,
    pub(super) columns: usize,
    pub(super) weighted: bool,
    pub(super) mean: bool,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let weighted = if self.weighted { "weighted-" } else { "" };
        let pooling = if self.mean { "mean" } else { "sum" };
        write!(f, "pool-{}-{}-{weighted}{pooling}-{}", self.isa, self.layout, self.columns)
    }
}

/// The arguments of a look-up kernel, which reads them by their offsets.
#[repr(C)]
pub(super) struct Arguments {
    pub(super) bags: RawBags,
    /// The first column of the panel, in the table's first row and in the first bag's output.
    pub(super) table: *const u8,
    pub(super) out: *mut f32,
    pub(super) out_stride_bytes: usize,
    pub(super) weights: *const f32,
}
