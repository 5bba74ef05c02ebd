//! A model's file.

use std::path::Path;

use halfstep_graph::Executable;
use halfstep_io::tensors::{self, Kind};
use halfstep_kernels::DefaultFloatMode;
use serde::{Deserialize, Serialize};

use super::encoder::{StoredEncoder, encoder_tensors};
use super::network::StoredRecipe;
use super::{Flaw, StoredEpoch, Weights, by_name, from_json, to_json, variable};
use crate::data::{Encoder, Version};
use crate::options::Recipe;
use crate::training::State;
use crate::{Error, Model};

#[derive(Serialize, Deserialize)]
struct Details {
    recipe: StoredRecipe,
    encoder: StoredEncoder,
    history: Vec<StoredEpoch>,
    best_epoch: usize,
}

/// Writes the model of a run that has ended in `state`. The same content gives the same bytes.
pub(crate) fn save(
    path: &Path,
    recipe: Recipe,
    encoder: &Encoder,
    state: &State,
    weights: &Weights,
    executable: &Executable,
) -> Result<(), Error> {
    let hashes = encoder.hashes()?;
    let mut all = Vec::from(encoder_tensors(encoder, &hashes));
    for (name, bytes) in weights {
        all.push(variable(executable, "", name, bytes)?);
    }
    let details = Details {
        recipe: recipe.into(),
        encoder: StoredEncoder::new(encoder)?,
        history: state.history.iter().map(Into::into).collect(),
        best_epoch: state.best_epoch,
    };
    let kind = Kind { version: encoder.version as u32, ..Model::KIND };
    Ok(tensors::save(path, kind, to_json(&details), all)?)
}

impl Model {
    /// Reads a file that training wrote, and refuses one that is cut or altered.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        let path = path.as_ref();
        let contents = tensors::load_with_version(path, Self::KIND, Version::One as u32)?;
        let version = Version::of_number(contents.version).expect("no other version is loaded");
        parse(&contents.details, version, by_name(contents.tensors)).map_err(|flaw| flaw.in_file(path))
    }
}

fn parse(text: &str, version: Version, mut weights: Weights) -> Result<Model, Flaw> {
    let details: Details = from_json(text)?;
    Ok(Model {
        encoder: details.encoder.restore(version, &mut weights)?,
        recipe: details.recipe.checked().map_err(Flaw::Content)?,
        history: details.history.into_iter().map(Into::into).collect(),
        best_epoch: details.best_epoch,
        weights,
    })
}
