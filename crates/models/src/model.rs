//! A trained model.

use halfstep_graph::Engine;
use halfstep_io::tensors::Kind;
use serde_json::{Value, json};

use crate::data::{Encoder, Version};
use crate::network::Network;
use crate::options::Recipe;
use crate::stored::Weights;
use crate::stored::network::StoredRecipe;
use crate::{Epoch, Error};

/// A trained click model, with the encoder of its columns.
#[derive(Debug)]
pub struct Model {
    pub(crate) recipe: Recipe,
    pub(crate) encoder: Encoder,
    pub(crate) history: Vec<Epoch>,
    pub(crate) best_epoch: usize,
    pub(crate) weights: Weights,
}

impl Model {
    #[doc(hidden)]
    pub const KIND: Kind = Kind { name: "model", version: Version::LATEST as u32 };

    /// What it is, with the fields of `halfstep inspect --json`.
    pub fn describe(&self) -> Value {
        let best = self.history.iter().find(|epoch| epoch.epoch == self.best_epoch);
        json!({
            "kind": Self::KIND.name,
            "format_version": self.encoder.version as u32,
            "options": StoredRecipe::from(self.recipe),
            "table_rows": self.encoder.sizes().table_rows,
            "label": self.encoder.schema.label(),
            "positive": self.positive(),
            "columns": self.encoder.describe_columns(),
            "best_epoch": self.best_epoch,
            "auc": best.and_then(|epoch| epoch.auc),
            "log_loss": best.and_then(|epoch| epoch.log_loss),
        })
    }

    /// The class that its scores are the probability of.
    pub fn positive(&self) -> &str {
        &self.encoder.classes.0[1]
    }

    pub(crate) fn network(&self) -> Network {
        Network {
            version: self.encoder.version,
            recipe: self.recipe,
            sizes: self.encoder.sizes(),
            replicas: 1,
        }
    }
}

/// Sets the variables with these `names`, each of which must be among the weights.
pub(crate) fn restore<'a>(
    engine: &mut Engine<'_>,
    names: impl Iterator<Item = &'a str>,
    weights: &Weights,
) -> Result<(), Error> {
    for name in names {
        let bytes = weights.get(name).map_or(&[][..], |bytes| bytes);
        engine.set_bytes(name, engine.executable().variable(name)?.0, bytes)?;
    }
    Ok(())
}
