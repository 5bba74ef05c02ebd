//! Scoring a file, as an application of the runtime.

use std::io;
use std::path::Path;

use halfstep_graph::{Application, Cpu, Device, Driver, Engine, Executable, Graph};
use halfstep_io::records::room;
use halfstep_kernels::DefaultFloatMode;

use crate::data::{Batch, Findings, batches_of_file};
use crate::model::restore;
use crate::network::Network;
use crate::overlap::{Emit, feed};
use crate::stored::network::{describe, of_predictor};
use crate::{Error, InputOptions, Metrics, Model, Prediction, Watcher};

/// What takes the probabilities of consecutive rows.
type Sink<'a> = &'a mut (dyn FnMut(&[f32]) -> io::Result<()> + Send);

impl Model {
    /// The probability of the positive class for each row of `file`, on `threads` or on all cores.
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
        self.predict_with(device, file, &InputOptions::default(), watcher)
    }

    /// [`predict_on`](Self::predict_on), with `options` that say how the file is to be read.
    pub fn predict_with(
        &self,
        device: impl Device,
        file: impl AsRef<Path>,
        options: &InputOptions,
        watcher: &dyn Watcher,
    ) -> Result<(Vec<f32>, Prediction), Error> {
        let mut all = Vec::new();
        let mut sink = |scores: &[f32]| {
            room::reserve(&mut all, scores.len()).map_err(io::Error::other)?;
            all.extend_from_slice(scores);
            Ok(())
        };
        let mut predicting =
            Predicting { model: self, file: file.as_ref(), watcher, sink: &mut sink }.with(options);
        match Driver::new().device(device).run(&mut predicting) {
            Ok(prediction) => Ok((all, prediction.expect("it was not only compiled"))),
            Err(Error::Scores(error)) => Err(error.downcast().map_or_else(Error::Scores, Error::Memory)),
            Err(error) => Err(error),
        }
    }
}

/// Streams the scores of a file's rows into a sink.
#[allow(missing_docs)]
pub struct Predicting<'a> {
    pub model: &'a Model,
    pub file: &'a Path,
    pub watcher: &'a dyn Watcher,
    pub sink: Sink<'a>,
}

impl Application for Predicting<'_> {
    type Output = Prediction;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        room::require(0)?;
        Ok(self.model.network().build(graph, None)?)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        let compiled = of_predictor(executable)?;
        let own = self.model.network();
        // The versions so far differ in their encoders, and not in their graphs.
        if compiled == (Network { version: compiled.version, ..own }) {
            Ok(())
        } else {
            Err(Error::Option(format!(
                "the model is {}, but the executable was compiled for {}",
                describe(own, None),
                describe(compiled, None)
            )))
        }
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Prediction, Error> {
        self.score(engine, &InputOptions::default())
    }
}

/// [`Predicting`] with options for its file.
pub struct PredictingWith<'a> {
    predicting: Predicting<'a>,
    options: &'a InputOptions,
}

impl Application for PredictingWith<'_> {
    type Output = Prediction;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        self.predicting.build(graph)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        self.predicting.accept(executable)
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Prediction, Error> {
        self.predicting.score(engine, self.options)
    }
}

impl<'a> Predicting<'a> {
    /// Reads the file as `options` say.
    pub fn with(self, options: &'a InputOptions) -> PredictingWith<'a> {
        PredictingWith { predicting: self, options }
    }

    fn score(&mut self, mut engine: Engine<'_>, options: &InputOptions) -> Result<Prediction, Error> {
        let _mode = DefaultFloatMode::enter();
        let Self { model, file, watcher, ref mut sink } = *self;
        room::require(0)?;
        let encoder = &model.encoder;
        let network = model.network();
        let executable = engine.executable().clone();
        restore(&mut engine, executable.variables(), &model.weights)?;
        let mut metrics = Metrics::default();
        let mut count = 0;
        let mut findings = Findings::default();
        let produce = |emit: Emit<'_, _>| {
            findings = batches_of_file(file, encoder, options, network.recipe.batch, watcher, emit)?;
            Ok(())
        };
        feed(engine.threads(), produce, |batch: Batch| {
            let batch = batch.with_ranks(encoder);
            let scores = network.predict(&mut engine, &batch)?;
            metrics.reserve(scores.len())?;
            for (&score, class) in scores.iter().zip(batch.classes()) {
                if let Some(is_positive) = class {
                    metrics.add(score, is_positive);
                }
            }
            count += scores.len() as u64;
            sink(&scores).map_err(Error::Scores)
        })?;
        if count == 0 {
            return Err(Error::data(file, None, "it has no rows"));
        }
        findings.notes.iter().for_each(|note| watcher.note(note));
        if findings.has_ids_for_labels {
            metrics = Metrics::default();
        }
        Ok(Prediction {
            rows: count,
            labelled_rows: metrics.rows(),
            auc: metrics.auc(),
            log_loss: metrics.log_loss(),
            positive: model.positive().to_owned(),
            unseen: findings.unseen,
            usage: engine.usage(),
        })
    }
}
