//! The click models as graphs, and the calls of their programs.

use halfstep_graph::{
    Binding, DType, Engine, Error, Executable, Graph, Init, Optimizer, Pooling, Rule, Tensor,
};
use halfstep_kernels::embedding::Decay;
use serde::{Deserialize, Serialize};

use crate::Architecture;
use crate::data::{Batch, Sizes};
use crate::options::Recipe;

/// The widths of a network's hidden layers.
const HIDDEN: [usize; 2] = [64, 32];
/// More slots than this are added up in groups before a network sees them.
const MOST_VECTORS: usize = 64;
/// The first values of the table lie within this.
const FIRST_BOUND: f64 = 0.03;
/// Adagrad's eps. It is about the gradient of a few rows, so that a category met twice takes no full step.
const CAUTION: f64 = 1.0;
/// Adam's rate for the other weights as a share of the table's, and their decoupled decay.
const DENSE: (f64, f64) = (0.04, 0.5);

/// All that decides a graph.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Network {
    pub(crate) recipe: Recipe,
    pub(crate) sizes: Sizes,
    /// Each takes its slice of every batch, and holds its shard of the table.
    pub(crate) replicas: usize,
}

impl Network {
    /// The rows of a batch that one replica takes.
    pub(crate) fn slice(&self) -> usize {
        self.recipe.batch.div_ceil(self.replicas)
    }

    /// Adds the program `predict` and, if the graph is `for_training`, the program `train`.
    pub(crate) fn build(&self, graph: &mut Graph, for_training: bool) -> Result<(), Error> {
        let (Recipe { arch, table, dim, lr, l2, seed, .. }, Sizes { table_rows, slots, is_sparse, .. }) =
            (self.recipe, self.sizes);
        let (batch, is_shared) = (self.slice(), self.replicas > 1);
        let mut model = Builder { graph, network: *self, for_training, dense: Vec::new() };
        let table = model.graph.variable("table", table, &[table_rows, dim], model.random(FIRST_BOUND))?;
        if is_shared {
            model.graph.shard(table)?;
        }
        let indices = model.graph.input("indices", DType::I32, &[batch, slots])?;
        let values =
            is_sparse.then(|| model.graph.input("values", DType::F32, &[batch, slots])).transpose()?;
        let vectors = model.graph.look_up(table, indices, values, Pooling::None, is_sparse.then_some(0))?;
        let squares = model.graph.square(vectors)?;
        let logits = match arch {
            Architecture::Fm => model.factorization_machine(vectors, squares)?,
            Architecture::DeepFm => model.deep_fm(vectors, squares)?,
            Architecture::Dlrm => model.dlrm(vectors)?,
        };
        let Builder { graph, dense, .. } = model;
        let scores = graph.sigmoid(logits)?;
        let read = graph.read("scores", scores)?;
        graph.program("predict", read)?;
        graph.note(key(for_training), &serde_json::to_string(self).expect("numbers and names serialise"));
        if !for_training {
            return Ok(());
        }

        // The rows that fill up the last batch have a mask of zero.
        let (labels, mask) =
            (graph.input("labels", DType::F32, &[batch])?, graph.input("mask", DType::F32, &[batch])?);
        let (if_negative, credit) = (graph.softplus(logits)?, graph.multiply(logits, labels)?);
        let losses = graph.subtract(if_negative, credit)?;
        let loss = graph.matmul(losses, mask)?;
        // Each use of an embedding pays its share of one penalty for an epoch, as under a Gaussian prior.
        let shares = graph.input("shares", DType::F32, &[batch, slots, 1])?;
        let penalties = graph.multiply(squares, shares)?;
        let penalty = graph.sum(penalties, None)?;
        let penalty = graph.multiply(penalty, l2)?;
        let objective = graph.add(loss, penalty)?;

        let pace = graph.input("pace", DType::F32, &[])?;
        let (of_table, of_dense) = (graph.multiply(pace, lr)?, graph.multiply(pace, lr * DENSE.0)?);
        let gradients = graph.gradients(objective, &[&[table], &dense[..]].concat())?;
        let of_all = |graph: &mut Graph, own| if is_shared { graph.all_reduce(own) } else { Ok(own) };
        let loss = of_all(graph, loss)?;
        let mut step = graph.read("loss", loss)?.and(graph.descend(
            table,
            gradients[0],
            &Optimizer::new(Rule::RowwiseAdagrad, of_table).eps(CAUTION).seed(seed),
        )?);
        for (&variable, &gradient) in dense.iter().zip(&gradients[1..]) {
            let gradient = of_all(graph, gradient)?;
            step = step.and(graph.descend(
                variable,
                gradient,
                &Optimizer::new(Rule::Adam, of_dense).weight_decay(Decay::Decoupled, DENSE.1),
            )?);
        }
        let uses_numbers = self.uses_numbers().then_some("numbers");
        for name in ["indices", "labels", "mask", "shares", "scores"]
            .into_iter()
            .chain(is_sparse.then_some("values"))
            .chain(uses_numbers)
        {
            graph.per_replica(name)?;
        }
        graph.program("train", step)
    }

