//! Scoring with a loaded model, from any number of threads at once.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use halfstep_graph::{Engine, Usage};
use halfstep_io::records::room;
use halfstep_kernels::{DefaultFloatMode, Team};

use crate::data::{Batch, Draft, Shape, ToScore, read_to_score};
use crate::network::{Lent, Outputs};
use crate::predict::Tally;
use crate::{Data, Error, InputOptions, Model, Prediction, Watcher};

/// The most that is scored in one run of a graph.
const LARGEST: Shape = Shape { rows: 256, entries: 1 << 14 };
/// Each thread gets so many batches at a time.
const BATCHES_FOR_A_THREAD: usize = 4;

/// The idle engines of a model, by their shapes. None holds weights, so each is small.
#[derive(Default)]
pub(crate) struct Engines(Mutex<HashMap<Shape, (Lent, Vec<Engine<'static>>)>>);

impl std::fmt::Debug for Engines {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engines").finish_non_exhaustive()
    }
}

impl Engines {
    fn lock(&self) -> MutexGuard<'_, HashMap<Shape, (Lent, Vec<Engine<'static>>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Model {
    /// The score of each row of `data`, on `threads` or on all cores. It copies no weights, and calls from many
    /// threads run side by side. [`InputOptions::keep`] has no effect here.
    pub fn score(
        &self,
        data: &Data,
        options: &InputOptions,
        threads: Option<usize>,
        watcher: &dyn Watcher,
    ) -> Result<(Vec<f32>, Prediction), Error> {
        let _mode = DefaultFloatMode::enter();
        let mut tally = Tally::new(self);
        let mut scores = Vec::new();
        let mut waiting = Vec::new();
        // A few rows need no team, and finding the usable cores would take longer than they do.
        let mut team = None;
        let mut score_waiting = |team: &Team, waiting: &mut Vec<Draft>| {
            for result in team.map(waiting.iter(), |draft| self.run(draft)) {
                let (batch, outputs) = result?;
                room::reserve(&mut scores, batch.rows)?;
                scores.extend(tally.add(&batch, outputs)?);
            }
            waiting.clear();
            Ok::<_, Error>(())
        };
        let findings =
            read_to_score(data, &self.encoder, options, LARGEST, watcher, &mut |rows: ToScore| {
                waiting.push(rows.draft);
                if team.is_none() && waiting.len() > 1 {
                    team = Some(Team::new(threads).map_err(halfstep_graph::Error::from)?);
                }
                match &team {
                    Some(team) if waiting.len() >= BATCHES_FOR_A_THREAD * team.size() => {
                        score_waiting(team, &mut waiting)
                    }
                    _ => Ok(()),
                }
            })?;
        score_waiting(&team.unwrap_or(Team::SERIAL), &mut waiting)?;
        Ok((scores, tally.finish(findings, Usage::CPU, watcher)))
    }

    /// Scores a `draft` on an idle engine of about its size.
    fn run(&self, draft: &Draft) -> Result<(Batch, Outputs), Error> {
        let _mode = DefaultFloatMode::enter();
        let network = self.network();
        let entries = if network.sizes.bags > 0 { draft.entries().next_power_of_two().max(16) } else { 0 };
        let shape = Shape {
            rows: [1, 8, 64].into_iter().find(|&rows| rows >= draft.rows()).unwrap_or(LARGEST.rows),
            entries,
        };
        let batch = draft.finish(&self.encoder, shape)?;

        let idle = self.engines.lock().get_mut(&shape).map(|(lent, idle)| (lent.clone(), idle.pop()));
        let (lent, engine) = match idle {
            Some(idle) => idle,
            None => (Lent::compile(network, shape, None, None)?, None),
        };
        let mut engine = engine.map_or_else(|| lent.engine(), Ok)?;
        let weights = lent.names().map(|name| self.weights.get(name).map_or(&[][..], |bytes| bytes));
        let outputs = network.predict(&mut engine, &batch, lent.bind(weights))?;
        self.engines.lock().entry(shape).or_insert((lent, Vec::new())).1.push(engine);
        Ok((batch, outputs))
    }
}
