//! When a run saves all that it needs to go on with the same bits.
//!
//! The first rank writes the checkpoint, with the tables whole, so any number of ranks can resume.

use std::path::Path;
use std::time::{Duration, Instant};

use halfstep_graph::Engine;

use super::{Plan, State};
use crate::Error;
use crate::stored::{self, Weights};

pub(super) struct Checkpoints<'a> {
    path: &'a Path,
    plan: &'a Plan,
    every: Option<Duration>,
    last_saved: Instant,
    /// The time that the last one took.
    last_cost: Duration,
}

impl<'a> Checkpoints<'a> {
    /// `every` is in seconds.
    pub(super) fn new(path: &'a Path, plan: &'a Plan, every: Option<f64>) -> Self {
        let every = every.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        Self { path, plan, every, last_saved: Instant::now(), last_cost: Duration::ZERO }
    }

    /// By default every ten seconds, or less often if that would take over a fiftieth of the time.
    pub(super) fn is_due(&self) -> bool {
        self.last_saved.elapsed() >= self.every.unwrap_or(Duration::from_secs(10).max(50 * self.last_cost))
    }

    pub(super) fn save(&mut self, engine: &Engine<'_>, state: &State, best: &Weights) -> Result<(), Error> {
        let _span = tracing::info_span!("checkpoint").entered();
        let start = Instant::now();
        stored::checkpoint::save(self.path, self.plan, state, best, engine)?;
        self.last_saved = Instant::now();
        self.last_cost = start.elapsed();
        Ok(())
    }

    /// Once the model is safe. One that cannot be removed does no harm.
    pub(super) fn remove(&self) {
        let _ = std::fs::remove_file(self.path);
    }
}