    /// The network of an executable that `build` made in the same way.
    pub(crate) fn of(executable: &Executable, for_training: bool) -> Result<Self, crate::Error> {
        let own = executable.note(key(for_training)).and_then(|text| serde_json::from_str(text).ok());
        own.ok_or_else(|| {
            crate::Error::Option(format!("the executable was not compiled by {}", key(for_training)))
        })
    }

    /// Takes one step at `pace` times the learning rates, and returns the sum of the rows' losses before it.
    pub(crate) fn train(&self, engine: &mut Engine<'_>, batch: &Batch, pace: f32) -> Result<f32, Error> {
        let mut loss = 0.0;
        let own = [
            Binding::input("labels", &batch.labels),
            Binding::input("mask", &batch.mask),
            Binding::input("shares", &batch.shares),
            Binding::input_scalar("pace", &pace),
            Binding::output_scalar("loss", &mut loss),
        ];
        engine.run("train", &mut self.features(batch).chain(own).collect::<Vec<_>>())?;
        Ok(loss)
    }

    /// The probability of each of the batch's rows, kept above 0 and below 1.
    pub(crate) fn predict(&self, engine: &mut Engine<'_>, batch: &Batch) -> Result<Vec<f32>, crate::Error> {
        let mut scores = vec![0f32; batch.labels.len()];
        engine.run(
            "predict",
            &mut self.features(batch).chain([Binding::output("scores", &mut scores)]).collect::<Vec<_>>(),
        )?;
        let kept = |score: &f32| (!score.is_nan()).then(|| score.clamp(1e-12, 1f32.next_down()));
        scores[..batch.rows].iter().map(kept).collect::<Option<_>>().ok_or(crate::Error::NoScore)
    }

    fn uses_numbers(&self) -> bool {
        self.sizes.numbers > 0 && self.recipe.arch != Architecture::Fm
    }

    fn features<'a>(&self, batch: &'a Batch) -> impl Iterator<Item = Binding<'a>> {
        let values = self.sizes.is_sparse.then(|| Binding::input("values", &batch.values));
        let numbers = self.uses_numbers().then(|| Binding::input("numbers", &batch.numbers));
        [Some(Binding::input("indices", &batch.indices)), values, numbers].into_iter().flatten()
    }
}

fn key(for_training: bool) -> &'static str {
    if for_training { "train" } else { "predict" }
}

/// `vectors` is (batch, slots, dim), and each model gives (batch).
struct Builder<'a> {
    graph: &'a mut Graph,
    network: Network,
    for_training: bool,
    dense: Vec<Tensor>,
}

