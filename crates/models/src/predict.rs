//! Scoring rows, as an application of the runtime.

use std::io;
use std::path::Path;

use halfstep_graph::{Application, Cpu, Device, Driver, Engine, Executable, Graph, Usage};
use halfstep_io::records::room;
use halfstep_kernels::DefaultFloatMode;

use crate::data::{Batch, Findings, ToScore, read_to_score};
use crate::network::{Network, Outputs};
use crate::overlap::{Emit, feed};
use crate::stored::network::{describe, of_predictor};
use crate::{Architecture, Data, Error, InputOptions, Metrics, Model, Prediction, Watcher};

impl Model {
    /// The score of each row of `file`, on `threads` or on all cores. [`score`](Self::score) suits repeated calls better.
    pub fn predict(
        &self,
        file: impl AsRef<Path>,
        threads: Option<usize>,
        watcher: &dyn Watcher,
    ) -> Result<(Vec<f32>, Prediction), Error> {
        self.predict_on(Cpu::new().threads(threads), file, watcher)
    }

    /// [`predict`](Self::predict) on a `device` with one replica, such as a GPU.
    pub fn predict_on(
        &self,
        device: impl Device,
        file: impl AsRef<Path>,
        watcher: &dyn Watcher,
    ) -> Result<(Vec<f32>, Prediction), Error> {
        self.predict_with(device, &Data::files([file]), &InputOptions::default(), watcher)
    }

    /// [`predict_on`](Self::predict_on) for any `data`, with `options` that say how it is to be read.
    pub fn predict_with(
        &self,
        device: impl Device,
        data: &Data,
        options: &InputOptions,
        watcher: &dyn Watcher,
    ) -> Result<(Vec<f32>, Prediction), Error> {
        let mut all = Vec::new();
        let mut sink = |more: Scores<'_>| {
            room::reserve(&mut all, more.scores.len()).map_err(io::Error::other)?;
            all.extend_from_slice(more.scores);
            Ok(())
        };
        match Driver::new().device(device).run(&mut Scoring {
            model: self,
            data,
            options,
            watcher,
            sink: &mut sink,
        }) {
            Ok(prediction) => Ok((all, prediction.expect("it was not only compiled"))),
            Err(Error::Scores(error)) => Err(error.downcast().map_or_else(Error::Scores, Error::Memory)),
            Err(error) => Err(error),
        }
    }

    fn build(&self, graph: &mut Graph) -> Result<(), Error> {
        room::require(0)?;
        Ok(self.network().build(graph, None)?)
    }

    fn accept(&self, executable: &Executable) -> Result<(), Error> {
        let compiled = of_predictor(executable)?;
        let own = self.network();
        // The versions have the same layers for the same sizes.
        if compiled == (Network { version: compiled.version, ..own }) {
            return Ok(());
        }
        Err(Error::Option(format!(
            "the model is {}, but the executable was compiled for {}",
            describe(own, None),
            describe(compiled, None)
        )))
    }
}

/// The scores of consecutive rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scores<'a> {
    /// One for each row.
    pub scores: &'a [f32],
    /// Row by row, the cells of the columns that [`InputOptions::keep`] names.
    pub kept: &'a [String],
}

/// Streams the scores of some rows into a sink.
#[allow(missing_docs)]
pub struct Scoring<'a> {
    pub model: &'a Model,
    pub data: &'a Data,
    pub options: &'a InputOptions,
    pub watcher: &'a dyn Watcher,
    pub sink: &'a mut (dyn FnMut(Scores<'_>) -> io::Result<()> + Send),
}

