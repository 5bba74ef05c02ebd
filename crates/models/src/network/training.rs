//! The objective, and the programs that follow its gradient.

use halfstep_graph::{DType, Error, Graph, Optimizer, Rule, Step, Tensor};
use halfstep_kernels::embedding::Decay;

use super::layers::{Layers, Parameter, Role};
use super::{Network, Tuning};
use crate::options::Recipe;

/// The squared error is multiplied by this, which gives it the largest curvature of the log-loss.
pub(crate) const SQUARED_ERROR_FACTOR: f64 = 0.125;

/// The sums over the rows of a batch.
pub(super) struct Objective {
    /// That of the model's scores.
    pub(super) loss: Tensor,
    /// The losses of its parts, which each learn on their own, and the penalties.
    pub(super) total: Tensor,
}

impl Network {
    /// Adds the program `train`, which takes a whole step, and for slices the program `update`, which ends one.
    pub(super) fn add_training(
        &self,
        graph: &mut Graph,
        layers: &Layers,
        tuning: Tuning,
    ) -> Result<(), Error> {
        let objective = self.objective(graph, layers, tuning)?;
        let variables: Vec<_> = layers.parameters.iter().map(|parameter| parameter.values).collect();
        let gradients = graph.gradients(objective.total, &variables)?;

        let pace = graph.input("pace", DType::F32, &[])?;
        let loss = self.sum_over_replicas(graph, objective.loss)?;
        let mut step = graph.read("loss", loss)?;
        for (parameter, mut gradient) in layers.parameters.iter().zip(gradients) {
            if parameter.looked_up.is_none() {
                gradient = self.sum_over_replicas(graph, gradient)?;
            }
            step = step.and(self.descend(graph, parameter, gradient, pace, tuning)?);
        }
        for name in self.feature_streams().chain(["labels", "mask", "shares", "scores"]) {
            graph.per_replica(name)?;
        }
        if self.sizes.pair_bits > 0 {
            graph.per_replica("pair_shares")?;
            graph.per_replica("parts")?;
        }
        graph.program("train", step)?;
        if self.slices() > 1 { self.add_update(graph, layers, pace, tuning) } else { Ok(()) }
    }

    /// The gradients of all slices come in one after another, and are added up in that order.
    fn add_update(
        &self,
        graph: &mut Graph,
        layers: &Layers,
        pace: Tensor,
        tuning: Tuning,
    ) -> Result<(), Error> {
        let slices = self.slices();
        let mut steps = Vec::new();
        for parameter in &layers.parameters {
            let name = gradient_stream(&parameter.name);
            let shape = graph.shape(parameter.values)?.to_vec();
            let gradient = if parameter.looked_up.is_some() {
                let lookups = slices * self.lookups_in_slice(parameter.role);
                let of_lookups = graph.input(&name, DType::F32, &[lookups, shape[1]])?;
                let indices = graph.input(&index_stream(&parameter.name), DType::I32, &[lookups])?;
                graph.sum_by_index(of_lookups, indices, shape[0])?
            } else {
                let of_slices = graph.input(&name, DType::F32, &[slices, shape.iter().product()])?;
                let sum = graph.sum(of_slices, 0)?;
                graph.reshape(sum, &shape)?
            };
            steps.push(self.descend(graph, parameter, gradient, pace, tuning)?);
        }
        graph.program("update", steps.into_iter().reduce(Step::and).expect("there is a table"))
    }

    /// Adds the program `gradient`, which a slice of a step runs on weights that are lent to it.
    pub(super) fn add_gradient(
        &self,
        graph: &mut Graph,
        layers: &Layers,
        tuning: Tuning,
    ) -> Result<(), Error> {
        let objective = self.objective(graph, layers, tuning)?;
        let sources: Vec<_> =
            layers.parameters.iter().map(|own| own.looked_up.unwrap_or(own.values)).collect();
        let gradients = graph.gradients(objective.total, &sources)?;
        let mut step = graph.read("loss", objective.loss)?;
        for (parameter, gradient) in layers.parameters.iter().zip(gradients) {
            step = step.and(graph.read(&gradient_stream(&parameter.name), gradient)?);
        }
        graph.program("gradient", step)
    }

