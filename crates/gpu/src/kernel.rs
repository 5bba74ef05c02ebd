//! Compiled kernels, and launches of them.

use std::sync::Arc;

use crate::{Buffer, Gpu, driver};

/// The entry point of a kernel that runs `run(index)` for each index below `count()`.
pub(crate) const EACH: &str = include_str!("each.wgsl");
/// Conversions between `f32` and the 16-bit formats.
pub(crate) const HALVES: &str = include_str!("halves.wgsl");
/// The entry point of a product from plain multiply-adds.
pub(crate) const TILED_PRODUCT: &str = include_str!("tiled_product.wgsl");
/// The rows and columns of the product that one workgroup of [`TILED_PRODUCT`] computes.
pub(crate) const TILED_SIDE: usize = 64;
/// The most turns of a loop whose length follows a user's sizes. Longer work takes several launches, since one slow
/// thread holds up its whole launch, and a system resets a GPU whose launch runs for seconds.
pub(crate) const LONGEST_LOOP: usize = 1024;

/// The threads in a workgroup of [`EACH`].
const EACH_THREADS: usize = 64;
/// The most workgroups along one axis of a launch, on any adapter.
const MOST_GROUPS: usize = 65_535;

#[derive(Clone)]
pub(crate) struct Kernel(pub(crate) Arc<driver::Pipeline>);

/// A kernel with its buffers, its parameters and its number of workgroups.
pub(crate) struct Launch {
    pub(crate) kernel: Kernel,
    pub(crate) bindings: driver::Bindings,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) parameters: Vec<u32>,
    /// The workgroups are numbered row after row, and the last row may have spare ones.
    pub(crate) groups: [u32; 3],
}

impl Kernel {
    /// `buffers` and `parameters` are in the order in which the source declares them.
    pub(crate) fn on_groups(
        &self,
        gpu: &Gpu,
        buffers: &[&Buffer],
        parameters: &[usize],
        groups: usize,
    ) -> Launch {
        let raw: Vec<_> = buffers.iter().map(|buffer| buffer.raw()).collect();
        let rows = groups.div_ceil(MOST_GROUPS).max(1);
        Launch {
            kernel: self.clone(),
            bindings: gpu.driver().bind(&self.0, &raw),
            buffers: buffers.iter().map(|&buffer| buffer.clone()).collect(),
            parameters: parameters.iter().map(|&parameter| word(parameter)).collect(),
            groups: [word(groups.div_ceil(rows)), word(rows), 1],
        }
    }

    /// A launch of an [`EACH`] kernel for so many indices.
    pub(crate) fn on_each(
        &self,
        gpu: &Gpu,
        buffers: &[&Buffer],
        parameters: &[usize],
        count: usize,
    ) -> Launch {
        self.on_groups(gpu, buffers, parameters, count.div_ceil(EACH_THREADS))
    }
}

/// A size or an index as kernels take it.
pub(crate) fn word(value: usize) -> u32 {
    u32::try_from(value).expect("no buffer has 2³² values")
}

/// Declares WGSL constants of type `u32`.
pub(crate) fn constants(values: &[(&str, usize)]) -> String {
    values.iter().map(|(name, value)| format!("const {name} = {value}u;\n")).collect()
}
