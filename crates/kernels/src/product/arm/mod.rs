//! Generates the micro-kernel for AArch64.

mod neon;
mod sve;

use super::tile::Tile;
use crate::Isa;
use crate::jit::arm::{V, X};

/// The kernel's arguments.
const A: X = X(0);
const B: X = X(1);
const C: X = X(2);
const C_STRIDE: X = X(3);
const STEPS: X = X(4);
/// The next row of C to prefetch.
const COMING: X = X(5);

/// Each operand has four registers, which it uses in turn. For NEON, those of A must be among the first sixteen.
const OF_A: usize = 0;
const OF_B: usize = 4;
const FIRST_SUM: usize = 8;

/// Strips of A come from the last-level cache, one after another.
const PREFETCH_A_BYTES: usize = 1024;

pub(super) fn generate(tile: Tile) -> Option<Vec<u8>> {
    if tile.family.isa == Isa::Sve { sve::generate(tile) } else { neon::generate(tile) }
}

/// The register that holds one vector of the sums of a `row`.
fn sum(tile: Tile, row: usize, vector: usize) -> V {
    V(FIRST_SUM + tile.vectors() * row + vector)
}
