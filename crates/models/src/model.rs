//! A trained model.

use std::ops::Range;

use half::{bf16, f16};
use halfstep_graph::DType;
use halfstep_io::Token;
use halfstep_io::records::room;
use halfstep_io::tensors::Kind;
use serde_json::{Value, json};

use crate::data::{Encoder, Field, Version, short_text};
use crate::network::{Network, TABLE};
use crate::options::Recipe;
use crate::serving::Engines;
use crate::stored::Weights;
use crate::stored::network::StoredRecipe;
use crate::{Epoch, Error, Task};

/// A trained click model, with the encoder of its columns.
#[derive(Debug)]
pub struct Model {
    /// That of the file which it was loaded from.
    pub(crate) format_version: u32,
    pub(crate) recipe: Recipe,
    pub(crate) encoder: Encoder,
    pub(crate) history: Vec<Epoch>,
    pub(crate) best_epoch: usize,
    pub(crate) weights: Weights,
    pub(crate) engines: Engines,
}

/// The categories of a column that have an embedding of their own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embeddings {
    /// As training first met them.
    pub names: Vec<String>,
    /// `dim` values for each name.
    pub vectors: Vec<f32>,
    /// The values in an embedding.
    pub dim: usize,
}

impl Model {
    #[doc(hidden)]
    pub const KIND: Kind = Kind { name: "model", version: Version::LATEST as u32 };

    /// What it is, with the fields of `halfstep inspect --json`.
    pub fn describe(&self) -> Value {
        let best = self.history.iter().find(|epoch| epoch.epoch == self.best_epoch);
        json!({
            "kind": Self::KIND.name,
            "format_version": self.format_version,
            "task": self.task(),
            "options": StoredRecipe::from(self.recipe),
            "table_rows": self.encoder.sizes.table_rows,
            "pairs": self.encoder.sizes.pair_bits > 0,
            "label": self.encoder.schema.label(),
            "positive": self.positive(),
            "columns": self.encoder.describe_columns(),
            "best_epoch": self.best_epoch,
            "auc": best.and_then(|epoch| epoch.auc),
            "log_loss": best.and_then(|epoch| epoch.log_loss),
            "rmse": best.and_then(|epoch| epoch.rmse),
        })
    }

    /// What it predicts.
    pub fn task(&self) -> Task {
        self.encoder.target.task()
    }

    /// The class that its scores are the probability of. In regression it is empty.
    pub fn positive(&self) -> &str {
        self.encoder.target.positive()
    }

    /// Those of a `column`, which is named as in the report.
    pub fn embeddings(&self, column: &str) -> Result<Embeddings, Error> {
        let encoder = &self.encoder;
        let shown = Token::new(column);
        let number = (0..encoder.columns.len()).find(|&own| encoder.title_of(own) == column);
        let fields = encoder
            .fields_of(number.ok_or_else(|| Error::Option(format!("the model has no column {shown}")))?);
        let field = fields.iter().find(|field| field.is_of_text());
        let field = field
            .ok_or_else(|| Error::Option(format!("the column {shown} holds numbers, and no categories")))?;
        let names = names_of(field)?;
        let dim = self.recipe.dim;
        let first = (field.first_row as usize + 1) * dim;
        Ok(Embeddings { vectors: self.values(TABLE, first..first + names.len() * dim)?, names, dim })
    }

    /// The type of a weight, and the bytes of a `range` of its values.
    pub(crate) fn bytes(&self, name: &str, range: Range<usize>) -> Result<(DType, &[u8]), Error> {
        let dtype = if name.ends_with(TABLE) { self.recipe.table } else { DType::F32 };
        let size = dtype.bytes();
        match self.weights.get(name).and_then(|bytes| bytes.get(range.start * size..range.end * size)) {
            Some(bytes) => Ok((dtype, bytes)),
            None => Err(Error::Option(format!("the model contradicts itself: it lacks weights in {name}"))),
        }
    }

    /// A `range` of the values of a weight, as `f32`.
    pub(crate) fn values(&self, name: &str, range: Range<usize>) -> Result<Vec<f32>, Error> {
        let (dtype, bytes) = self.bytes(name, range.clone())?;
        let mut values = room::zeros(range.len())?;
        for (value, own) in values.iter_mut().zip(bytes.chunks(dtype.bytes())) {
            *value = match (dtype, own) {
                (DType::F16, &[low, high]) => f16::from_le_bytes([low, high]).to_f32(),
                (DType::Bf16, &[low, high]) => bf16::from_le_bytes([low, high]).to_f32(),
                _ => bytemuck::pod_read_unaligned(own),
            };
        }
        Ok(values)
    }

    pub(crate) fn network(&self) -> Network {
        Network::to_predict(self.encoder.version, self.recipe, self.encoder.sizes)
    }
}

/// The texts of a field's known categories. Format version 1 has only their hashes, from which short ones follow.
pub(crate) fn names_of(field: &Field) -> Result<Vec<String>, Error> {
    let mut stored = field.names.iter();
    let name =
        |key| stored.next().filter(|name| !name.is_empty()).map(str::to_owned).or_else(|| short_text(key));
    field.keys().into_iter().map(name).collect::<Option<_>>().ok_or_else(|| {
        let column = Token::new(&field.name);
        Error::Option(format!(
            "the model comes from format version 1, which lacks the long names in {column}; train it anew"
        ))
    })
}
