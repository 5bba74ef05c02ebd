//! The click models as graphs, and the calls of their programs.

mod description;
mod layers;
mod tuning;

use halfstep_graph::{Binding, DType, Engine, Error, Graph, Optimizer, Rule, Tensor};
use halfstep_io::records::room;
use halfstep_kernels::embedding::Decay;

pub(crate) use self::description::Network;
use self::layers::Layers;
pub(crate) use self::tuning::Tuning;
use crate::data::Batch;
use crate::options::Recipe;
use crate::{Architecture, stored};

impl Network {
    /// Adds the program `predict` and, with a `tuning`, the program `train`.
    pub(crate) fn build(&self, graph: &mut Graph, tuning: Option<Tuning>) -> Result<(), Error> {
        let layers = Layers::new(graph, *self, tuning)?;
        let scores = graph.sigmoid(layers.logits)?;
        let read = graph.read("scores", scores)?;
        graph.program("predict", read)?;
        stored::network::write_note(graph, *self, tuning);
        match tuning {
            Some(tuning) => self.add_training(graph, &layers, tuning),
            None => Ok(()),
        }
    }

    fn add_training(&self, graph: &mut Graph, layers: &Layers, tuning: Tuning) -> Result<(), Error> {
        let Recipe { lr, l2, seed, .. } = self.recipe;
        let loss = self.loss(graph, layers.logits)?;
        let penalty = self.penalty(graph, layers.squares, l2 * tuning.penalty)?;
        let objective = graph.add(loss, penalty)?;
        let mut variables = vec![layers.table];
        variables.extend(layers.dense.iter().map(|parameter| parameter.variable));
        let gradients = graph.gradients(objective, &variables)?;

        let pace = graph.input("pace", DType::F32, &[])?;
        let loss = self.sum_over_replicas(graph, loss)?;
        let mut step = graph.read("loss", loss)?;
        let rate = graph.multiply(pace, lr * tuning.table_rate)?;
        let adagrad = Optimizer::new(Rule::RowwiseAdagrad, rate).eps(tuning.table_eps).seed(seed);
        step = step.and(graph.descend(layers.table, gradients[0], &adagrad)?);
        for (parameter, &gradient) in layers.dense.iter().zip(&gradients[1..]) {
            let gradient = self.sum_over_replicas(graph, gradient)?;
            let rate = graph.multiply(pace, lr * tuning.dense_rate * parameter.scale)?;
            // The decay is multiplied by the rate, and a weight should lose the same share at any scale.
            let decay = tuning.dense_decay / parameter.scale;
            let adam = Optimizer::new(Rule::Adam, rate).weight_decay(Decay::Decoupled, decay);
            step = step.and(graph.descend(parameter.variable, gradient, &adam)?);
        }

        for name in ["indices", "labels", "mask", "shares", "scores"] {
            graph.per_replica(name)?;
        }
        if self.sizes.is_sparse {
            graph.per_replica("values")?;
        }
        if self.uses_numbers() {
            graph.per_replica("numbers")?;
        }
        graph.program("train", step)
    }

    /// The sum of the rows' log-losses. The rows that fill up the last batch have a mask of zero.
    fn loss(&self, graph: &mut Graph, logits: Tensor) -> Result<Tensor, Error> {
        let labels = graph.input("labels", DType::F32, &[self.slice()])?;
        let mask = graph.input("mask", DType::F32, &[self.slice()])?;
        let if_negative = graph.softplus(logits)?;
        let credit = graph.multiply(logits, labels)?;
        let losses = graph.subtract(if_negative, credit)?;
        graph.matmul(losses, mask)
    }

    /// Each use of an embedding pays its share of one penalty for an epoch, as under a Gaussian prior.
    fn penalty(&self, graph: &mut Graph, squares: Tensor, weight: f64) -> Result<Tensor, Error> {
        let shares = graph.input("shares", DType::F32, &[self.slice(), self.sizes.slots, 1])?;
        let penalties = graph.multiply(squares, shares)?;
        let sum = graph.sum(penalties, None)?;
        graph.multiply(sum, weight)
    }

    fn sum_over_replicas(&self, graph: &mut Graph, part: Tensor) -> Result<Tensor, Error> {
        if self.replicas > 1 { graph.all_reduce(part) } else { Ok(part) }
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
        let mut scores = room::zeros::<f32>(batch.labels.len())?;
        engine.run(
            "predict",
            &mut self.features(batch).chain([Binding::output("scores", &mut scores)]).collect::<Vec<_>>(),
        )?;
        scores.truncate(batch.rows);
        for score in &mut scores {
            if score.is_nan() {
                return Err(crate::Error::NoScore);
            }
            *score = score.clamp(1e-12, 1f32.next_down());
        }
        Ok(scores)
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
