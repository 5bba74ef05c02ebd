//! The training loop: epochs, early stopping, and the closing epochs on all rows.

use std::time::Instant;

use halfstep_graph::{DType, Engine, ErrorKind};
use halfstep_io::records::room;

use super::checkpoint::Checkpoints;
use super::judge::{fit_blend, for_each_step, validate};
use super::{Plan, Start, State, blend, init};
use crate::data::{DataSet, Draft, Part, Steps};
use crate::network::{BLEND, PAIR_BIAS, Runner};
use crate::options::Stopping;
use crate::stored::Weights;
use crate::stored::checkpoint::BEST;
use crate::stored::shards::{StoredWeights, Wanted};
use crate::{Epoch, Error, Watcher};

/// A mean log-loss that no model reaches while it learns. Tossing a coin gives 0.69.
const HOPELESS: f64 = 20.0;
const OVERFLOWED: &str = "the weights have overflowed";

pub(super) struct Run<'a, 'h> {
    pub(super) runner: Runner<'a, 'h>,
    pub(super) progress: Progress<'a>,
    plan: &'a Plan,
}

/// What changes beside the weights.
pub(super) struct Progress<'a> {
    pub(super) state: State,
    /// What this process held of each variable after the best epoch so far.
    pub(super) best: Weights,
    pub(super) checkpoints: Checkpoints<'a>,
    /// In this run.
    pub(super) rows_trained: u64,
    watcher: &'a dyn Watcher,
}

impl<'a, 'h> Run<'a, 'h> {
    pub(super) fn start(
        mut engine: Engine<'h>,
        plan: &'a Plan,
        start: Start,
        checkpoints: Checkpoints<'a>,
        watcher: &'a dyn Watcher,
    ) -> Result<Self, Error> {
        let mut progress =
            Progress { state: State::default(), best: Weights::new(), checkpoints, rows_trained: 0, watcher };
        match start {
            Start::Fresh => start_at_base_rate(&mut engine, &plan.data)?,
            Start::Earlier(earlier, path) => {
                init::start_from(&mut engine, &earlier, &plan.data.encoder, &path)?
            }
            Start::Resumed(state, weights) => {
                progress.best = resume(&mut engine, &weights, state.best_epoch > 0)?;
                watcher.note(&match state.closing_passes {
                    Some(_) => {
                        "resuming in the closing epochs, where --epochs and --patience no longer apply"
                            .to_owned()
                    }
                    None => {
                        format!("resuming in epoch {} after {} rows", state.history.len() + 1, state.rows)
                    }
                });
                progress.state = state;
            }
        }
        Ok(Self { runner: Runner::new(engine, plan.network, plan.tuning, &plan.data)?, progress, plan })
    }

    /// Leaves the engine with the model to save.
    pub(super) fn train(&mut self) -> Result<(), Error> {
        if self.progress.state.closing_passes.is_none() {
            self.find_best()?;
            self.return_to_best()?;
        }
        let number = self.progress.state.history.len();
        self.close().map_err(|error| in_epoch(number, error))
    }

    pub(super) fn return_to_best(&mut self) -> Result<(), Error> {
        for (name, bytes) in &self.progress.best {
            self.runner.engine.set_own_bytes(name, bytes)?;
        }
        Ok(())
    }

    fn find_best(&mut self) -> Result<(), Error> {
        let Stopping { epochs, patience } = self.plan.stopping;
        loop {
            let State { history, best_epoch, .. } = &self.progress.state;
            if history.len() >= epochs || history.len() - best_epoch >= patience {
                return Ok(());
            }
            let number = history.len() + 1;
            self.epoch(number).map_err(|error| in_epoch(number, error))?;
        }
    }

