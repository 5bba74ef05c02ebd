//! The shapes of the micro-kernels, and the layout of the packed strips that they read.
//!
//! A strip holds a few rows of A, or columns of B: its *lanes*. It is a run of *steps* along the depth, each with
//! one word for every lane. A word is one value, or as many consecutive values as the multiply takes at once. In
//! the 16-bit formats one `f32` scale for every lane follows the last step. Where words are pairs of `i16`, one `i32`
//! correction for every lane follows the scales. Spare lanes are zero. `amx` has its own order within a step.

use std::fmt;

use crate::cpu::{ALL_TILES, Multiply};
use crate::{Cpu, Isa, Precision};

/// Lanes handled together: a multiple of every strip's width, and few enough to stay in cache between the pass
/// that measures them and the pass that narrows them.
pub(super) const BAND: usize = ALL_TILES.common_multiple;

/// One of the two factors of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    A,
    B,
}

/// The kernels for one format on one instruction set, which share their strips.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Family {
    pub(super) isa: Isa,
    pub(super) multiply: Multiply,
    /// Lanes in a strip of A, and rows in a whole tile.
    pub(super) rows: usize,
    /// Lanes in a strip of B, and columns in a whole tile.
    pub(super) columns: usize,
    /// Sums in a vector register.
    pub(super) vector_len: usize,
    /// Whether the kernels sum by Winograd's inner product. The strips are the same either way.
    pub(super) uses_winograd: bool,
}

impl Family {
    pub(super) fn new(cpu: Cpu, precision: Precision) -> Self {
        let tile = cpu.kernels().tile_in(precision);
        let multiply = cpu.kernels().multiply(precision);
        let vector_len = tile.vector_bytes / multiply.sum_bytes();
        Self {
            isa: tile.isa,
            multiply,
            rows: tile.rows,
            columns: tile.vectors * vector_len,
            vector_len,
            uses_winograd: cpu.uses_winograd(precision),
        }
    }

    /// Lanes in a strip of `operand`.
    pub(super) fn lanes(self, operand: Operand) -> usize {
        match operand {
            Operand::A => self.rows,
            Operand::B => self.columns,
        }
    }

    /// Bytes in a strip of `lanes`, rounded up so that the next starts on a cache line.
    pub(super) fn strip_bytes(self, lanes: usize, depth: usize) -> usize {
        let scales = if self.multiply.is_scaled() { size_of::<f32>() } else { 0 };
        let corrections = if self.multiply.has_corrections() { size_of::<i32>() } else { 0 };
        (lanes * (self.steps(depth) * self.multiply.word_bytes() + scales + corrections)).next_multiple_of(64)
    }

    pub(super) fn steps(self, depth: usize) -> usize {
        depth.div_ceil(self.multiply.group())
    }
}

/// One kernel: a whole tile of its family, or a smaller one for the edges of C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile {
    pub(super) family: Family,
    pub(super) rows: usize,
    /// A whole number of vectors.
    pub(super) columns: usize,
}

impl Tile {
    /// Vector registers across a row.
    pub(super) fn vectors(self) -> usize {
        self.columns / self.family.vector_len
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { family, rows, columns } = self;
        let form = if family.uses_winograd { "-winograd" } else { "" };
        write!(f, "product-{}-{:?}-{rows}x{columns}{form}", family.isa, family.multiply)
    }
}
