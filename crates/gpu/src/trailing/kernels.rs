//! The sources of the solver's kernels.

use super::UpdateKernel;
use crate::kernel::{EACH, HALVES, Kernel};
use crate::{Error, Gpu};

const SLAB: &str = include_str!("slab.wgsl");

const REAL_ENTRY: &str = "
alias Entry = f32;
fn times(a: Entry, b: Entry) -> Entry { return a * b; }
";
const COMPLEX_ENTRY: &str = "
alias Entry = vec2<f32>;
fn times(a: Entry, b: Entry) -> Entry { return a.x * b + a.y * vec2(-b.y, b.x); }
";

pub(super) fn pack(gpu: &Gpu) -> Result<Kernel, Error> {
    gpu.kernel("pack", [include_str!("pack.wgsl"), HALVES].concat())
}

pub(super) fn move_rows(gpu: &Gpu) -> Result<Kernel, Error> {
    gpu.kernel("move rows", [include_str!("move_rows.wgsl"), SLAB, EACH].concat())
}

/// For entries of so many real `parts`.
pub(super) fn solve_rows(gpu: &Gpu, parts: usize) -> Result<Kernel, Error> {
    let entry = if parts == 1 { REAL_ENTRY } else { COMPLEX_ENTRY };
    gpu.kernel("solve rows", [include_str!("solve_rows.wgsl"), entry, EACH].concat())
}

pub(super) fn update(gpu: &Gpu, kernel: UpdateKernel, is_half: bool) -> Result<Kernel, Error> {
    gpu.kernel("update", kernel.source(is_half) + SLAB)
}
