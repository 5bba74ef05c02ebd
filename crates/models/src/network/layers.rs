//! The layers of the three architectures. Stored models fix what they compute, and the names of their weights.

use halfstep_graph::{DType, Error, Graph, Init, Pooling, Tensor};

use super::{Network, Tuning};
use crate::Architecture;

/// The widths of a network's hidden layers.
const HIDDEN: [usize; 2] = [64, 32];
/// More slots than this are added up in groups before a network sees them.
const MOST_VECTORS: usize = 64;

/// The tensors of a network that training needs.
pub(super) struct Layers {
    pub(super) table: Tensor,
    /// The square of each value that was looked up: (batch, slots, dim).
    pub(super) squares: Tensor,
    /// One for each row.
    pub(super) logits: Tensor,
    pub(super) dense: Vec<Parameter>,
}

/// A variable other than the table.
pub(super) struct Parameter {
    pub(super) variable: Tensor,
    /// It starts and moves as if its input were multiplied by this.
    pub(super) scale: f64,
}

impl Layers {
    /// Without a `tuning` the random weights start from zero, for a model's file to replace.
    pub(super) fn new(graph: &mut Graph, network: Network, tuning: Option<Tuning>) -> Result<Self, Error> {
        let batch = network.slice();
        let dim = network.recipe.dim;
        let sizes = network.sizes;
        let mut builder = Builder { graph, network, tuning, batch, dim, ranks: None, dense: Vec::new() };

        let first_values = builder.random(tuning.map_or(0.0, |tuning| tuning.table_bound));
        let graph = &mut *builder.graph;
        let table = graph.variable("table", network.recipe.table, &[sizes.table_rows, dim], first_values)?;
        if network.replicas > 1 {
            graph.shard(table)?;
        }
        let indices = graph.input("indices", DType::I32, &[batch, sizes.slots])?;
        let vectors = if sizes.is_sparse {
            let values = graph.input("values", DType::F32, &[batch, sizes.slots])?;
            graph.look_up(table, indices, Some(values), Pooling::None, Some(0))?
        } else {
            graph.look_up(table, indices, None, Pooling::None, None)?
        };
        let squares = graph.square(vectors)?;
        let logits = match network.recipe.arch {
            Architecture::Fm => builder.factorization_machine(vectors, squares)?,
            Architecture::DeepFm => builder.deep_fm(vectors, squares)?,
            Architecture::Dlrm => builder.dlrm(vectors)?,
        };
        Ok(Self { table, squares, logits, dense: builder.dense })
    }
}

/// `vectors` is (batch, slots, dim), and each architecture gives (batch).
struct Builder<'a> {
    graph: &'a mut Graph,
    network: Network,
    tuning: Option<Tuning>,
    batch: usize,
    dim: usize,
    /// The input with the numbers' ranks, once it is declared.
    ranks: Option<Tensor>,
    dense: Vec<Parameter>,
}

