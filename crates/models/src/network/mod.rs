//! The click models as graphs, and the calls of their programs.

mod description;
mod layers;
mod lent;
mod runner;
mod slices;
mod training;
mod tuning;

use halfstep_graph::{Binding, Engine, Error, Graph};
use halfstep_io::records::room;

pub(crate) use self::description::Network;
pub(crate) use self::layers::{BLEND, HIDDEN, MOST_VECTORS, PAIR_BIAS, PAIR_TABLE, TABLE};
use self::layers::{Layers, Weights};
pub(crate) use self::lent::Lent;
pub(crate) use self::runner::{Runner, Scored};
pub(crate) use self::tuning::Tuning;
use crate::data::Batch;
use crate::{Architecture, stored};

/// What a network gives for each row of a batch.
pub(crate) struct Outputs {
    /// The probability, kept above 0 and below 1, or the standardized number.
    pub(crate) scores: Vec<f32>,
    /// With pairs, the logit of the embeddings and that of the pairs.
    pub(crate) parts: Vec<[f32; 2]>,
}

impl Network {
    /// Adds the program `predict` and, with a `tuning`, those that train.
    pub(crate) fn build(&self, graph: &mut Graph, tuning: Option<Tuning>) -> Result<(), Error> {
        let weights = tuning.map_or(Weights::Restored, Weights::Trained);
        let layers = Layers::new(graph, *self, self.shape(), weights)?;
        self.add_prediction(graph, &layers)?;
        stored::network::write_note(graph, *self, tuning);
        match tuning {
            Some(tuning) => self.add_training(graph, &layers, tuning),
            None => Ok(()),
        }
    }

    fn add_prediction(&self, graph: &mut Graph, layers: &Layers) -> Result<(), Error> {
        let scores = if self.sizes.is_regression { layers.logits } else { graph.sigmoid(layers.logits)? };
        let mut read = graph.read("scores", scores)?;
        if let Some(parts) = layers.side_by_side {
            read = read.and(graph.read("parts", parts)?);
        }
        graph.program("predict", read)
    }

    /// The outputs for all the rows that a `batch` has room for. `weights` are those that the engine does not hold.
    pub(crate) fn predict<'a>(
        &self,
        engine: &mut Engine<'_>,
        batch: &'a Batch,
        weights: Vec<Binding<'a>>,
    ) -> Result<Outputs, crate::Error> {
        let rows = batch.labels.len();
        let mut outputs = Outputs {
            scores: room::zeros(rows)?,
            parts: room::zeros(if self.sizes.pair_bits > 0 { rows } else { 0 })?,
        };
        let mut bindings: Vec<_> = weights.into_iter().chain(self.features(batch)).collect();
        bindings.push(Binding::output("scores", &mut outputs.scores));
        if self.sizes.pair_bits > 0 {
            bindings.push(Binding::output("parts", outputs.parts.as_flattened_mut()));
        }
        engine.run("predict", &mut bindings)?;
        drop(bindings);
        for score in &mut outputs.scores {
            if !score.is_finite() {
                return Err(crate::Error::NoScore);
            }
            if !self.sizes.is_regression {
                *score = score.clamp(1e-12, 1f32.next_down());
            }
        }
        Ok(outputs)
    }

    fn uses_numbers(&self) -> bool {
        self.sizes.numbers > 0 && self.recipe.arch != Architecture::Fm
    }

    /// The names of the inputs that describe the rows.
    fn feature_streams(&self) -> impl Iterator<Item = &'static str> {
        let sizes = self.sizes;
        let all = [
            ("indices", true),
            ("values", sizes.is_positional || sizes.bags > 0),
            ("places", sizes.bags > 0),
            ("numbers", self.uses_numbers()),
            ("pairs", sizes.pair_bits > 0),
        ];
        all.into_iter().filter(|&(_, is_used)| is_used).map(|(name, _)| name)
    }

    fn features<'a>(&self, batch: &'a Batch) -> impl Iterator<Item = Binding<'a>> {
        self.feature_streams().map(|name| match name {
            "indices" => Binding::input(name, &batch.indices),
            "values" => Binding::input(name, &batch.factors),
            "places" => Binding::input(name, &batch.places),
            "numbers" => Binding::input(name, &batch.numbers),
            _ => Binding::input(name, &batch.pairs),
        })
    }

    /// The inputs that the objective needs.
    fn features_and_labels<'a>(&self, batch: &'a Batch) -> Vec<Binding<'a>> {
        let mut bindings: Vec<_> = self.features(batch).collect();
        bindings.push(Binding::input("labels", &batch.labels));
        bindings.push(Binding::input("mask", &batch.mask));
        bindings.push(Binding::input("shares", &batch.shares));
        if self.sizes.pair_bits > 0 {
            bindings.push(Binding::input("pair_shares", &batch.pair_shares));
        }
        bindings
    }
}
