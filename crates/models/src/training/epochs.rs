//! The training loop: epochs, validation and early stopping.

use std::ops::Range;
use std::time::Instant;

use halfstep_dense::ErrorKind;
use halfstep_graph::{Engine, Executable};
use halfstep_kernels::memory::Buffer;

use super::checkpoint::{Checkpoints, State};
use crate::data::{Batch, DataSet, Part};
use crate::model::{Weights, restore};
use crate::network::Network;
use crate::overlap::fetch;
use crate::{Epoch, Error, Metrics, Options, Watcher};

/// A mean log-loss that no model reaches while it learns. Tossing a coin gives 0.69.
const HOPELESS: f64 = 20.0;

pub(super) struct Run<'a, 'h> {
    pub(super) engine: Engine<'h>,
    pub(super) state: State,
    /// The model after the best epoch so far. Only the first rank has its table.
    pub(super) best: Weights,
    pub(super) checkpoints: Checkpoints,
    /// By this process.
    pub(super) rows_trained: u64,
    data: &'a DataSet,
    network: Network,
    options: &'a Options,
    watcher: &'a dyn Watcher,
}

impl<'a, 'h> Run<'a, 'h> {
    pub(super) fn start(
        mut engine: Engine<'h>,
        data: &'a DataSet,
        network: Network,
        checkpoints: Checkpoints,
        options: &'a Options,
        watcher: &'a dyn Watcher,
    ) -> Result<Self, Error> {
        engine.set("bias", &[libm::log(data.positive_share / (1.0 - data.positive_share)) as f32])?;
        let resumed = if options.resume { checkpoints.load(&mut engine)? } else { None };
        match &resumed {
            Some((state, _)) => watcher.note(&format!(
                "resuming in epoch {} after {} rows",
                state.history.len() + 1,
                state.rows
            )),
            None if options.resume => {
                watcher.note("there is no checkpoint, so training starts from the beginning")
            }
            None => {}
        }
        let (state, best) = resumed.unwrap_or_default();
        Ok(Self { engine, state, best, checkpoints, rows_trained: 0, data, network, options, watcher })
    }

    pub(super) fn train(&mut self) -> Result<(), Error> {
        // Without validation nothing tells when to stop.
        let has_validation = self.data.rows(Part::Validation) > 0;
        // Short epochs cost little, and their few validation rows judge them less surely.
        let usual = if self.data.rows(Part::Training) < 100_000 { 5 } else { 2 };
        let (most, patience) = (
            self.options.epochs.unwrap_or(if has_validation { 30 } else { 3 }),
            self.options.patience.unwrap_or(usual),
        );
        while self.state.history.len() < most && self.state.history.len() - self.state.best_epoch < patience {
            self.epoch()?;
        }
        Ok(())
    }

    /// Leaves the engine with the best model, and so unfit for more training.
    pub(super) fn validate_best(&mut self) -> Result<Metrics, Error> {
        let executable = self.engine.executable().clone();
        restore(&mut self.engine, weight_names(&executable), &self.best)?;
        self.validate()
    }

