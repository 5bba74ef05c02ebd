//! The choice of kernel for the update, and the generator of the one on cooperative matrices.

use std::fmt;

use crate::kernel::{TILED_PRODUCT, TILED_SIDE, constants};
use crate::{Adapter, AdapterKind};

/// Describes the kernel that does A₂₂ ← A₂₂ − L₂₁·U₁₂.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateKernel {
    /// Plain multiply-adds in `f32`, which every adapter can do.
    Tiled,
    /// Cooperative matrices that multiply `f16` into `f32`. A workgroup has 2×2 subgroups.
    Cooperative {
        /// The side of one matrix: 8 or 16.
        tile: usize,
        /// A subgroup keeps the square of this many tiles of sums in its registers. At most 4.
        tiles: usize,
        /// The threads in a subgroup. The kernel is right, though slower, where they are fewer.
        subgroup: usize,
    },
}

impl UpdateKernel {
    /// The kernels that `adapter` should be able to run, the fastest first.
    pub(crate) fn suiting(adapter: &Adapter) -> Vec<Self> {
        let subgroup = adapter.subgroup;
        let is_software = adapter.kind == AdapterKind::Software;
        // lavapipe crashes on cooperative matrices in wider subgroups, and takes long to compile many tiles.
        let sides = if is_software && subgroup != 8 { &[] } else { &adapter.matrix_tiles[..] };
        let tiles = if is_software { 2 } else { 4 };
        let mut kernels: Vec<_> =
            sides.iter().map(|&tile| Self::Cooperative { tile, tiles, subgroup }).collect();
        kernels.push(Self::Tiled);
        kernels
    }

    /// The rows, and the columns, of one workgroup.
    pub(super) fn side(self) -> usize {
        match self {
            Self::Tiled => TILED_SIDE,
            Self::Cooperative { tile, tiles, .. } => 2 * tiles * tile,
        }
    }

    /// The kernel for operands that are packed in `f16`, or else in `f32`.
    pub(super) fn source(self, is_half: bool) -> String {
        let common = include_str!("update.wgsl");
        match self {
            Self::Tiled => {
                let operands = include_str!("update_tiled.wgsl");
                format!("const IS_HALF = {is_half};\n{common}{operands}{TILED_PRODUCT}")
            }
            Self::Cooperative { tile, tiles, subgroup } => {
                let sizes = constants(&[("TILE", tile), ("TILES", tiles), ("THREADS", 4 * subgroup)]);
                let frame = include_str!("update_cooperative.wgsl");
                let multiply = multiply_cooperatively(tile, tiles);
                format!("enable f16;\nenable wgpu_cooperative_matrix;\n{sizes}{common}{frame}{multiply}")
            }
        }
    }
}

impl fmt::Display for UpdateKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tiled => f.pad("tiled"),
            Self::Cooperative { tile, .. } => write!(f, "cooperative {tile}x{tile}x{tile}"),
        }
    }
}

/// The function `multiply` of `update_cooperative.wgsl`. Cooperative matrices cannot form arrays, so it is unrolled.
fn multiply_cooperatively(tile: usize, tiles: usize) -> String {
    let matrix = format!("coop_mat{tile}x{tile}");
    let all_tiles = (0..tiles).flat_map(|row| (0..tiles).map(move |column| (row, column)));
    let mut lines = vec!["fn multiply(corner: vec2<u32>, quarter: vec2<u32>, thread: u32) {".to_owned()];
    for (row, column) in all_tiles.clone() {
        lines.push(format!("    var sum_{row}_{column}: {matrix}<f32, C>;"));
    }

    lines.push("    for (var k = 0u; k < job.depth; k += TILE) {".to_owned());
    for index in 0..tiles {
        let left = format!("&lower[start_of_left(corner, quarter, {index}u) + k]");
        let right = format!("&upper[start_of_right(corner, quarter, {index}u) + k]");
        lines.push(format!("        let left_{index} = coopLoadT<{matrix}<f16, A>>({left}, job.depth);"));
        lines.push(format!("        let right_{index} = coopLoad<{matrix}<f16, B>>({right}, job.depth);"));
    }
    for (row, column) in all_tiles {
        let sum = format!("sum_{row}_{column}");
        lines.push(format!("        {sum} = coopMultiplyAdd(left_{row}, right_{column}, {sum});"));
    }
    lines.push("    }".to_owned());

    for row in 0..tiles {
        for column in 0..tiles {
            let place = format!("&band[start_in_band(quarter, {column}u)]");
            lines.push(format!("    coopStoreT(sum_{row}_{column}, {place}, SIDE);"));
        }
        lines.push(format!("    subtract_band(corner, {row}u, thread);"));
    }
    lines.push("}\n".to_owned());
    lines.join("\n")
}
