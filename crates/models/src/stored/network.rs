//! The description of a network, and the note by which an executable tells what it was compiled for.

use halfstep_graph::{DType, Executable, Graph};
use serde::{Deserialize, Serialize};

use super::{is_default, to_json};
use crate::data::{Sizes, Version};
use crate::network::{Network, Tuning};
use crate::options::Recipe;
use crate::{Architecture, Error, Options};

/// The tuning of a training executable that names none, and of every checkpoint of version 1, whatever its width.
pub(super) const UNNAMED_TUNING: Tuning = Tuning {
    table_bound: 0.03,
    table_rate: 1.0,
    table_eps: 1.0,
    penalty: 1.0,
    dense_rate: 0.04,
    dense_decay: 0.5,
    rank_scale: 1.0,
    pair_rate: 0.0,
    pair_penalty: 0.0,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRecipe {
    arch: Architecture,
    table: DType,
    dim: usize,
    batch: usize,
    lr: f64,
    l2: f64,
    seed: u64,
}

impl From<Recipe> for StoredRecipe {
    fn from(recipe: Recipe) -> Self {
        let Recipe { arch, table, dim, batch, lr, l2, seed } = recipe;
        Self { arch, table, dim, batch, lr, l2, seed }
    }
}

impl From<StoredRecipe> for Recipe {
    fn from(stored: StoredRecipe) -> Self {
        let StoredRecipe { arch, table, dim, batch, lr, l2, seed } = stored;
        Self { arch, table, dim, batch, lr, l2, seed }
    }
}

impl StoredRecipe {
    /// The recipe, or why no flags could have given it.
    pub(super) fn checked(self) -> Result<Recipe, String> {
        let recipe = self.into();
        let mut options = Options::default();
        options.adopt(recipe).expect("no option was given");
        options.check().map_err(|error| error.to_string())?;
        Ok(recipe)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSizes {
    table_rows: usize,
    slots: usize,
    numbers: usize,
    is_sparse: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    bags: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pair_bits: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    is_regression: bool,
}

impl From<Sizes> for StoredSizes {
    fn from(sizes: Sizes) -> Self {
        let Sizes { table_rows, slots, bags, numbers, is_positional, pair_bits, is_regression } = sizes;
        Self { table_rows, slots, numbers, is_sparse: is_positional, bags, pair_bits, is_regression }
    }
}

impl From<StoredSizes> for Sizes {
    fn from(stored: StoredSizes) -> Self {
        let StoredSizes { table_rows, slots, numbers, is_sparse, bags, pair_bits, is_regression } = stored;
        Self { table_rows, slots, bags, numbers, is_positional: is_sparse, pair_bits, is_regression }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredTuning {
    table_bound: f64,
    table_rate: f64,
    table_eps: f64,
    penalty: f64,
    dense_rate: f64,
    dense_decay: f64,
    rank_scale: f64,
    #[serde(default)]
    pair_rate: f64,
    #[serde(default)]
    pair_penalty: f64,
}

impl From<Tuning> for StoredTuning {
    fn from(tuning: Tuning) -> Self {
        Self {
            table_bound: tuning.table_bound,
            table_rate: tuning.table_rate,
            table_eps: tuning.table_eps,
            penalty: tuning.penalty,
            dense_rate: tuning.dense_rate,
            dense_decay: tuning.dense_decay,
            rank_scale: tuning.rank_scale,
            pair_rate: tuning.pair_rate,
            pair_penalty: tuning.pair_penalty,
        }
    }
}

impl From<StoredTuning> for Tuning {
    fn from(stored: StoredTuning) -> Self {
        Self {
            table_bound: stored.table_bound,
            table_rate: stored.table_rate,
            table_eps: stored.table_eps,
            penalty: stored.penalty,
            dense_rate: stored.dense_rate,
            dense_decay: stored.dense_decay,
            rank_scale: stored.rank_scale,
            pair_rate: stored.pair_rate,
            pair_penalty: stored.pair_penalty,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Note {
    recipe: StoredRecipe,
    sizes: StoredSizes,
    replicas: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    entries: [usize; 2],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tuning: Option<StoredTuning>,
    /// The format version of the model. It is left out for version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model_version: Option<u32>,
}

/// The note's text for a network that predicts or, with a `tuning`, trains.
pub(crate) fn describe(network: Network, tuning: Option<Tuning>) -> String {
    to_json(&Note {
        recipe: network.recipe.into(),
        sizes: network.sizes.into(),
        replicas: network.replicas,
        entries: network.entries,
        tuning: tuning.map(Into::into),
        model_version: Some(network.version as u32).filter(|_| network.version != Version::One),
    })
}

/// Keeps the description in the graph, under the name of the command that builds it.
pub(crate) fn write_note(graph: &mut Graph, network: Network, tuning: Option<Tuning>) {
    let command = if tuning.is_some() { "train" } else { "predict" };
    graph.note(command, &describe(network, tuning));
}

/// The network of an executable of `train`, and its tuning.
pub(crate) fn of_trainer(executable: &Executable) -> Result<(Network, Tuning), Error> {
    let (network, tuning) = read_note(executable, "train")?;
    Ok((network, tuning.unwrap_or(UNNAMED_TUNING)))
}

/// The network of an executable of `predict`.
pub(crate) fn of_predictor(executable: &Executable) -> Result<Network, Error> {
    Ok(read_note(executable, "predict")?.0)
}

fn read_note(executable: &Executable, command: &str) -> Result<(Network, Option<Tuning>), Error> {
    let foreign = || Error::Option(format!("the executable was not compiled by {command}"));
    let text = executable.note(command).ok_or_else(foreign)?;
    let note: Note = serde_json::from_str(text).map_err(|_| foreign())?;
    let recipe = note.recipe.checked().map_err(Error::Option)?;
    let number = note.model_version.unwrap_or(Version::One as u32);
    let version = Version::of_number(number).ok_or_else(|| {
        Error::Option(format!(
            "the executable is for models of format version {number}, which need a later halfstep"
        ))
    })?;
    let network =
        Network { version, recipe, sizes: note.sizes.into(), replicas: note.replicas, entries: note.entries };
    Ok((network, note.tuning.map(Into::into)))
}