    fn epoch(&mut self) -> Result<(), Error> {
        let (number, start, before) = (self.state.history.len() + 1, Instant::now(), self.state.rows);
        let (_span, data, slices) =
            (tracing::info_span!("epoch", number).entered(), self.data, self.slices());
        let rows = data.rows(Part::Training) as f64;
        let seed = self.network.recipe.seed.wrapping_mul(1 << 20).wrapping_add(number as u64);
        let diverged = |symptom: String| Error::Diverged { epoch: number, symptom };
        let blame = |error: Error| {
            if error.kind() == ErrorKind::Untrustworthy && !matches!(error, Error::Diverged { .. }) {
                diverged("the weights have overflowed".to_owned())
            } else {
                error
            }
        };
        let (threads, pace) = (self.engine.threads(), self.state.pace());
        let step = |batch: Batch| {
            // The rates fall to zero within each epoch, so that the model which is judged has come to rest.
            let pace = pace * 2.0 * (1.0 - self.state.rows as f64 / rows) as f32;
            let loss = self.network.train(&mut self.engine, &batch, pace)?;
            if !loss.is_finite() {
                return Err(diverged(format!("the loss is {loss}")));
            }
            self.state.loss += f64::from(loss);
            (self.state.rows, self.rows_trained) =
                (self.state.rows + batch.all_rows as u64, self.rows_trained + batch.all_rows as u64);
            self.watcher.training(
                number,
                self.state.rows as f64 / rows,
                (self.state.rows - before) as f64 / start.elapsed().as_secs_f64(),
            );
            // The ranks' clocks differ, so the first one's decides.
            let mut decisions = [self.watcher.is_cancelled(), self.checkpoints.is_due()].map(u8::from);
            self.engine.ranks().all().spread(0, &mut decisions)?;
            let [is_cancelled, is_due] = decisions.map(|decision| decision == 1);
            if is_cancelled || is_due {
                self.checkpoints.save(&self.engine, &self.state, &self.best)?;
            }
            if is_cancelled { Err(halfstep_graph::Error::Cancelled.into()) } else { Ok(()) }
        };
        fetch(threads, |emit| data.batches(Part::Training, slices, (seed, before), emit), step)
            .map_err(blame)?;

        let (train_log_loss, mut metrics) = (self.state.loss / rows, self.validate().map_err(blame)?);
        if train_log_loss > HOPELESS {
            return Err(diverged(format!("the mean log-loss is {train_log_loss:.1e}")));
        }
        let epoch = Epoch { epoch: number, train_log_loss, auc: metrics.auc(), log_loss: metrics.log_loss() };
        self.watcher.epoch(&epoch);
        let so_far = self.state.best_epoch.checked_sub(1).and_then(|best| self.state.history[best].log_loss);
        if so_far.is_none() || epoch.log_loss < so_far {
            self.keep_as_best()?;
            self.state.best_epoch = number;
        }
        self.state.history.push(epoch);
        (self.state.rows, self.state.loss) = (0, 0.0);
        Ok(())
    }

    /// The rows of a batch, and those that this process takes.
    fn slices(&self) -> (usize, Range<usize>) {
        let (len, rank) = (self.network.slice() * self.engine.replicas(), self.engine.ranks().all().member());
        (self.network.recipe.batch, rank * len..(rank + 1) * len)
    }

    /// Every rank gets the metrics of all rows, so that they stop together.
    fn validate(&mut self) -> Result<Metrics, Error> {
        let (_span, data, slices) = (tracing::info_span!("validate").entered(), self.data, self.slices());
        let (threads, mut metrics) = (self.engine.threads(), Metrics::default());
        let judge = |batch: Batch| {
            let mut scores = self.network.predict(&mut self.engine, &batch)?;
            scores.resize(batch.labels.len(), 0.0);
            let own: Vec<_> = scores.into_iter().zip(batch.labels).map(<[f32; 2]>::from).collect();
            for &[score, label] in &self.engine.ranks().all().all_gather(&own)?[..batch.all_rows] {
                metrics.add(score, label > 0.0);
            }
            Ok(())
        };
        fetch(threads, |emit| data.batches(Part::Validation, slices, (0, 0), emit), judge)?;
        Ok(metrics)
    }

    fn keep_as_best(&mut self) -> Result<(), Error> {
        for name in weight_names(self.engine.executable()) {
            let (bytes, kept): (_, &mut Buffer<u8>) =
                (self.engine.bytes(name)?, self.best.entry(name.to_owned()).or_default());
            kept.reserve(bytes.len()).map_err(halfstep_graph::Error::from)?;
            kept.copy_from_slice(&bytes);
        }
        Ok(())
    }
}

/// The optimizer's state has a dot in its names.
fn weight_names(executable: &Executable) -> impl Iterator<Item = &str> {
    executable.variables().filter(|name| !name.contains('.'))
}