    /// Lets the best model learn the held-out rows too. The rates fall to zero once, over all closing epochs.
    fn close(&mut self) -> Result<(), Error> {
        let _span = tracing::info_span!("closing epochs").entered();
        let state = &self.progress.state;
        let epochs = self.plan.closing_epochs(state.best_epoch);
        let [first_number, first_pass] = [state.history.len() + 1, state.closing_passes.unwrap_or(0)];
        let parts = [Part::Validation, Part::Training];
        let rows = parts.map(|part| self.plan.data.rows(part) as f64);
        let all_rows = epochs as f64 * (rows[0] + rows[1]);
        for pass in first_pass..2 * epochs {
            let rows_before = pass.div_ceil(2) as f64 * rows[0] + (pass / 2) as f64 * rows[1];
            self.progress.state.closing_passes = Some(pass);
            self.pass(parts[pass % 2], first_number + pass / 2, |done| {
                1.0 - (rows_before + done) / all_rows
            })?;
            self.progress.state.restart_epoch();
        }
        if epochs > 0 { refuse_overflow(&self.runner.engine, first_number + epochs - 1) } else { Ok(()) }
    }

    /// Trains on what is left of a `part` in the epoch with this `number`. `pace` gives the share of the learning rates
    /// after so many of its rows.
    fn pass(&mut self, part: Part, number: usize, pace: impl Fn(f64) -> f64) -> Result<(), Error> {
        let Self { runner, progress, plan } = self;
        let rows = plan.data.rows(part) as f64;
        let seed = plan.network.recipe.seed.wrapping_mul(1 << 20).wrapping_add(number as u64);
        let steps = Steps { seed, rows_done: progress.state.rows, done: progress.state.steps, ..Steps::ALL };
        let start = Instant::now();
        for_each_step(runner, &plan.data, part, steps, |runner, drafts| {
            let taken = progress.step(runner, &drafts, pace(progress.state.rows as f64) as f32)?;
            let per_second = (progress.state.rows - steps.rows_done) as f64 / start.elapsed().as_secs_f64();
            progress.watcher.training(number, progress.state.rows as f64 / rows, per_second);
            Ok(taken)
        })
    }

    fn epoch(&mut self, number: usize) -> Result<(), Error> {
        let _span = tracing::info_span!("epoch", number).entered();
        let rows = self.plan.data.rows(Part::Training) as f64;
        let mean_pace = f64::from(self.progress.state.pace());
        // The rates fall to zero within each epoch, so that the model which is judged has come to rest.
        self.pass(Part::Training, number, |done| 2.0 * mean_pace * (1.0 - done / rows))?;

        let Self { runner, progress, plan } = self;
        let data = &plan.data;
        fit_blend(runner, data)?;
        let mut metrics = validate(runner, data)?;
        let loss = progress.state.loss / rows;
        let is_regression = plan.network.sizes.is_regression;
        let unit = data.encoder.target.unit();
        // A regression is as hopeless at ten times the error of giving every row the mean.
        if loss > if is_regression { (HOPELESS * unit).powi(2) } else { HOPELESS } {
            let name = if is_regression { "square error" } else { "log-loss" };
            return Err(diverged(number, format!("the mean {name} is {loss:.1e}")));
        }
        let epoch = Epoch {
            epoch: number,
            train_log_loss: if is_regression { f64::NAN } else { loss },
            auc: metrics.auc(),
            log_loss: metrics.log_loss(),
            train_rmse: Some(loss.sqrt()).filter(|_| is_regression),
            rmse: metrics.rmse(),
        };
        progress.end_epoch(&runner.engine, epoch)
    }
}