impl Builder<'_> {
    /// The sum over all pairs is half of what the square of the sum has beyond the sum of the squares.
    fn factorization_machine(&mut self, vectors: Tensor, squares: Tensor) -> Result<Tensor, Error> {
        let sum = self.graph.sum(vectors, 1)?;
        let linear = self.linear(sum)?;
        let square_of_sum = self.graph.square(sum)?;
        let squares = self.graph.reshape(squares, &[self.batch, self.network.sizes.slots * self.dim])?;
        let square_of_sum = self.graph.sum(square_of_sum, 1)?;
        let sum_of_squares = self.graph.sum(squares, 1)?;
        let doubled = self.graph.subtract(square_of_sum, sum_of_squares)?;
        let pairs = self.graph.multiply(doubled, 0.5)?;
        self.graph.add(linear, pairs)
    }

    fn deep_fm(&mut self, vectors: Tensor, squares: Tensor) -> Result<Tensor, Error> {
        let shallow = self.factorization_machine(vectors, squares)?;
        let grouped = self.grouped(vectors)?;
        let groups = self.graph.shape(grouped)?[1];
        let mut inputs = vec![self.graph.reshape(grouped, &[self.batch, groups * self.dim])?];
        inputs.extend(self.declare_ranks()?);
        let deep = self.head(inputs)?;
        self.graph.add(shallow, deep)
    }

    fn dlrm(&mut self, vectors: Tensor) -> Result<Tensor, Error> {
        let sum = self.graph.sum(vectors, 1)?;
        let linear = self.linear(sum)?;
        let grouped = self.grouped(vectors)?;
        // Without numbers, the bottom layer takes the sum of the embeddings.
        let bottom_input = self.declare_ranks()?.unwrap_or(sum);
        let bottom = self.layer("bottom", &[bottom_input], self.dim)?;
        let bottom = self.graph.relu(bottom)?;
        let as_vector = self.graph.reshape(bottom, &[self.batch, 1, self.dim])?;
        let all = self.graph.concatenate(&[as_vector, grouped], 1)?;
        let pairs = self.graph.pair_products(all)?;
        let top = self.head(vec![pairs, bottom])?;
        self.graph.add(linear, top)
    }

    /// The bias and the linear part, from the `sum` of the vectors. A feature's weight is one direction of its vector.
    fn linear(&mut self, sum: Tensor) -> Result<Tensor, Error> {
        let unit = Init::fill(1.0 / (self.dim as f64).sqrt());
        let direction = self.parameter("direction", &[self.dim], unit, 1.0)?;
        let bias = self.parameter("bias", &[], Init::ZEROS, 1.0)?;
        let linear = self.graph.matmul(sum, direction)?;
        self.graph.add(linear, bias)
    }

    fn head(&mut self, mut inputs: Vec<Tensor>) -> Result<Tensor, Error> {
        for (index, width) in HIDDEN.into_iter().enumerate() {
            let sums = self.layer(&format!("hidden{index}"), &inputs, width)?;
            inputs = vec![self.graph.relu(sums)?];
        }
        let weights = self.parameter("output", &HIDDEN[1..], self.random(0.1), 1.0)?;
        self.graph.matmul(inputs[0], weights)
    }

    /// A layer on its inputs side by side. Each has its own weights, so they need not be copied together.
    fn layer(&mut self, name: &str, inputs: &[Tensor], width: usize) -> Result<Tensor, Error> {
        let mut lens = Vec::new();
        for &input in inputs {
            lens.push(self.graph.shape(input)?[1]);
        }
        let bound = (6.0 / lens.iter().sum::<usize>() as f64).sqrt();
        let mut sums = self.parameter(&format!("{name}_bias"), &[width], Init::ZEROS, 1.0)?;
        for (index, (&input, len)) in inputs.iter().zip(lens).enumerate() {
            let scale = match self.tuning {
                Some(tuning) if self.ranks == Some(input) => tuning.rank_scale,
                _ => 1.0,
            };
            let first_values = self.random(bound * scale);
            let weights =
                self.parameter(&format!("{name}_weights{index}"), &[len, width], first_values, scale)?;
            let product = self.graph.matmul(input, weights)?;
            sums = self.graph.add(product, sums)?;
        }
        Ok(sums)
    }

    /// At most [`MOST_VECTORS`] vectors for each row, each the sum of some neighbours.
    fn grouped(&mut self, vectors: Tensor) -> Result<Tensor, Error> {
        let slots = self.network.sizes.slots;
        let size = slots.div_ceil(MOST_VECTORS);
        if size == 1 {
            return Ok(vectors);
        }
        let mut padded = vectors;
        if !slots.is_multiple_of(size) {
            let zeros =
                self.graph.constant(DType::F32, &[self.batch, size - slots % size, self.dim], Init::ZEROS)?;
            padded = self.graph.concatenate(&[vectors, zeros], 1)?;
        }
        let groups = self.graph.reshape(padded, &[self.batch, slots.div_ceil(size), size, self.dim])?;
        self.graph.sum(groups, 2)
    }

    /// The input with the numbers' ranks, if there are numbers.
    fn declare_ranks(&mut self) -> Result<Option<Tensor>, Error> {
        let numbers = self.network.sizes.numbers;
        if numbers > 0 {
            self.ranks = Some(self.graph.input("numbers", DType::F32, &[self.batch, numbers])?);
        }
        Ok(self.ranks)
    }

    fn parameter(&mut self, name: &str, shape: &[usize], init: Init, scale: f64) -> Result<Tensor, Error> {
        let variable = self.graph.variable(name, DType::F32, shape, init)?;
        self.dense.push(Parameter { variable, scale });
        Ok(variable)
    }

    fn random(&self, bound: f64) -> Init {
        let seed = self.network.recipe.seed.wrapping_mul(1 << 8).wrapping_add(self.dense.len() as u64);
        if self.tuning.is_some() { Init::uniform(bound, seed) } else { Init::ZEROS }
    }
}