impl Builder<'_> {
    /// The sum over all pairs is half of what the square of the sum has beyond the sum of the squares.
    fn factorization_machine(&mut self, vectors: Tensor, squares: Tensor) -> Result<Tensor, Error> {
        let (linear, sum) = self.linear(vectors)?;
        let (batch, dim) = self.batch_and_dim();
        let (of_sum, of_each) =
            (self.graph.square(sum)?, self.graph.reshape(squares, &[batch, self.network.sizes.slots * dim])?);
        let (of_sum, of_each) = (self.graph.sum(of_sum, 1)?, self.graph.sum(of_each, 1)?);
        let doubled = self.graph.subtract(of_sum, of_each)?;
        let pairs = self.graph.multiply(doubled, 0.5)?;
        self.graph.add(linear, pairs)
    }

    fn deep_fm(&mut self, vectors: Tensor, squares: Tensor) -> Result<Tensor, Error> {
        let (shallow, grouped) = (self.factorization_machine(vectors, squares)?, self.grouped(vectors)?);
        let shape = self.graph.shape(grouped)?.to_vec();
        let inputs = [Some(self.graph.reshape(grouped, &[shape[0], shape[1] * shape[2]])?), self.numbers()?];
        let deep = self.head(&inputs.into_iter().flatten().collect::<Vec<_>>())?;
        self.graph.add(shallow, deep)
    }

    fn dlrm(&mut self, vectors: Tensor) -> Result<Tensor, Error> {
        let ((batch, dim), (linear, sum), grouped) =
            (self.batch_and_dim(), self.linear(vectors)?, self.grouped(vectors)?);
        // Without numbers, the sum of the embeddings stands in for them.
        let numbers = self.numbers()?.unwrap_or(sum);
        let bottom = self.layer("bottom", &[numbers], dim)?;
        let bottom = self.graph.relu(bottom)?;
        let as_vector = self.graph.reshape(bottom, &[batch, 1, dim])?;
        let all = self.graph.concatenate(&[as_vector, grouped], 1)?;
        let pairs = self.graph.pair_products(all)?;
        let top = self.head(&[pairs, bottom])?;
        self.graph.add(linear, top)
    }

    /// The bias and the linear part, and the sum of the vectors. A feature's weight is one direction of its vector.
    fn linear(&mut self, vectors: Tensor) -> Result<(Tensor, Tensor), Error> {
        let (dim, sum) = (self.network.recipe.dim, self.graph.sum(vectors, 1)?);
        let (direction, bias) = (
            self.parameter("direction", &[dim], Init::fill(1.0 / (dim as f64).sqrt()))?,
            self.parameter("bias", &[], Init::ZEROS)?,
        );
        let linear = self.graph.matmul(sum, direction)?;
        Ok((self.graph.add(linear, bias)?, sum))
    }

    fn head(&mut self, inputs: &[Tensor]) -> Result<Tensor, Error> {
        let mut inputs = inputs.to_vec();
        for (index, width) in HIDDEN.into_iter().enumerate() {
            let sums = self.layer(&format!("hidden{index}"), &inputs, width)?;
            inputs = vec![self.graph.relu(sums)?];
        }
        let weights = self.parameter("output", &HIDDEN[1..], self.random(0.1))?;
        self.graph.matmul(inputs[0], weights)
    }

    /// Of its inputs side by side. Each has its own weights, so they need not be copied together.
    fn layer(&mut self, name: &str, inputs: &[Tensor], width: usize) -> Result<Tensor, Error> {
        let lens =
            inputs.iter().map(|&input| Ok(self.graph.shape(input)?[1])).collect::<Result<Vec<_>, Error>>()?;
        let (bound, mut sums) = (
            (6.0 / lens.iter().sum::<usize>() as f64).sqrt(),
            self.parameter(&format!("{name}_bias"), &[width], Init::ZEROS)?,
        );
        for (index, (&input, len)) in inputs.iter().zip(lens).enumerate() {
            let weights =
                self.parameter(&format!("{name}_weights{index}"), &[len, width], self.random(bound))?;
            let product = self.graph.matmul(input, weights)?;
            sums = self.graph.add(product, sums)?;
        }
        Ok(sums)
    }

    fn grouped(&mut self, vectors: Tensor) -> Result<Tensor, Error> {
        let ((batch, dim), slots) = (self.batch_and_dim(), self.network.sizes.slots);
        let (size, mut whole) = (slots.div_ceil(MOST_VECTORS), vectors);
        if !slots.is_multiple_of(size) {
            let zeros = self.graph.constant(DType::F32, &[batch, size - slots % size, dim], Init::ZEROS)?;
            whole = self.graph.concatenate(&[vectors, zeros], 1)?;
        }
        let groups = self.graph.reshape(whole, &[batch, slots.div_ceil(size), size, dim])?;
        if size == 1 { Ok(vectors) } else { self.graph.sum(groups, 2) }
    }

    fn numbers(&mut self) -> Result<Option<Tensor>, Error> {
        let shape = [self.network.slice(), self.network.sizes.numbers];
        (shape[1] > 0).then(|| self.graph.input("numbers", DType::F32, &shape)).transpose()
    }

    fn batch_and_dim(&self) -> (usize, usize) {
        (self.network.slice(), self.network.recipe.dim)
    }

    fn parameter(&mut self, name: &str, shape: &[usize], init: Init) -> Result<Tensor, Error> {
        self.graph.variable(name, DType::F32, shape, init).inspect(|&variable| self.dense.push(variable))
    }

    /// A model's file replaces the first values, so for prediction none are drawn.
    fn random(&self, bound: f64) -> Init {
        let seed = self.network.recipe.seed.wrapping_mul(1 << 8).wrapping_add(self.dense.len() as u64);
        if self.for_training { Init::uniform(bound, seed) } else { Init::ZEROS }
    }
}
