//! The flags of `train` and `predict`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::BoolishValueParser;
use halfstep::clicks::{InputOptions, Options};
use serde::Serialize;

/// How a data set is read. What is serialised are the library's options.
#[derive(Args, Serialize)]
pub(crate) struct Input {
    /// Whether the file has a header: yes or no [default: detected]
    #[arg(long, value_name = "YES|NO", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// The decimal mark in numbers such as 1,234 and 1.234 [default: as the column shows]
    #[arg(long, value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// The order in dates such as 01/02/2024 [default: as the column shows]
    #[arg(long, value_parser = ["dmy", "mdy"])]
    dates: Option<String>,
}

impl Input {
    pub(crate) fn options(&self) -> InputOptions {
        serde_json::to_value(self).and_then(serde_json::from_value).expect("the flags are options")
    }
}

/// What is serialised are the library's options.
#[derive(Args, Serialize)]
pub(crate) struct Train {
    /// Delimited text, Criteo's TSV, libsvm or libffm, gzipped or not
    #[serde(skip)]
    pub(crate) file: PathBuf,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    #[serde(skip)]
    pub(crate) output: PathBuf,
    /// The label's column, by name or by number from 1 [default: label, click, target or y]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The label that scores are the probability of [default: a word such as yes, or else the rarer]
    #[arg(long, value_name = "WORD", allow_negative_numbers = true)]
    positive: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    input: Input,
    /// Columns to take as categories
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Columns to take as numbers
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    numeric: Vec<String>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    drop: Vec<String>,
    /// Categories that a column keeps apart; further ones are hashed [default: 250000]
    #[arg(long, value_name = "N")]
    max_categories: Option<usize>,
    /// A file to validate on, instead of held-out rows
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub(crate) valid: Option<PathBuf>,
    /// The share of the rows to hold out for validation [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = finite)]
    holdout: Option<f64>,
    /// The kind of model [default: deepfm]
    #[arg(long, value_parser = ["fm", "deepfm", "dlrm"])]
    arch: Option<String>,
    /// The type of the embedding table [default: f16]
    #[arg(long, value_parser = ["f16", "bf16", "f32"])]
    table: Option<String>,
    /// Values in an embedding [default: 16]
    #[arg(long, value_name = "N")]
    dim: Option<usize>,
    /// Rows in a step [default: from 32 to 1024, by the size of the file]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// The table's learning rate; that of the other weights follows it [default: 0.05]
    #[arg(long, value_name = "RATE", value_parser = finite)]
    lr: Option<f64>,
    /// The penalty on each embedding's squared length, for a whole epoch [default: 15]
    #[arg(long, value_name = "WEIGHT", value_parser = finite)]
    l2: Option<f64>,
    /// Fixes the model, on any number of threads [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The most passes over the rows [default: 30, or 3 without validation]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// Stop after this many epochs without a better validation log-loss [default: 2, or 5 below 100000 rows]
    #[arg(long, value_name = "N")]
    patience: Option<usize>,
    /// Time between checkpoints, which go to MODEL.checkpoint [default: 10, or more for a large table]
    #[arg(long, value_name = "SECONDS", value_parser = finite)]
    checkpoint_every: Option<f64>,
    /// Go on from the checkpoint, if there is one
    #[arg(long)]
    resume: bool,
    /// Write a page with the learning, ROC and calibration curves
    #[arg(long, value_name = "FILE.html")]
    #[serde(skip)]
    pub(crate) report: Option<PathBuf>,
}

impl Train {
    pub(crate) fn options(&self, threads: Option<usize>) -> Options {
        let mut options: Options =
            serde_json::to_value(self).and_then(serde_json::from_value).expect("the flags are options");
        (options.valid, options.report, options.threads) = (self.valid.clone(), self.report.clone(), threads);
        options
    }
}

#[derive(Args)]
pub(crate) struct Predict {
    /// A model from halfstep train
    pub(crate) model: PathBuf,
    /// Rows with the model's columns, with or without labels
    pub(crate) file: PathBuf,
    /// Where to write one probability for each row [default: standard output, unless --json is given]
    #[arg(short, long, value_name = "SCORES")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) input: Input,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("it must be a finite number")
}
