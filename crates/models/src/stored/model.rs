//! A model's file.

use std::path::Path;

use halfstep_comm::Ranks;
use halfstep_graph::Engine;
use halfstep_io::tensors;
use halfstep_kernels::DefaultFloatMode;
use serde::{Deserialize, Serialize};

use super::encoder::{EncoderTensors, StoredEncoder};
use super::network::StoredRecipe;
use super::shards::{self, Held, StoredWeights};
use super::{Flaw, StoredEpoch, Weights, by_name, from_json, to_json};
use crate::data::{Encoding, Version};
use crate::options::Recipe;
use crate::training::{Plan, State};
use crate::{Epoch, Error, Model};

#[derive(Serialize, Deserialize)]
struct Details {
    /// The version whose rules for cells and whose layers it has. A model that goes on from one of version 1 keeps those.
    #[serde(default = "first_version")]
    model_version: u32,
    recipe: StoredRecipe,
    encoder: StoredEncoder,
    history: Vec<StoredEpoch>,
    best_epoch: usize,
}

fn first_version() -> u32 {
    Version::One as u32
}

/// All ranks call it, and the first writes the model of a run that has ended in `state`. The same content gives the
/// same bytes.
pub(crate) fn save(path: &Path, plan: &Plan, state: &State, engine: &Engine<'_>) -> Result<(), Error> {
    let encoder = &plan.data.encoder;
    let details = Details {
        model_version: encoder.version as u32,
        recipe: plan.network.recipe.into(),
        encoder: StoredEncoder::new(encoder)?,
        history: state.history.iter().map(Into::into).collect(),
        best_epoch: state.best_epoch,
    };
    let of_encoder = EncoderTensors::new(&plan.data, engine.ranks())?;
    let current = shards::current(engine)?;
    let variables: Vec<_> = current.iter().map(|(name, bytes)| Held { prefix: "", name, bytes }).collect();
    shards::save(path, Model::KIND, to_json(&details), of_encoder.tensors(), &variables, engine)
}

/// A model without its weights.
pub(crate) struct Described {
    pub(crate) recipe: Recipe,
    pub(crate) encoding: Encoding,
    history: Vec<Epoch>,
    best_epoch: usize,
}

/// A model to go on from. All ranks call it, and only the first reads the file.
pub(crate) fn open(path: &Path, ranks: &Ranks) -> Result<(Described, StoredWeights), Error> {
    let mut opened = shards::open(path, Model::KIND, ranks)?;
    let described = parse(&opened.details, &mut opened.of_encoder).map_err(|flaw| flaw.in_file(path))?;
    Ok((described, opened.weights))
}

impl Model {
    /// Reads a file that training wrote, and refuses one that is cut or altered.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        let path = path.as_ref();
        let contents = tensors::load_with_version(path, Self::KIND, 1)?;
        let mut weights = by_name(contents.tensors);
        let Described { recipe, encoding, history, best_epoch } =
            parse(&contents.details, &mut weights).map_err(|flaw| flaw.in_file(path))?;
        // Only training needs the optimizers' state, which has a dot in its names.
        weights.retain(|name, _| !name.contains('.'));
        let encoder = encoding.encoder;
        Ok(Self {
            format_version: contents.version,
            recipe,
            encoder,
            history,
            best_epoch,
            weights,
            engines: Default::default(),
        })
    }
}

/// It removes the encoder's tensors from `tensors`.
fn parse(text: &str, tensors: &mut Weights) -> Result<Described, Flaw> {
    let details: Details = from_json(text)?;
    Ok(Described {
        encoding: details.encoder.restore(details.model_version, tensors)?,
        recipe: details.recipe.checked().map_err(Flaw::Content)?,
        history: details.history.into_iter().map(Into::into).collect(),
        best_epoch: details.best_epoch,
    })
}
