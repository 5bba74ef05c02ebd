//! A checkpoint's file. Version 2 is written, and versions 1 and 2 are read.

use std::borrow::Cow;
use std::path::Path;

use halfstep_comm::Ranks;
use halfstep_graph::Executable;
use halfstep_io::tensors::{self, Dtype, Kind};
use halfstep_kernels::memory::Buffer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::encoder::{HASHES, SCALES, StoredEncoder, encoder_tensors};
use super::network::{StoredRecipe, StoredSizes, StoredTuning, UNNAMED_TUNING};
use super::{Flaw, StoredEpoch, Weights, by_name, from_json, take_values, to_json, variable, vector};
use crate::data::{DataSet, Encoding, Part, Version};
use crate::network::Tuning;
use crate::options::{Recipe, Stopping};
use crate::training::{Plan, Snapshot, State};
use crate::{Error, Model};

const KIND: Kind = Kind { name: "checkpoint", version: 2 };
const BEST: &str = "best/";
const SHARES: &str = "encoder.shares";

/// What a checkpoint's file holds.
pub(crate) struct Checkpoint {
    pub(crate) recipe: Recipe,
    pub(crate) tuning: Tuning,
    pub(crate) source: Source,
    pub(crate) snapshot: Snapshot,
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
}

/// The details of a checkpoint as text.
pub(crate) fn describe(plan: &Plan, state: &State) -> Result<String, Error> {
    Ok(to_json(&Details {
        model_version: plan.data.encoder.version as u32,
        recipe: plan.network.recipe.into(),
        tuning: plan.tuning.into(),
        max_categories: plan.category_cap,
        holdout: plan.held_out_share,
        epochs: plan.stopping.epochs,
        patience: plan.stopping.patience,
        fingerprint: plan.data.fingerprint,
        encoder: StoredEncoder::new(&plan.data.encoder)?,
        state: StoredState {
            history: state.history.iter().map(Into::into).collect(),
            best_epoch: state.best_epoch,
            rows: state.rows,
            loss: state.loss,
        },
    }))
}

/// `current` has every variable of the executable.
pub(crate) fn save(
    path: &Path,
    plan: &Plan,
    state: &State,
    current: &[(&str, Cow<'_, [u8]>)],
    best: &Weights,
    executable: &Executable,
) -> Result<(), Error> {
    let hashes = plan.data.encoder.hashes()?;
    let mut all = Vec::from(encoder_tensors(&plan.data.encoder, &hashes));
    all.push(vector(SHARES, Dtype::F32, &plan.data.shares));
    for (name, bytes) in current {
        all.push(variable(executable, "", name, bytes)?);
    }
    for (name, bytes) in best {
        all.push(variable(executable, BEST, name, bytes)?);
    }
    Ok(tensors::save(path, KIND, describe(plan, state)?, all)?)
}

/// The checkpoint at `path`, if there is one. Only the first of `ranks` reads the file, and only it gets the weights.
pub(crate) fn load(path: &Path, ranks: &Ranks) -> Result<Option<Checkpoint>, Error> {
    const NO_FILE: u32 = 0;
    let mut version = NO_FILE;
    let mut text = Vec::new();
    let mut found = Weights::new();
    if ranks.is_first() && path.exists() {
        let contents = tensors::load_with_version(path, KIND, 1)?;
        version = contents.version;
        text = contents.details.into_bytes();
        found = by_name(contents.tensors);
    }
    let all = ranks.all();
    all.spread(0, std::slice::from_mut(&mut version))?;
    if version == NO_FILE {
        return Ok(None);
    }
    all.spread_all(0, &mut text)?;
    for name in [HASHES, SCALES, SHARES] {
        spread_tensor(ranks, found.entry(name.to_owned()).or_default())?;
    }
    let text = String::from_utf8(text).expect("the first rank read it as text");
    let parsed = if version == 1 { parse_version_1(&text, found) } else { parse(&text, found) };
    parsed.map(Some).map_err(|flaw| flaw.in_file(path))
}

fn spread_tensor(ranks: &Ranks, bytes: &mut Buffer<u8>) -> Result<(), Error> {
    let mut len = [bytes.len()];
    ranks.all().spread(0, &mut len)?;
    bytes.reserve(len[0])?;
    Ok(ranks.all().spread(0, bytes)?)
}

fn parse(text: &str, mut found: Weights) -> Result<Checkpoint, Flaw> {
    let details: Details = from_json(text)?;
    let Some(version) = Version::of_number(details.model_version) else {
        return Err(Flaw::Content(format!(
            "it trains a model of format version {}, and this halfstep trains versions up to {}",
            details.model_version,
            Model::KIND.version
        )));
    };
    let encoder = details.encoder.restore(version, &mut found)?;
    let shares = take_values(&mut found, SHARES)?;
    if shares.len() != encoder.sizes().table_rows {
        return Err(contradiction());
    }
    let description = Description {
        encoding: Encoding { encoder, shares },
        fingerprint: details.fingerprint,
        category_cap: details.max_categories,
        held_out_share: details.holdout,
        stopping: Stopping { epochs: details.epochs, patience: details.patience },
    };
    Ok(Checkpoint {
        recipe: details.recipe.checked().map_err(Flaw::Content)?,
        tuning: details.tuning.into(),
        source: Source::Described(Box::new(description)),
        snapshot: snapshot(details.state, found)?,
    })
}

fn parse_version_1(text: &str, found: Weights) -> Result<Checkpoint, Flaw> {
    let (identity, state): (IdentityOfVersion1, StoredState) = from_json(text)?;
    Ok(Checkpoint {
        recipe: identity.recipe.checked().map_err(Flaw::Content)?,
        tuning: UNNAMED_TUNING,
        source: Source::Hashed(identity.data),
        snapshot: snapshot(state, found)?,
    })
}

/// What a checkpoint of version 1 holds for this data.
pub(crate) fn hashes_of_version_1(data: &DataSet) -> Result<Value, Error> {
    // The text that is hashed has each edge with the digits of an f64, which going through a `Value` gives.
    let encoder = json!(StoredEncoder::new(&data.encoder)?).to_string();
    Ok(json!([
        data.hash_of_tokens,
        data.rows_in_file,
        data.positive_share(Part::Training),
        StoredSizes::from(data.encoder.sizes()),
        xxh3_64(encoder.as_bytes()),
    ]))
}

fn snapshot(stored: StoredState, found: Weights) -> Result<Snapshot, Flaw> {
    let state = State {
        history: stored.history.into_iter().map(Into::into).collect(),
        best_epoch: stored.best_epoch,
        rows: stored.rows,
        loss: stored.loss,
    };
    let mut current = Weights::new();
    let mut best = Weights::new();
    for (name, bytes) in found {
        match name.strip_prefix(BEST) {
            Some(name) => best.insert(name.to_owned(), bytes),
            None => current.insert(name, bytes),
        };
    }
    let best_fits =
        best.iter().all(|(name, bytes)| current.get(name).is_some_and(|own| own.len() == bytes.len()));
    let epochs_fit =
        state.best_epoch <= state.history.len() && (state.best_epoch == 0) == state.history.is_empty();
    if best_fits && epochs_fit { Ok(Snapshot { state, current, best }) } else { Err(contradiction()) }
}

fn contradiction() -> Flaw {
    Flaw::Content("it contradicts itself".to_owned())
}
