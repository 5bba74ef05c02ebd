//! A checkpoint's file. Version 2 is written, and versions 1 and 2 are read.

use std::path::Path;

use halfstep_comm::Ranks;
use halfstep_graph::Engine;
use halfstep_io::tensors::Kind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::encoder::{EncoderTensors, StoredEncoder};
use super::network::{StoredRecipe, StoredSizes, StoredTuning, UNNAMED_TUNING};
use super::shards::{self, Held, Opened, StoredWeights};
use super::{Flaw, StoredEpoch, Weights, from_json, to_json};
use crate::Error;
use crate::data::{DataSet, Encoding};
use crate::network::Tuning;
use crate::options::{Recipe, Stopping};
use crate::training::{Plan, State};

const KIND: Kind = Kind { name: "checkpoint", version: 2 };
/// The prefix of the best model's variables.
pub(crate) const BEST: &str = "best/";

/// What a checkpoint's file holds.
pub(crate) struct Checkpoint {
    pub(crate) recipe: Recipe,
    pub(crate) tuning: Tuning,
    pub(crate) source: Source,
    pub(crate) state: State,
    pub(crate) weights: StoredWeights,
}

/// What a checkpoint knows of its data, and of the options that are no part of the graph.
pub(crate) enum Source {
    Described(Box<Description>),
    /// Version 1 has only [`hashes_of_version_1`]. Its data must be encoded, and its other options must default, as
    /// in the release that wrote it.
    Hashed(Value),
}

pub(crate) struct Description {
    pub(crate) encoding: Encoding,
    pub(crate) fingerprint: u64,
    pub(crate) category_cap: usize,
    /// `None` if a file of its own has the validation rows.
    pub(crate) held_out_share: Option<f64>,
    pub(crate) holdout_by: Option<String>,
    /// The shares that the rows were divided into.
    pub(crate) division: usize,
    pub(crate) stopping: Stopping,
}

#[derive(Serialize, Deserialize)]
struct Details {
    /// The format version of the model in training, which fixes its layers and how its encoder works.
    model_version: u32,
    recipe: StoredRecipe,
    tuning: StoredTuning,
    max_categories: usize,
    holdout: Option<f64>,
    #[serde(default)]
    holdout_by: Option<String>,
    #[serde(default)]
    division: Option<usize>,
    epochs: usize,
    patience: usize,
    fingerprint: u64,
    encoder: StoredEncoder,
    state: StoredState,
}

/// The details of version 1 are a pair of this and the state.
#[derive(Deserialize)]
struct IdentityOfVersion1 {
    #[serde(flatten)]
    recipe: StoredRecipe,
    data: Value,
}

#[derive(Serialize, Deserialize)]
struct StoredState {
    history: Vec<StoredEpoch>,
    best_epoch: usize,
    rows: u64,
    loss: f64,
    #[serde(default)]
    steps: u64,
    #[serde(default)]
    is_divided: bool,
    #[serde(default)]
    closing_passes: Option<usize>,
}

/// The details of a checkpoint as text.
pub(crate) fn describe(plan: &Plan, state: &State) -> Result<String, Error> {
    Ok(to_json(&Details {
        model_version: plan.data.encoder.version as u32,
        recipe: plan.network.recipe.into(),
        tuning: plan.tuning.into(),
        max_categories: plan.category_cap,
        holdout: plan.held_out_share,
        holdout_by: plan.holdout_by.clone(),
        division: Some(plan.data.division),
        epochs: plan.stopping.epochs,
        patience: plan.stopping.patience,
        fingerprint: plan.data.fingerprint,
        encoder: StoredEncoder::new(&plan.data.encoder)?,
        state: StoredState {
            history: state.history.iter().map(Into::into).collect(),
            best_epoch: state.best_epoch,
            rows: state.rows,
            loss: state.loss,
            steps: state.steps,
            is_divided: plan.data.is_divided,
            closing_passes: state.closing_passes,
        },
    }))
}