impl Progress<'_> {
    /// Takes a step, and returns the rows that all processes have had in it.
    fn step(&mut self, runner: &mut Runner<'_, '_>, drafts: &[Draft], pace: f32) -> Result<u64, Error> {
        let loss = runner.train(drafts, pace)?;
        if !loss.is_finite() {
            return Err(diverged(self.state.history.len() + 1, format!("the loss is {loss}")));
        }
        // The ranks' clocks differ, so the first one's decides.
        let ranks = runner.engine.ranks();
        let is_first = ranks.is_first();
        let mut sums = [
            drafts.iter().map(|draft| draft.rows() as u64).sum(),
            u64::from(is_first && self.watcher.is_cancelled()),
            u64::from(is_first && self.checkpoints.is_due()),
        ];
        ranks.all().all_reduce(&mut sums, |a, b| a + b)?;
        let [taken, cancellations, due] = sums;
        self.state.loss += loss;
        self.state.rows += taken;
        self.state.steps += 1;
        self.rows_trained += taken;
        if cancellations + due > 0 {
            self.checkpoints.save(&runner.engine, &self.state, &self.best)?;
        }
        if cancellations > 0 { Err(halfstep_graph::Error::Cancelled.into()) } else { Ok(taken) }
    }

    fn end_epoch(&mut self, engine: &Engine<'_>, epoch: Epoch) -> Result<(), Error> {
        self.watcher.epoch(&epoch);
        let so_far = self.state.best_epoch.checked_sub(1).and_then(|best| self.state.history[best].loss());
        if so_far.is_none() || epoch.loss() < so_far {
            self.keep_as_best(engine, epoch.epoch)?;
            self.state.best_epoch = epoch.epoch;
        }
        self.state.history.push(epoch);
        self.state.restart_epoch();
        Ok(())
    }

    /// The state of the optimizers is kept too, for a later run to go on from.
    fn keep_as_best(&mut self, engine: &Engine<'_>, epoch: usize) -> Result<(), Error> {
        refuse_overflow(engine, epoch)?;
        for name in engine.executable().variables() {
            let bytes = engine.own_bytes(name)?;
            let kept = self.best.entry(name.to_owned()).or_default();
            kept.reserve(bytes.len())?;
            kept.copy_from_slice(&bytes);
            room::require(0)?;
        }
        Ok(())
    }
}

/// Makes the first scores the mean label. A standardized number has a mean of zero already.
fn start_at_base_rate(engine: &mut Engine<'_>, data: &DataSet) -> Result<(), Error> {
    let sizes = data.encoder.sizes;
    let share = data.base_rate();
    let bias = if sizes.is_regression { 0.0 } else { libm::log(share / (1.0 - share)) as f32 };
    engine.set("bias", &[bias])?;
    if sizes.pair_bits > 0 {
        engine.set(PAIR_BIAS, &[bias])?;
        engine.set(BLEND, &blend::EVEN)?;
    }
    Ok(())
}

/// Sets every variable from the `weights` of a checkpoint, and returns those of its best model if it has one.
fn resume(engine: &mut Engine<'_>, weights: &StoredWeights, has_best: bool) -> Result<Weights, Error> {
    let executable = engine.executable().clone();
    for name in executable.variables() {
        let bytes = weights.read(engine, name, name, Wanted::AsStored)?;
        engine.set_own_bytes(name, &bytes)?;
    }
    let mut best = Weights::new();
    for name in executable.variables().filter(|_| has_best) {
        let stored = format!("{BEST}{name}");
        // Version 1 did not keep the optimizers' state with the best model.
        if is_weight(name) || weights.has(&stored) {
            best.insert(name.to_owned(), weights.read(engine, &stored, name, Wanted::AsStored)?);
        }
    }
    Ok(best)
}

fn diverged(epoch: usize, symptom: String) -> Error {
    Error::Diverged { epoch, symptom }
}

/// Names a step that was refused for its values as a divergence.
fn in_epoch(epoch: usize, error: Error) -> Error {
    match error {
        Error::Diverged { .. } => error,
        _ if error.kind() == ErrorKind::Untrustworthy => diverged(epoch, OVERFLOWED.to_owned()),
        _ => error,
    }
}

/// A loss is taken before its step and on a few rows of the table, so it does not show every overflow.
fn refuse_overflow(engine: &Engine<'_>, epoch: usize) -> Result<(), Error> {
    let executable = engine.executable();
    for name in executable.variables().filter(|name| is_weight(name)) {
        if has_overflowed(executable.variable(name)?.0, &engine.own_bytes(name)?) {
            return Err(diverged(epoch, OVERFLOWED.to_owned()));
        }
    }
    Ok(())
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
fn is_weight(name: &str) -> bool {
    !name.contains('.')
}