    /// The rows that a slice looks up in the table with this `role`.
    pub(super) fn lookups_in_slice(&self, role: Role) -> usize {
        let shape = self.shape_of_slice();
        if role == Role::Pairs { shape.rows * self.sizes.pairs() } else { shape.lookups(self.sizes) }
    }

    fn descend(
        &self,
        graph: &mut Graph,
        parameter: &Parameter,
        gradient: Tensor,
        pace: Tensor,
        tuning: Tuning,
    ) -> Result<Step, Error> {
        let Recipe { lr, seed, .. } = self.recipe;
        let optimizer = match parameter.role {
            Role::Embeddings | Role::Pairs => {
                let own = if parameter.role == Role::Pairs { tuning.pair_rate } else { tuning.table_rate };
                let rate = graph.multiply(pace, lr * own)?;
                Optimizer::new(Rule::RowwiseAdagrad, rate).eps(tuning.table_eps).seed(seed)
            }
            Role::Dense { scale } => {
                let rate = graph.multiply(pace, lr * tuning.dense_rate * scale)?;
                // The decay is multiplied by the rate, and a weight should lose the same share at any scale.
                Optimizer::new(Rule::Adam, rate).weight_decay(Decay::Decoupled, tuning.dense_decay / scale)
            }
        };
        graph.descend(parameter.values, gradient, &optimizer)
    }

    /// The rows that fill up the last batch have a mask of zero.
    fn objective(&self, graph: &mut Graph, layers: &Layers, tuning: Tuning) -> Result<Objective, Error> {
        let rows = graph.shape(layers.logits)?[0];
        let labels = graph.input("labels", DType::F32, &[rows])?;
        let mask = graph.input("mask", DType::F32, &[rows])?;
        let loss = self.loss(graph, layers.logits, labels, mask)?;
        let on_embeddings = penalty(graph, "shares", layers.squares, self.recipe.l2 * tuning.penalty)?;
        let Some(parts) = &layers.parts else {
            return Ok(Objective { loss, total: graph.add(loss, on_embeddings)? });
        };
        let on_pairs =
            penalty(graph, "pair_shares", parts.squares_of_pairs, self.recipe.l2 * tuning.pair_penalty)?;
        let mut total = graph.add(on_embeddings, on_pairs)?;
        for logits in parts.logits {
            let own = self.loss(graph, logits, labels, mask)?;
            total = graph.add(total, own)?;
        }
        Ok(Objective { loss, total })
    }

    fn loss(&self, graph: &mut Graph, logits: Tensor, labels: Tensor, mask: Tensor) -> Result<Tensor, Error> {
        let losses = if self.sizes.is_regression {
            let errors = graph.subtract(logits, labels)?;
            let squares = graph.square(errors)?;
            graph.multiply(squares, SQUARED_ERROR_FACTOR)?
        } else {
            let if_negative = graph.softplus(logits)?;
            let credit = graph.multiply(logits, labels)?;
            graph.subtract(if_negative, credit)?
        };
        graph.matmul(losses, mask)
    }

    fn sum_over_replicas(&self, graph: &mut Graph, part: Tensor) -> Result<Tensor, Error> {
        if self.replicas > 1 { graph.all_reduce(part) } else { Ok(part) }
    }
}

/// Each use of a row of a table pays its share of one penalty for an epoch, as under a Gaussian prior. The shares come
/// through the `stream`, and the last axis of `squares` has the values of one use.
fn penalty(graph: &mut Graph, stream: &str, squares: Tensor, weight: f64) -> Result<Tensor, Error> {
    let mut shape = graph.shape(squares)?.to_vec();
    shape.pop();
    shape.push(1);
    let shares = graph.input(stream, DType::F32, &shape)?;
    let penalties = graph.multiply(squares, shares)?;
    let sum = graph.sum(penalties, None)?;
    graph.multiply(sum, weight)
}

pub(super) fn gradient_stream(parameter: &str) -> String {
    format!("{parameter}_gradient")
}

pub(super) fn index_stream(table: &str) -> String {
    format!("{table}_indices")
}
