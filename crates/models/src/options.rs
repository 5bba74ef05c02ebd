//! The options of training, and their defaults.

use std::path::PathBuf;

use halfstep_graph::{Contradiction, DType};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Data, Error};

/// A kind of click model. Each embeds every column, and has a bias and a linear part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Architecture {
    /// A factorization machine: the sum of the inner products of all pairs of embeddings.
    Fm,
    /// That, and a network on the embeddings side by side.
    DeepFm,
    /// A network on each pair's inner product, with the numbers as one more vector.
    Dlrm,
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Task {
    /// The probability of one of two classes.
    Binary,
    /// A number.
    Regression,
}

/// The decimal mark of numbers such as `1,234` and `1.234`. The other mark is then a thousands separator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Decimal {
    Point,
    Comma,
}

/// The order of day, month and year in dates such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Dates {
    Dmy,
    Mdy,
}

/// What `halfstep predict` takes as flags about its file. What is left at `None` follows from the file and the model.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct InputOptions {
    pub header: Option<bool>,
    pub decimal: Option<Decimal>,
    pub dates: Option<Dates>,
    /// Columns whose cells go into the output beside the scores.
    pub keep: Vec<String>,
}

/// What `halfstep train` takes as flags, under the same names. What is left at `None` gets its default, or the value
/// in an executable that is loaded or a checkpoint that is resumed. A column is given by its name, or by its number from 1.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Options {
    pub label: Option<String>,
    pub task: Option<Task>,
    pub positive: Option<String>,
    pub weight: Option<String>,
    pub header: Option<bool>,
    pub decimal: Option<Decimal>,
    pub dates: Option<Dates>,
    pub categorical: Vec<String>,
    pub numeric: Vec<String>,
    pub multi: Vec<String>,
    pub drop: Vec<String>,
    pub max_categories: Option<usize>,
    pub valid: Option<PathBuf>,
    /// In the place of `valid`, any rows to validate on.
    #[serde(skip)]
    pub valid_data: Option<Data>,
    pub holdout: Option<f64>,
    pub holdout_by: Option<String>,
    pub init: Option<PathBuf>,
    pub arch: Option<Architecture>,
    pub pairs: Option<bool>,
    pub table: Option<DType>,
    pub dim: Option<usize>,
    pub batch: Option<usize>,
    pub lr: Option<f64>,
    pub l2: Option<f64>,
    pub seed: Option<u64>,
    pub epochs: Option<usize>,
    pub patience: Option<usize>,
    pub checkpoint_every: Option<f64>,
    pub resume: bool,
    pub report: Option<PathBuf>,
    pub threads: Option<usize>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let within = |value: Option<usize>, most| value.is_none_or(|value| (1..=most).contains(&value));
        let rules = [
            (within(self.max_categories, 1 << 28), "--max-categories must be from 1 to 2^28"),
            (within(self.dim, 1024), "--dim must be from 1 to 1024"),
            (within(self.batch, 1 << 20), "--batch must be from 1 to 2^20"),
            (within(self.epochs, usize::MAX), "--epochs must be at least 1"),
            (within(self.patience, usize::MAX), "--patience must be at least 1"),
            (
                self.holdout.is_none_or(|share| (0.0..=0.5).contains(&share)),
                "--holdout must be from 0 to 0.5",
            ),
            (
                self.holdout.is_none() || self.validation().is_none(),
                "--holdout and --valid exclude each other",
            ),
            (
                self.holdout_by.is_none() || self.held_out_share() > Some(0.0),
                "--holdout-by needs rows to hold out, and so excludes --valid and --holdout 0",
            ),
            (
                self.positive.is_none() || self.task != Some(Task::Regression),
                "--positive is not for --task regression",
            ),
            (
                self.lr.is_none_or(|lr| lr > 0.0 && (lr as f32).is_finite()),
                "--lr must be positive and finite",
            ),
            (
                self.l2.is_none_or(|l2| l2 >= 0.0 && (l2 as f32).is_finite()),
                "--l2 must be finite and not negative",
            ),
            (
                self.checkpoint_every.is_none_or(|seconds| seconds >= 0.0),
                "--checkpoint-every must not be negative",
            ),
            (
                self.table.is_none_or(|dtype| matches!(dtype, DType::F16 | DType::Bf16 | DType::F32)),
                "--table must be f16, bf16 or f32",
            ),
        ];
        rules.into_iter().find(|rule| !rule.0).map_or(Ok(()), |rule| Err(Error::Option(rule.1.to_owned())))
    }

    /// Takes on the options of a stored graph, unless one that was given contradicts it.
    pub(crate) fn adopt(&mut self, stored: Recipe) -> Result<(), Contradiction> {
        adopt("--arch", &mut self.arch, stored.arch)?;
        adopt("--table", &mut self.table, stored.table)?;
        adopt("--dim", &mut self.dim, stored.dim)?;
        adopt("--batch", &mut self.batch, stored.batch)?;
        adopt("--lr", &mut self.lr, stored.lr)?;
        adopt("--l2", &mut self.l2, stored.l2)?;
        adopt("--seed", &mut self.seed, stored.seed)
    }

    /// The rows to validate on, if they are not held out.
    pub(crate) fn validation(&self) -> Option<Data> {
        self.valid_data.clone().or_else(|| self.valid.as_ref().map(|path| Data::files([path])))
    }

    /// The categories that a column keeps apart.
    pub(crate) fn category_cap(&self) -> usize {
        self.max_categories.unwrap_or(250_000)
    }

    /// The share of the rows to hold out, or `None` if a file of its own has the validation rows.
    pub(crate) fn held_out_share(&self) -> Option<f64> {
        if self.validation().is_some() { None } else { Some(self.holdout.unwrap_or(0.1)) }
    }

    /// For so many rows in each part.
    pub(crate) fn stopping(&self, training_rows: u64, validation_rows: u64) -> Stopping {
        // Without validation nothing tells when to stop.
        let usual_epochs = if validation_rows > 0 { 30 } else { 3 };
        // Short epochs cost little, and their few validation rows judge them less surely.
        let usual_patience = if training_rows < 100_000 { 5 } else { 2 };
        Stopping {
            epochs: self.epochs.unwrap_or(usual_epochs),
            patience: self.patience.unwrap_or(usual_patience),
        }
    }

    /// For so many training rows, with so many slots in each.
    pub(crate) fn recipe(&self, rows: u64, slots: usize) -> Recipe {
        // A few hundred steps in an epoch, in batches whose embeddings stay in the cache.
        let batch = (rows as usize / 256)
            .next_power_of_two()
            .min((1 << 16) / slots.next_power_of_two())
            .clamp(32, 1024);
        Recipe {
            arch: self.arch.unwrap_or(Architecture::DeepFm),
            table: self.table.unwrap_or(DType::F16),
            dim: self.dim.unwrap_or(16),
            batch: self.batch.unwrap_or(batch),
            lr: self.lr.unwrap_or(0.05),
            l2: self.l2.unwrap_or(15.0),
            seed: self.seed.unwrap_or(0),
        }
    }
}

/// The options that are compiled into a graph.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Recipe {
    pub(crate) arch: Architecture,
    pub(crate) table: DType,
    pub(crate) dim: usize,
    pub(crate) batch: usize,
    pub(crate) lr: f64,
    pub(crate) l2: f64,
    pub(crate) seed: u64,
}

/// When training ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopping {
    /// The most epochs.
    pub(crate) epochs: usize,
    /// The most epochs after the best one.
    pub(crate) patience: usize,
}

/// Sets `option` to the `stored` value, unless it was given another.
pub(crate) fn adopt<T: Serialize>(
    flag: &str,
    option: &mut Option<T>,
    stored: T,
) -> Result<(), Contradiction> {
    Contradiction::check(flag, option.as_ref().map(|given| json!(given)), json!(stored))?;
    *option = Some(stored);
    Ok(())
}
