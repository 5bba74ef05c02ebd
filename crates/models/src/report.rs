//! What training and prediction tell. The serialised field names are those of `--json`.

use halfstep_graph::DType;
use halfstep_graph::Usage;
use serde::{Deserialize, Serialize};

use crate::{Architecture, Task};

/// How a column is used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Column {
    /// From the header, or else its number.
    pub name: String,
    /// `number` or `category`.
    pub kind: &'static str,
    /// Its bins, or its categories that have a row of their own.
    pub values: usize,
    /// Rows that its further categories share by hashing.
    pub hashed: usize,
    /// The embeddings that each cell gets, of `number`, `category`, `bag`, `time`, `weekday` and `hour`. The other fields
    /// describe the first.
    pub encodings: Vec<&'static str>,
    /// After training, its share of what the loss grows by when the values of one column change rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub importance: Option<f64>,
}

/// One pass over the training rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// From 1.
    pub epoch: usize,
    /// The mean log-loss of the training rows, each as it was met. In regression it is NaN.
    pub train_log_loss: f64,
    /// On the validation rows, if they have both classes.
    pub auc: Option<f64>,
    /// On the validation rows, if there are any.
    pub log_loss: Option<f64>,
    /// In regression, the root mean square error of the training rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_rmse: Option<f64>,
    /// In regression, that of the validation rows, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
}

impl Epoch {
    /// The validation log-loss, or in regression the error.
    pub fn loss(&self) -> Option<f64> {
        self.log_loss.or(self.rmse)
    }
}

/// How a model was trained, and how good it is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The rows of the training file, those held out included.
    pub rows: u64,
    /// The rows that were held out, or those of the validation file.
    pub validation_rows: u64,
    /// The epochs that ran.
    pub epochs: usize,
    /// The epoch whose model was kept.
    pub best_epoch: usize,
    /// The epochs that this model then took on all rows, the held-out ones included, before it was saved.
    pub closing_epochs: usize,
    /// After the best epoch, on the validation rows.
    pub auc: Option<f64>,
    /// After the best epoch, on the validation rows.
    pub log_loss: Option<f64>,
    /// In regression, the root mean square error after the best epoch, on the validation rows.
    pub rmse: Option<f64>,
    /// The mean label of the training rows: the share of positives, or in regression the mean value.
    pub base_rate: f64,
    /// The validation rows of the positive class, on which `auc` rests. There are none in regression.
    pub validation_positives: Option<u64>,
    /// Rows trained on in all epochs of this run, over `seconds`.
    pub rows_per_second: f64,
    /// From the first pass over the file to the end of the last epoch.
    pub seconds: f64,
    /// Where it was trained.
    #[serde(flatten)]
    pub usage: Usage,
    /// What the model predicts.
    pub task: Task,
    /// The kind of model.
    pub arch: Architecture,
    /// Whether it has a weight for each pair of values.
    pub pairs: bool,
    /// The type of its table.
    pub table: DType,
    /// The label's column.
    pub label: String,
    /// The class that scores are the probability of. In regression it is empty.
    pub positive: String,
    /// The other columns.
    pub columns: Vec<Column>,
    /// Each epoch.
    pub history: Vec<Epoch>,
}

/// What was scored.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The rows of the file.
    pub rows: u64,
    /// Those of them that have a label.
    pub labelled_rows: u64,
    /// Over those, if they have both classes.
    pub auc: Option<f64>,
    /// Over those, if there are any.
    pub log_loss: Option<f64>,
    /// In regression, the root mean square error over those.
    pub rmse: Option<f64>,
    /// The class that the scores are the probability of. In regression it is empty.
    pub positive: String,
    /// Cells whose category has no row of its own, since training met it once or never.
    pub unseen: u64,
    /// Where they were scored.
    #[serde(flatten)]
    pub usage: Usage,
}

/// Follows training or prediction, and can stop it. All calls come from the calling thread.
#[allow(unused_variables)]
pub trait Watcher {
    /// Something that was decided, which a user should be told.
    fn note(&self, text: &str) {}

    /// Something that a user should act on: a checkpoint is about to be replaced, or the model has learnt nothing.
    /// By default it is passed on as a note. If the watcher then cancels, the checkpoint stays as it is.
    fn warning(&self, text: &str) {
        self.note(text);
    }

    /// The label's column, its positive class and the other columns, once they are known.
    fn columns(&self, label: &str, positive: &str, columns: &[Column]) {}

    /// `done` is the finished share of reading a file, from 0 to 1.
    fn reading(&self, done: f64) {}

    /// `done` is the finished share of an epoch, from 0 to 1.
    fn training(&self, epoch: usize, done: f64, rows_per_second: f64) {}

    /// An epoch has ended.
    fn epoch(&self, epoch: &Epoch) {}

    /// Once this is true, the work ends soon with an error. Training first saves a checkpoint.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Ignores everything.
impl Watcher for () {}