/// All ranks call it, and the first writes.
pub(crate) fn save(
    path: &Path,
    plan: &Plan,
    state: &State,
    best: &Weights,
    engine: &Engine<'_>,
) -> Result<(), Error> {
    let current = shards::current(engine)?;
    let mut variables: Vec<_> =
        current.iter().map(|(name, bytes)| Held { prefix: "", name, bytes }).collect();
    variables.extend(best.iter().map(|(name, bytes)| Held { prefix: BEST, name, bytes }));
    let of_encoder = EncoderTensors::new(&plan.data, engine.ranks())?;
    shards::save(path, KIND, describe(plan, state)?, of_encoder.tensors(), &variables, engine)
}

/// The checkpoint at `path`, if there is one. All ranks call it, and only the first reads the file.
pub(crate) fn load(path: &Path, ranks: &Ranks) -> Result<Option<Checkpoint>, Error> {
    let mut exists = [u8::from(ranks.is_first() && path.exists())];
    ranks.all().spread(0, &mut exists)?;
    if exists == [0] {
        return Ok(None);
    }
    let opened = shards::open(path, KIND, ranks)?;
    let parsed = if opened.version == 1 { parse_version_1(opened) } else { parse(opened) };
    parsed.map(Some).map_err(|flaw| flaw.in_file(path))
}

fn parse(mut opened: Opened) -> Result<Checkpoint, Flaw> {
    let details: Details = from_json(&opened.details)?;
    let encoding = details.encoder.restore(details.model_version, &mut opened.of_encoder)?;
    let division = details.division.unwrap_or(1);
    if encoding.shares.is_empty() || !(1..=1 << 24).contains(&division) {
        return Err(contradiction());
    }
    let description = Description {
        encoding,
        fingerprint: details.fingerprint,
        category_cap: details.max_categories,
        held_out_share: details.holdout,
        holdout_by: details.holdout_by,
        division,
        stopping: Stopping { epochs: details.epochs, patience: details.patience },
    };
    Ok(Checkpoint {
        recipe: details.recipe.checked().map_err(Flaw::Content)?,
        tuning: details.tuning.into(),
        source: Source::Described(Box::new(description)),
        state: state(details.state)?,
        weights: opened.weights,
    })
}

fn parse_version_1(opened: Opened) -> Result<Checkpoint, Flaw> {
    let (identity, stored): (IdentityOfVersion1, StoredState) = from_json(&opened.details)?;
    Ok(Checkpoint {
        recipe: identity.recipe.checked().map_err(Flaw::Content)?,
        tuning: UNNAMED_TUNING,
        source: Source::Hashed(identity.data),
        state: state(stored)?,
        weights: opened.weights,
    })
}

/// What a checkpoint of version 1 holds for this data.
pub(crate) fn hashes_of_version_1(data: &DataSet) -> Result<Value, Error> {
    // The text that is hashed has each edge with the digits of an f64, which going through a `Value` gives.
    let encoder = json!(StoredEncoder::new(&data.encoder)?.without_names()).to_string();
    Ok(json!([
        data.hash_of_tokens,
        data.rows_in_file,
        data.base_rate(),
        StoredSizes::from(data.encoder.sizes),
        xxh3_64(encoder.as_bytes()),
    ]))
}

fn state(stored: StoredState) -> Result<State, Flaw> {
    let StoredState { history, best_epoch, rows, loss, steps, is_divided, closing_passes } = stored;
    if best_epoch > history.len() || (best_epoch == 0) != history.is_empty() {
        return Err(contradiction());
    }
    let history = history.into_iter().map(Into::into).collect();
    Ok(State { history, best_epoch, closing_passes, rows, steps, loss, was_divided: is_divided })
}

fn contradiction() -> Flaw {
    Flaw::Content("it contradicts itself".to_owned())
}
