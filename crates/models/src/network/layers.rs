//! The layers of the three architectures. Stored models fix what they compute, and the names of their weights.

use halfstep_graph::{DType, Error, Graph, Init, Pooling, Tensor};

use super::{Network, Tuning};
use crate::Architecture;
use crate::data::Shape;

/// The widths of a network's hidden layers.
pub(crate) const HIDDEN: [usize; 2] = [64, 32];
/// More vectors than this are added up in groups before a network sees them.
pub(crate) const MOST_VECTORS: usize = 64;

pub(crate) const TABLE: &str = "table";
pub(crate) const PAIR_TABLE: &str = "pair_table";
pub(crate) const PAIR_BIAS: &str = "pair_bias";
/// The weights of the logit of the embeddings and of that of the pairs. No gradient changes them.
pub(crate) const BLEND: &str = "blend";

/// Where the weights of a graph come from.
#[derive(Clone, Copy)]
pub(super) enum Weights {
    /// Variables with random first values.
    Trained(Tuning),
    /// Variables of zeros, for a model's file to replace.
    Restored,
    /// Inputs.
    Lent,
}

/// The tensors of a network that its programs need.
pub(super) struct Layers {
    /// The square of each value that was looked up in the table. Its last axis is that of an embedding.
    pub(super) squares: Tensor,
    /// One for each row.
    pub(super) logits: Tensor,
    pub(super) parts: Option<Parts>,
    /// The logits of those parts: (rows, 2).
    pub(super) side_by_side: Option<Tensor>,
    pub(super) parameters: Vec<Parameter>,
}

/// The two parts of a model with pairs.
pub(super) struct Parts {
    /// Those of the embeddings and those of the pairs.
    pub(super) logits: [Tensor; 2],
    pub(super) squares_of_pairs: Tensor,
}

/// Weights that are trained.
pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) values: Tensor,
    pub(super) role: Role,
    /// For a table, the rows that a batch takes from it.
    pub(super) looked_up: Option<Tensor>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Embeddings,
    Pairs,
    /// It starts and moves as if its input were multiplied by `scale`.
    Dense {
        scale: f64,
    },
}

impl Layers {
    pub(super) fn new(
        graph: &mut Graph,
        network: Network,
        shape: Shape,
        weights: Weights,
    ) -> Result<Self, Error> {
        let dim = network.recipe.dim;
        let mut builder =
            Builder { graph, network, weights, batch: shape.rows, dim, ranks: None, parameters: Vec::new() };
        let Embedded { vectors, squares_of_vectors, squares } = builder.embed(shape)?;
        let of_embeddings = match network.recipe.arch {
            Architecture::Fm => builder.factorization_machine(vectors, squares_of_vectors)?,
            Architecture::DeepFm => builder.deep_fm(vectors, squares_of_vectors)?,
            Architecture::Dlrm => builder.dlrm(vectors)?,
        };
        if network.sizes.pair_bits == 0 {
            return Ok(Self {
                squares,
                logits: of_embeddings,
                parts: None,
                side_by_side: None,
                parameters: builder.parameters,
            });
        }
        let (of_pairs, squares_of_pairs) = builder.pairs()?;
        let parts = Parts { logits: [of_embeddings, of_pairs], squares_of_pairs };
        let blend = builder.weight(BLEND, DType::F32, &[2], Init::ZEROS)?;
        let graph = &mut *builder.graph;
        let columns =
            [graph.reshape(of_embeddings, &[shape.rows, 1])?, graph.reshape(of_pairs, &[shape.rows, 1])?];
        let side_by_side = graph.concatenate(&columns, 1)?;
        let logits = graph.matmul(side_by_side, blend)?;
        Ok(Self {
            squares,
            logits,
            parts: Some(parts),
            side_by_side: Some(side_by_side),
            parameters: builder.parameters,
        })
    }

    /// Those of all weights.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .chain(self.parts.as_ref().map(|_| BLEND))
    }
}

/// The embeddings of a batch.
struct Embedded {
    /// One for each slot and bag of each row: (batch, vectors, dim).
    vectors: Tensor,
    /// In the same shape, the sum of the squares of the embeddings in each.
    squares_of_vectors: Tensor,
    /// The square of each embedding.
    squares: Tensor,
}

/// `vectors` is (batch, vectors, dim), and each architecture gives (batch).
struct Builder<'a> {
    graph: &'a mut Graph,
    network: Network,
    weights: Weights,
    batch: usize,
    dim: usize,
    /// The input with the numbers' ranks, once it is declared.
    ranks: Option<Tensor>,
    parameters: Vec<Parameter>,
}

