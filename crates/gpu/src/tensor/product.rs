//! Products of matrices, and of all pairs among a few vectors.

use halfstep_kernels::Reduction;

use super::{Operation, Tensor};
use crate::kernel::{EACH, LONGEST_LOOP, TILED_PRODUCT, TILED_SIDE, constants};
use crate::{Error, Gpu};

/// A small result has too few workgroups to fill a device, so a long depth is cut into shares of about this length.
/// It is a whole number of the kernel's sweeps.
const DEPTH_OF_SHARE: usize = 512;
/// The most values in the products of all shares together.
const MOST_PARTIAL_VALUES: usize = 1 << 22;

impl Operation {
    /// Sets the contiguous `result` to A·B, in `f32` or `f64`. Both have two axes.
    pub fn product(gpu: &Gpu, a: &Tensor, b: &Tensor, result: &Tensor) -> Result<Self, Error> {
        result.number.require(gpu, "product")?;
        let depth = a.axes[1].0;
        let len = result.count();
        let room = MOST_PARTIAL_VALUES.min(gpu.adapter().binding_bytes as usize / result.number.bytes());
        let depth_of_share = depth.div_ceil((room / len).max(1)).next_multiple_of(DEPTH_OF_SHARE);
        let shares = depth.div_ceil(depth_of_share);
        if shares == 1 {
            return Self::product_in_shares(gpu, a, b, depth_of_share, result);
        }
        let partial = Tensor::zeros(gpu, "a product's scratch", result.number, shares * len)?;
        let first = Self::product_in_shares(gpu, a, b, depth_of_share, &partial)?;
        Ok(first.then(Self::reduce(gpu, Reduction::Sum, &partial, [1, shares, len], result)?))
    }

    fn product_in_shares(
        gpu: &Gpu,
        a: &Tensor,
        b: &Tensor,
        depth_of_share: usize,
        result: &Tensor,
    ) -> Result<Self, Error> {
        let (rows, _) = a.axes[0];
        let (depth, a_stride) = a.axes[1];
        let (_, b_stride) = b.axes[0];
        let (columns, _) = b.axes[1];
        let source = [
            format!("alias Real = {};\n", result.number.computed_as()),
            constants(&[
                ("ROWS", rows),
                ("COLUMNS", columns),
                ("DEPTH", depth),
                ("DEPTH_OF_SHARE", depth_of_share),
            ]),
            format!("const LEFT_BY_DEPTH = {};\nconst RIGHT_BY_DEPTH = {};\n", a_stride == 1, b_stride == 1),
            a.matrix_reader("a", 0),
            b.matrix_reader("b", 1),
            result.flattened().writer("result", 2, "Real"),
            [include_str!("product.wgsl"), TILED_PRODUCT].concat(),
        ];
        let kernel = gpu.kernel("product", source.concat())?;
        let groups =
            rows.div_ceil(TILED_SIDE) * columns.div_ceil(TILED_SIDE) * depth.div_ceil(depth_of_share);
        let launch = kernel.on_groups(gpu, &[&a.buffer, &b.buffer, &result.buffer], &[], groups);
        Ok(Self { launches: vec![launch] })
    }

    /// The products of the pairs in the contiguous `sets`, of the shape (sets, vectors, dim). With the `gradient` by
    /// those products, it gives the gradient by the sets instead.
    pub fn pairs(
        gpu: &Gpu,
        sets: &Tensor,
        gradient: Option<&Tensor>,
        result: &Tensor,
    ) -> Result<Self, Error> {
        result.number.require(gpu, "product of pairs")?;
        let (vectors, _) = sets.axes[1];
        let (dim, _) = sets.axes[2];
        let mut source = [
            format!("alias Real = {};\n", result.number.computed_as()),
            constants(&[("VECTORS", vectors), ("DIM", dim), ("COUNT", result.count())]),
            sets.flattened().reader("sets", 0, "Real"),
            result.flattened().writer("result", 1, "Real"),
            ["fn count() -> u32 { return COUNT; }\n", include_str!("pairs.wgsl"), EACH].concat(),
        ]
        .concat();
        let mut buffers = vec![&sets.buffer, &result.buffer];
        let mut terms = dim;
        if let Some(gradient) = gradient {
            source += &gradient.flattened().reader("gradient", 2, "Real");
            source += include_str!("pair_gradient.wgsl");
            buffers.push(&gradient.buffer);
            terms = vectors;
        } else {
            source += include_str!("pair_products.wgsl");
        }
        let kernel = gpu.kernel("pairs", source)?;
        let launch = |first: usize| {
            kernel.on_each(gpu, &buffers, &[first, terms.min(first + LONGEST_LOOP)], result.count())
        };
        Ok(Self { launches: (0..terms).step_by(LONGEST_LOOP).map(launch).collect() })
    }
}
