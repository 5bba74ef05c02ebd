//! Scoring a file, as an application of the runtime.

use std::io;
use std::path::Path;

use halfstep_graph::{Application, Cpu, Driver, Engine, Executable, Graph};
use halfstep_io::records::Records;

use crate::data::{Batch, Batcher, CHUNK, watch};
use crate::model::restore;
use crate::network::Network;
use crate::overlap::{Emit, feed};
use crate::{Error, Metrics, Model, Prediction, Watcher};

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
        let mut all = Vec::new();
        let mut sink = |scores: &[f32]| {
            all.extend_from_slice(scores);
            Ok(())
        };
        let prediction = Driver::new().device(Cpu::new().threads(threads)).run(&mut Predicting {
            model: self,
            file: file.as_ref(),
            watcher,
            sink: &mut sink,
        })?;
        Ok((all, prediction.expect("it was not only compiled")))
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
        Ok(self.model.network().build(graph, false)?)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        let (compiled, own) = (Network::of(executable, false)?, self.model.network());
        if compiled == own {
            Ok(())
        } else {
            Err(Error::Option(format!(
                "the model is {}, but the executable was compiled for {}",
                serde_json::json!(own),
                serde_json::json!(compiled)
            )))
        }
    }

    fn execute(&mut self, mut engine: Engine<'_>) -> Result<Prediction, Error> {
        let Self { model, file, watcher, ref mut sink } = *self;
        let (encoder, network, executable) =
            (&model.details.encoder, model.network(), engine.executable().clone());
        restore(&mut engine, executable.variables(), &model.weights)?;
        let mut progress = watch(watcher);
        let mut records = Records::open(file, &mut progress, &|cells| encoder.schema.is_header(cells))?;
        let placement = encoder.schema.locate(&records).map_err(|reason| Error::data(file, None, reason))?;
        let (mut batcher, mut metrics, mut count) =
            (Batcher::new(encoder, network.recipe.batch), Metrics::default(), 0);
        let produce = |emit: Emit<'_, _>| loop {
            let rows = records.read(CHUNK)?;
            if rows.is_empty() {
                return batcher.flush().map_or(Ok(()), emit);
            }
            for row in 0..rows.len() {
                batcher
                    .put_row((file, records.has_decimal_commas()), &placement, &rows, row)?
                    .map_or(Ok(()), &mut *emit)?;
            }
        };
        feed(engine.threads(), produce, |batch: Batch| {
            let batch = batch.with_ranks(encoder);
            let scores = network.predict(&mut engine, &batch)?;
            scores
                .iter()
                .zip(batch.classes())
                .filter_map(|(&score, class)| Some((score, class?)))
                .for_each(|(score, class)| metrics.add(score, class));
            count += scores.len() as u64;
            sink(&scores).map_err(Error::Scores)
        })?;
        if count == 0 {
            return Err(Error::data(file, None, "it has no rows"));
        }
        let left_out = (batcher.left_out > 0).then(|| {
            format!(
                "{} features are left out of rows that have more than any in training had",
                batcher.left_out
            )
        });
        records.notes().iter().chain(&left_out).for_each(|note| watcher.note(note));
        Ok(Prediction {
            rows: count,
            labelled_rows: metrics.rows(),
            auc: metrics.auc(),
            log_loss: metrics.log_loss(),
            unseen: batcher.unseen,
        })
    }
}
