//! Sums and maxima along an axis, as a tree.

use halfstep_kernels::Reduction;

use super::formula::functions;
use super::{Operation, Tensor};
use crate::kernel::constants;
use crate::{Error, Gpu};

/// The most values that one thread combines.
const FAN_IN: usize = 64;

impl Operation {
    /// Reduces the contiguous `source`, of the shape `[outer, len, inner]`, along its middle axis.
    pub fn reduce(
        gpu: &Gpu,
        reduction: Reduction,
        source: &Tensor,
        [outer, len, inner]: [usize; 3],
        result: &Tensor,
    ) -> Result<Self, Error> {
        source.number.require(gpu, "reduction")?;
        let shares = len.div_ceil(FAN_IN);
        if shares == 1 {
            return Self::reduce_to_shares(gpu, reduction, source, [len, 1, inner], result);
        }
        let partial = Tensor::zeros(gpu, "a reduction's scratch", source.number, outer * shares * inner)?;
        let first = Self::reduce_to_shares(gpu, reduction, source, [len, shares, inner], &partial)?;
        Ok(first.then(Self::reduce(gpu, reduction, &partial, [outer, shares, inner], result)?))
    }

    /// One level of the tree, which leaves so many `shares` of an axis of length `len`.
    fn reduce_to_shares(
        gpu: &Gpu,
        reduction: Reduction,
        source: &Tensor,
        [len, shares, inner]: [usize; 3],
        result: &Tensor,
    ) -> Result<Self, Error> {
        let function = match reduction {
            Reduction::Sum => "of_add",
            Reduction::Max => "of_maximum",
        };
        let code = [
            functions(source.number),
            constants(&[("LEN", len), ("SHARES", shares), ("INNER", inner)]),
            source.flattened().reader("source", 0, "Real"),
            result.flattened().writer("result", 1, "Real"),
            format!("fn combined(x: Real, y: Real) -> Real {{ return {function}(x, y); }}\n"),
            include_str!("reduce.wgsl").to_owned(),
        ];
        Self::each(gpu, "reduction", &code.concat(), &[&source.buffer, &result.buffer], result.count())
    }
}