impl Application for Scoring<'_> {
    type Output = Prediction;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        self.model.build(graph)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        self.model.accept(executable)
    }

    fn execute(&mut self, mut engine: Engine<'_>) -> Result<Prediction, Error> {
        let _mode = DefaultFloatMode::enter();
        let Self { model, data, options, watcher, ref mut sink } = *self;
        room::require(0)?;
        let encoder = &model.encoder;
        let network = model.network();
        let executable = engine.executable().clone();
        for name in executable.variables() {
            let bytes = model.weights.get(name).map_or(&[][..], |bytes| bytes);
            engine.set_bytes(name, executable.variable(name)?.0, bytes)?;
        }
        let mut tally = Tally::new(model);
        let mut findings = Findings::default();
        let produce = |emit: Emit<'_, _>| {
            findings = read_to_score(data, encoder, options, network.shape(), watcher, emit)?;
            Ok(())
        };
        feed(engine.threads(), produce, |rows: ToScore| {
            let batch = rows.draft.finish(encoder, network.shape())?;
            let scores = tally.add(&batch, network.predict(&mut engine, &batch, Vec::new())?)?;
            sink(Scores { scores: &scores, kept: &rows.kept }).map_err(Error::Scores)
        })?;
        if tally.rows == 0 {
            return Err(Error::data(&data.title(), None, "it has no rows"));
        }
        Ok(tally.finish(findings, engine.usage(), watcher))
    }
}

/// [`Scoring`] for one file, with no options.
#[allow(missing_docs)]
pub struct Predicting<'a> {
    pub model: &'a Model,
    pub file: &'a Path,
    pub watcher: &'a dyn Watcher,
    pub sink: &'a mut (dyn FnMut(&[f32]) -> io::Result<()> + Send),
}

impl Application for Predicting<'_> {
    type Output = Prediction;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        self.model.build(graph)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        self.model.accept(executable)
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Prediction, Error> {
        let Self { model, file, watcher, ref mut sink } = *self;
        let sink = &mut |more: Scores<'_>| sink(more.scores);
        Scoring { model, data: &Data::files([file]), options: &InputOptions::default(), watcher, sink }
            .execute(engine)
    }
}

/// Counts what has been scored.
pub(crate) struct Tally<'a> {
    model: &'a Model,
    metrics: Metrics,
    rows: u64,
    left_out: u64,
}

impl<'a> Tally<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        Self { model, metrics: Metrics::default(), rows: 0, left_out: 0 }
    }

    /// Returns the scores of the rows of a `batch`.
    pub(crate) fn add(&mut self, batch: &Batch, outputs: Outputs) -> Result<Vec<f32>, Error> {
        let target = &self.model.encoder.target;
        let mut scores = outputs.scores;
        scores.truncate(batch.rows);
        self.metrics.reserve(batch.mask.iter().filter(|&&weight| weight > 0.0).count())?;
        for ((score, &label), &weight) in scores.iter_mut().zip(&batch.labels).zip(&batch.mask) {
            if weight > 0.0 {
                self.metrics.add_output(target, *score, label, weight);
            }
            *score = target.score(*score);
        }
        self.rows += batch.rows as u64;
        self.left_out += batch.left_out;
        Ok(scores)
    }

    /// Passes the notes on to the `watcher`.
    pub(crate) fn finish(mut self, findings: Findings, usage: Usage, watcher: &dyn Watcher) -> Prediction {
        findings.notes.iter().for_each(|note| watcher.note(note));
        if self.left_out > 0 {
            let count = self.left_out;
            watcher.note(&format!(
                "{count} features are left out of rows that have more than any in training had"
            ));
        }
        if self.model.encoder.depends_on_order() && self.model.recipe.arch != Architecture::Fm {
            watcher.note("this model is of version 1, whose scores depend on the places of a line's features; train it anew");
        }
        if findings.has_ids_for_labels {
            self.metrics = Metrics::default();
        }
        Prediction {
            rows: self.rows,
            labelled_rows: self.metrics.rows(),
            auc: self.metrics.auc(),
            log_loss: self.metrics.log_loss(),
            rmse: self.metrics.rmse(),
            positive: self.model.positive().to_owned(),
            unseen: findings.unseen,
            usage,
        }
    }
}