impl Builder<'_> {
    fn embed(&mut self, shape: Shape) -> Result<Embedded, Error> {
        let sizes = self.network.sizes;
        let bound = if let Weights::Trained(tuning) = self.weights { tuning.table_bound } else { 0.0 };
        let table = self.table(TABLE, [sizes.table_rows, self.dim], self.random(bound))?;
        let lookups = if sizes.bags > 0 { vec![shape.lookups(sizes)] } else { vec![self.batch, sizes.slots] };
        let graph = &mut *self.graph;
        let indices = graph.input("indices", DType::I32, &lookups)?;
        let looked_up = if sizes.is_positional {
            let values = graph.input("values", DType::F32, &lookups)?;
            graph.look_up(table, indices, Some(values), Pooling::None, Some(0))?
        } else {
            graph.look_up(table, indices, None, Pooling::None, None)?
        };
        self.parameters.push(Parameter {
            name: TABLE.to_owned(),
            values: table,
            role: Role::Embeddings,
            looked_up: Some(looked_up),
        });
        if sizes.bags == 0 {
            let squares = graph.square(looked_up)?;
            return Ok(Embedded { vectors: looked_up, squares_of_vectors: squares, squares });
        }

        // The entries of all rows are in one list, so a row costs its own length.
        let values = graph.input("values", DType::F32, &[lookups[0], 1])?;
        let places = graph.input("places", DType::I32, &lookups)?;
        let weighted = graph.multiply(looked_up, values)?;
        let squares = graph.square(weighted)?;
        let count = sizes.slots + sizes.bags;
        let mut pool = |each: Tensor| {
            let sums = graph.sum_by_index(each, places, self.batch * count)?;
            graph.reshape(sums, &[self.batch, count, self.dim])
        };
        Ok(Embedded { vectors: pool(weighted)?, squares_of_vectors: pool(squares)?, squares })
    }

    /// The logits of a linear model on the pairs, and the squares of their weights.
    fn pairs(&mut self) -> Result<(Tensor, Tensor), Error> {
        let sizes = self.network.sizes;
        let table = self.table(PAIR_TABLE, [1 << sizes.pair_bits, 1], Init::ZEROS)?;
        let indices = self.graph.input("pairs", DType::I32, &[self.batch * sizes.pairs()])?;
        let looked_up = self.graph.look_up(table, indices, None, Pooling::None, None)?;
        let name = PAIR_TABLE.to_owned();
        self.parameters.push(Parameter {
            name,
            values: table,
            role: Role::Pairs,
            looked_up: Some(looked_up),
        });
        let bias = self.parameter(PAIR_BIAS, &[], Init::ZEROS, 1.0)?;
        let of_rows = self.graph.reshape(looked_up, &[self.batch, sizes.pairs()])?;
        let sums = self.graph.sum(of_rows, 1)?;
        Ok((self.graph.add(sums, bias)?, self.graph.square(looked_up)?))
    }

    /// The sum over all pairs is half of what the square of the sum has beyond the sum of the squares.
    fn factorization_machine(&mut self, vectors: Tensor, squares: Tensor) -> Result<Tensor, Error> {
        let sum = self.graph.sum(vectors, 1)?;
        let linear = self.linear(sum)?;
        let square_of_sum = self.graph.square(sum)?;
        let squares = self.graph.reshape(squares, &[self.batch, self.vectors() * self.dim])?;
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
            let scale = match self.weights {
                Weights::Trained(tuning) if self.ranks == Some(input) => tuning.rank_scale,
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
        let slots = self.vectors();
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

    /// Those that each row has.
    fn vectors(&self) -> usize {
        self.network.sizes.slots + self.network.sizes.bags
    }

    fn parameter(&mut self, name: &str, shape: &[usize], init: Init, scale: f64) -> Result<Tensor, Error> {
        let values = self.weight(name, DType::F32, shape, init)?;
        self.parameters.push(Parameter {
            name: name.to_owned(),
            values,
            role: Role::Dense { scale },
            looked_up: None,
        });
        Ok(values)
    }

    fn table(&mut self, name: &str, shape: [usize; 2], init: Init) -> Result<Tensor, Error> {
        let table = self.weight(name, self.network.recipe.table, &shape, init)?;
        if self.network.replicas > 1 {
            self.graph.shard(table)?;
        }
        Ok(table)
    }

    fn weight(&mut self, name: &str, dtype: DType, shape: &[usize], init: Init) -> Result<Tensor, Error> {
        match self.weights {
            Weights::Trained(_) => self.graph.variable(name, dtype, shape, init),
            Weights::Restored => self.graph.variable(name, dtype, shape, Init::ZEROS),
            Weights::Lent => self.graph.input(name, dtype, shape),
        }
    }

    fn random(&self, bound: f64) -> Init {
        let dense = self.parameters.len().saturating_sub(1);
        Init::uniform(bound, self.network.recipe.seed.wrapping_mul(1 << 8).wrapping_add(dense as u64))
    }
}
