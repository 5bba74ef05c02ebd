//! A trained model and its file. `docs/formats.md` describes the layout.

use std::collections::BTreeMap;
use std::path::Path;

use bytemuck::{cast_slice, pod_collect_to_vec};
use halfstep_graph::{DType, Engine, Executable};
use halfstep_io::tensors::{self, Dtype, Kind, LoadError, Tensor};
use halfstep_kernels::memory::Buffer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::data::Encoder;
use crate::network::Network;
use crate::options::{Options, Recipe};
use crate::{Epoch, Error};

const HASHES: &str = "encoder.hashes";
const SCALES: &str = "encoder.scales";

/// The values of a graph's variables, by their names.
pub(crate) type Weights = BTreeMap<String, Buffer<u8>>;

/// A trained click model, with the encoder of its columns.
#[derive(Debug)]
pub struct Model {
    pub(crate) details: Details<Encoder>,
    pub(crate) weights: Weights,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Details<E> {
    pub(crate) recipe: Recipe,
    pub(crate) encoder: E,
    pub(crate) history: Vec<Epoch>,
    pub(crate) best_epoch: usize,
}

impl Model {
    #[doc(hidden)]
    pub const KIND: Kind = Kind { name: "model", version: 1 };

    /// Reads a file that training wrote, and refuses one that is cut or altered.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (text, found) = tensors::load(path, Self::KIND)?;
        let mut weights: Weights = found.into_iter().map(|tensor| (tensor.name, tensor.bytes)).collect();
        let faulty = |reason: String| LoadError::content(path, reason);
        let mut details: Details<Encoder> =
            serde_json::from_str(&text).map_err(|error| faulty(error.to_string()))?;
        let [hashes, scales] = [HASHES, SCALES].map(|name| weights.remove(name).unwrap_or_default());
        details.encoder.restore(&pod_collect_to_vec(&hashes), pod_collect_to_vec(&scales)).map_err(faulty)?;
        Options::default().adopt(details.recipe).map_err(|error| faulty(error.to_string()))?;
        Ok(Self { details, weights })
    }

    /// What it is, with the fields of `halfstep inspect --json`.
    pub fn describe(&self) -> Value {
        let Details { recipe, encoder, history, best_epoch } = &self.details;
        let best = history.iter().find(|own| own.epoch == *best_epoch);
        json!({
            "kind": Self::KIND.name,
            "format_version": Self::KIND.version,
            "options": recipe,
            "table_rows": encoder.sizes().table_rows,
            "label": encoder.schema.label(),
            "positive": encoder.classes.0[1],
            "columns": encoder.columns(),
            "best_epoch": best_epoch,
            "auc": best.and_then(|own| own.auc),
            "log_loss": best.and_then(|own| own.log_loss),
        })
    }

    pub(crate) fn network(&self) -> Network {
        Network { recipe: self.details.recipe, sizes: self.details.encoder.sizes(), replicas: 1 }
    }
}

/// The same content gives the same bytes.
pub(crate) fn save(
    path: &Path,
    details: &Details<&Encoder>,
    weights: &Weights,
    executable: &Executable,
) -> Result<(), Error> {
    let (hashes, scales) = (details.encoder.hashes(), &details.encoder.scales);
    let mut all = weights
        .iter()
        .map(|(name, bytes)| tensor(executable, "", name, bytes))
        .collect::<Result<Vec<_>, _>>()?;
    all.push(Tensor {
        name: HASHES.to_owned(),
        dtype: Dtype::U64,
        shape: vec![hashes.len()],
        bytes: cast_slice(&hashes),
    });
    all.push(Tensor {
        name: SCALES.to_owned(),
        dtype: Dtype::F32,
        shape: vec![scales.len()],
        bytes: cast_slice(scales),
    });
    Ok(tensors::save(
        path,
        Model::KIND,
        serde_json::to_string(details).expect("numbers and names serialise"),
        all,
    )?)
}

/// A variable's values under its name, after `prefix`.
pub(crate) fn tensor<'a>(
    executable: &Executable,
    prefix: &str,
    name: &str,
    bytes: &'a [u8],
) -> Result<Tensor<&'a [u8]>, Error> {
    let (dtype, shape) = executable.variable(name)?;
    let dtype = match dtype {
        DType::F16 => Dtype::F16,
        DType::Bf16 => Dtype::BF16,
        DType::F64 => Dtype::F64,
        _ => Dtype::F32,
    };
    Ok(Tensor { name: format!("{prefix}{name}"), dtype, shape: shape.into(), bytes })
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
