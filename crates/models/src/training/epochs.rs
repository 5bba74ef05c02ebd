//! The training loop: epochs, validation and early stopping.

use std::ops::Range;
use std::time::Instant;

use halfstep_graph::{DType, Engine, ErrorKind, Executable};
use halfstep_io::records::room;

use super::checkpoint::Checkpoints;
use super::{Plan, Snapshot, State};
use crate::data::{Batch, DataSet, Part};
use crate::model::restore;
use crate::network::Network;
use crate::options::Stopping;
use crate::overlap::fetch;
use crate::stored::Weights;
use crate::{Epoch, Error, Metrics, Watcher};

/// A mean log-loss that no model reaches while it learns. Tossing a coin gives 0.69.
const HOPELESS: f64 = 20.0;
const OVERFLOWED: &str = "the weights have overflowed";

pub(super) struct Run<'a, 'h> {
    pub(super) engine: Engine<'h>,
    pub(super) state: State,
    /// The model after the best epoch so far. Only the first rank has its table.
    pub(super) best: Weights,
    pub(super) checkpoints: Checkpoints<'a>,
    /// By this process.
    pub(super) rows_trained: u64,
    data: &'a DataSet,
    network: Network,
    stopping: Stopping,
    watcher: &'a dyn Watcher,
}

impl<'a, 'h> Run<'a, 'h> {
    /// A run from the beginning, or from where a checkpoint left it.
    pub(super) fn start(
        mut engine: Engine<'h>,
        plan: &'a Plan,
        resumed: Option<Snapshot>,
        checkpoints: Checkpoints<'a>,
        watcher: &'a dyn Watcher,
    ) -> Result<Self, Error> {
        let mut state = State::default();
        let mut best = Weights::new();
        if let Some(snapshot) = resumed {
            let executable = engine.executable().clone();
            if snapshot.state.best_epoch > 0 {
                // The best model may be saved with no further epoch, so check now that it is whole.
                restore(&mut engine, weight_names(&executable), &snapshot.best)?;
            }
            restore(&mut engine, executable.variables(), &snapshot.current)?;
            state = snapshot.state;
            best = snapshot.best;
            watcher.note(&format!("resuming in epoch {} after {} rows", state.history.len() + 1, state.rows));
        } else {
            let share = plan.data.positive_share(Part::Training);
            engine.set("bias", &[libm::log(share / (1.0 - share)) as f32])?;
        }
        Ok(Self {
            engine,
            state,
            best,
            checkpoints,
            rows_trained: 0,
            data: &plan.data,
            network: plan.network,
            stopping: plan.stopping,
            watcher,
        })
    }

    pub(super) fn train(&mut self) -> Result<(), Error> {
        let Stopping { epochs, patience } = self.stopping;
        while self.state.history.len() < epochs && self.state.history.len() - self.state.best_epoch < patience
        {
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
                diverged(OVERFLOWED.to_owned())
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
            self.keep_as_best(number)?;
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
            metrics.reserve(batch.all_rows)?;
            // For the scores with their labels, and for those of all ranks.
            room::require(2 * batch.all_rows.max(scores.len()) * size_of::<[f32; 2]>())?;
            let own: Vec<_> = scores.into_iter().zip(batch.labels).map(<[f32; 2]>::from).collect();
            for &[score, label] in &self.engine.ranks().all().all_gather(&own)?[..batch.all_rows] {
                metrics.add(score, label > 0.0);
            }
            Ok(())
        };
        fetch(threads, |emit| data.batches(Part::Validation, slices, (0, 0), emit), judge)?;
        Ok(metrics)
    }

    fn keep_as_best(&mut self, epoch: usize) -> Result<(), Error> {
        let executable = self.engine.executable();
        for name in weight_names(executable) {
            let bytes = self.engine.bytes(name)?;
            // A loss is taken before its step and on a few rows of the table, so it does not show every overflow.
            if has_overflowed(executable.variable(name)?.0, &bytes) {
                return Err(Error::Diverged { epoch, symptom: OVERFLOWED.to_owned() });
            }
            let kept = self.best.entry(name.to_owned()).or_default();
            kept.reserve(bytes.len())?;
            kept.copy_from_slice(&bytes);
            room::require(0)?;
        }
        Ok(())
    }
}

/// Whether any value is not finite, or is the largest of its 16-bit type, at which updates saturate.
fn has_overflowed(dtype: DType, bytes: &[u8]) -> bool {
    const LARGEST_F16: u16 = 0x7bff;
    const LARGEST_BF16: u16 = 0x7f7f;
    let largest = match dtype {
        DType::F16 => LARGEST_F16,
        DType::Bf16 => LARGEST_BF16,
        _ => return bytes.as_chunks().0.iter().any(|&value| !f32::from_le_bytes(value).is_finite()),
    };
    // Without its sign bit, a float orders as its bits do.
    let sizes = bytes.as_chunks().0.iter().map(|&value| u16::from_le_bytes(value) & 0x7fff);
    sizes.max().is_some_and(|size| size >= largest)
}

/// The optimizer's state has a dot in its names.
fn weight_names(executable: &Executable) -> impl Iterator<Item = &str> {
    executable.variables().filter(|name| !name.contains('.'))
}
