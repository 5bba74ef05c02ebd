//! The primitive operations, and the handles that users hold.

use std::ops::Range;

use halfstep_hpl::Benchmark;
use halfstep_kernels::Reduction;
use halfstep_kernels::elementwise::{Binary, Unary};
use serde::{Deserialize, Serialize};

use crate::DType;

/// A tensor of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub(super) graph: u32,
    pub(super) index: usize,
}

/// A tensor, or a number that takes the type of the tensor beside it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Operand {
    Tensor(Tensor),
    Number(f64),
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<f64> for Operand {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

/// What a look-up does with the rows that the last axis of its indices names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pooling {
    /// Adds them up.
    Sum,
    /// Takes their mean.
    Mean,
    /// Keeps them apart.
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Variable(usize),
    Input(usize),
    Fill(f64),
    Unary(Unary),
    /// Of two tensors with one shape.
    Binary(Binary),
    Cast,
    Reshape,
    Broadcast,
    /// The axis of the input that each axis of the result is.
    Permute(Vec<usize>),
    Slice(usize, Range<usize>),
    /// With the place along the axis at which each input starts.
    Concatenate {
        axis: usize,
        starts: Vec<usize>,
    },
    /// The axis stays, with length one.
    Reduce(Reduction, usize),
    Product,
    /// Of sets of vectors. With the gradient by its result as a second input, the gradient by them.
    Pairs,
    /// Of a table, indices and perhaps weights. With the padding row.
    LookUp(Pooling, Option<usize>),
    /// A look-up's gradient by its table. Of the gradient by its result, its indices and perhaps its weights.
    Scatter(Pooling, Option<usize>),
    Solve(usize),
    Benchmark(Benchmark),
    AllReduce,
    /// The number of replicas.
    Replicas,
    StopGradient,
}

impl Op {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Variable(_) => "variable",
            Self::Input(_) => "input",
            Self::Fill(_) => "fill",
            Self::Unary(function) => function.name(),
            Self::Binary(function) => function.name(),
            Self::Cast => "cast",
            Self::Reshape => "reshape",
            Self::Broadcast => "broadcast",
            Self::Permute(_) => "permute",
            Self::Slice(..) => "slice",
            Self::Concatenate { .. } => "concatenate",
            Self::Reduce(Reduction::Sum, _) => "sum",
            Self::Reduce(Reduction::Max, _) => "max",
            Self::Product => "matmul",
            Self::Pairs => "pair_products",
            Self::LookUp(..) | Self::Scatter(..) => "look_up",
            Self::Solve(_) => "solve",
            Self::Benchmark(_) => "benchmark",
            Self::AllReduce => "all_reduce",
            Self::Replicas => "replicas",
            Self::StopGradient => "stop_gradient",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) inputs: Vec<usize>,
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
}

impl Node {
    /// The number of the variable or constant that it is.
    pub(crate) fn variable(&self) -> Option<usize> {
        if let Op::Variable(index) = self.op { Some(index) } else { None }
    }

    /// The positions and the numbers of the inputs to which its gradient flows. In the others it is constant, apart
    /// from jumps.
    pub(super) fn differentiable_inputs(&self) -> impl Iterator<Item = (usize, usize)> {
        let count = match self.op {
            _ if self.dtype.is_integer() => 0,
            Op::StopGradient | Op::Binary(Binary::Greater | Binary::Equal) => 0,
            Op::Binary(Binary::Gate) => 1,
            _ => self.inputs.len(),
        };
        self.inputs[..count].iter().copied().enumerate()
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }
}
