//! The flags of `train`, `predict` and `export`.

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
    /// Delimited text, Parquet, libsvm or libffm, or a folder of such parts
    #[arg(value_name = "FILE", required = true)]
    #[serde(skip)]
    pub(crate) files: Vec<PathBuf>,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    #[serde(skip)]
    pub(crate) output: PathBuf,
    /// The label's column, by name or by number from 1 [default: label, click, target or y]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Whether the label is one of two classes, or a number [default: binary]
    #[arg(long, value_parser = ["binary", "regression"])]
    task: Option<String>,
    /// The column with each row's weight
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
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
    /// Columns whose cells hold several values, with | between them
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    multi: Vec<String>,
    /// Columns to leave out
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    drop: Vec<String>,
    /// Categories that a column keeps apart; further ones are hashed [default: 250000]
    #[arg(long, value_name = "N")]
    max_categories: Option<usize>,
    /// A file or folder to validate on, instead of held-out rows
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub(crate) valid: Option<PathBuf>,
    /// The share of the rows to hold out for validation [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = finite)]
    holdout: Option<f64>,
    /// Hold out the rows with the latest or largest values in this column [default: rows at random]
    #[arg(long, value_name = "COLUMN")]
    holdout_by: Option<String>,
    /// A model to go on from, with the new rows
    #[arg(long, value_name = "MODEL")]
    #[serde(skip)]
    pub(crate) init: Option<PathBuf>,
    /// The kind of model [default: deepfm]
    #[arg(long, value_parser = ["fm", "deepfm", "dlrm"])]
    arch: Option<String>,
    /// Whether each pair of values gets a weight: yes or no [default: unless the data is both wide and long]
    #[arg(long, value_name = "YES|NO", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pairs: Option<bool>,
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
    /// Stop after this many epochs without a better validation loss [default: 2, or 5 below 100000 rows]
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
        options.valid.clone_from(&self.valid);
        options.init.clone_from(&self.init);
        options.report.clone_from(&self.report);
        options.threads = threads;
        options
    }
}

#[derive(Args)]
pub(crate) struct Predict {
    /// A model from halfstep train
    pub(crate) model: PathBuf,
    /// Files or folders of rows with the model's columns, with or without labels
    #[arg(value_name = "FILE", required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// Where to write one score for each row [default: standard output, unless --json is given]
    #[arg(short, long, value_name = "SCORES")]
    pub(crate) output: Option<PathBuf>,
    /// Write CSV, with these columns before the score
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    pub(crate) keep: Vec<String>,
    #[command(flatten)]
    pub(crate) input: Input,
}

#[derive(Args)]
pub(crate) struct Export {
    /// A model from halfstep train
    pub(crate) model: PathBuf,
    /// Where to write the graph
    #[arg(long, value_name = "FILE")]
    pub(crate) onnx: PathBuf,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("it must be a finite number")
}
