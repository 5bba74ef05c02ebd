//! All that a killed run needs to go on with the same bits, in a file beside the model's.
//!
//! The first rank writes and reads it, with the table whole, so any number of ranks can resume.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use halfstep_comm::Ranks;
use halfstep_graph::Engine;
use halfstep_io::tensors::{self, Kind, LoadError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::data::DataSet;
use crate::model::{Weights, restore, tensor};
use crate::network::Network;
use crate::{Epoch, Error, Options};

const KIND: Kind = Kind { name: "checkpoint", version: 1 };
const BEST: &str = "best/";

/// Where training stands.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The finished epochs.
    pub(super) history: Vec<Epoch>,
    /// From 1, or 0 before the first has ended.
    pub(super) best_epoch: usize,
    /// The rows of the current epoch so far, and the sum of their losses.
    pub(super) rows: u64,
    pub(super) loss: f64,
}

impl State {
    /// The share of the learning rates to use. It halves with each epoch that was no better than an earlier one.
    pub(super) fn pace(&self) -> f32 {
        let slow =
            |(pace, best): (f32, f64), loss: f64| if loss < best { (pace, loss) } else { (pace / 2.0, best) };
        self.history.iter().filter_map(|epoch| epoch.log_loss).fold((1.0, f64::INFINITY), slow).0
    }
}

pub(super) struct Checkpoints {
    path: PathBuf,
    /// What must be the same for a run to go on.
    identity: Value,
    every: Option<Duration>,
    /// The time of the last one, and how long it took.
    last: (Instant, Duration),
}

impl Checkpoints {
    pub(super) fn new(model: &Path, data: &DataSet, network: Network, options: &Options) -> Self {
        let mut identity = json!(network.recipe);
        identity["data"] = json!([
            data.fingerprint,
            data.rows_in_file,
            data.positive_share,
            network.sizes,
            xxhash_rust::xxh3::xxh3_64(json!(data.encoder).to_string().as_bytes())
        ]);
        let every = options
            .checkpoint_every
            .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        Self {
            path: model.with_added_extension("checkpoint"),
            identity,
            every,
            last: (Instant::now(), Duration::ZERO),
        }
    }

    /// Checks that all `ranks` have read the same data.
    pub(super) fn compare(&self, ranks: &Ranks) -> Result<(), Error> {
        match ranks.all().agree(self.identity.to_string().as_bytes())? {
            true => Ok(()),
            false => Err(Error::Option("the ranks have read different data".to_owned())),
        }
    }

    /// By default every ten seconds, or less often if that would take over a fiftieth of the time.
    pub(super) fn is_due(&self) -> bool {
        self.last.0.elapsed() >= self.every.unwrap_or(Duration::from_secs(10).max(50 * self.last.1))
    }

    pub(super) fn save(&mut self, engine: &Engine<'_>, state: &State, best: &Weights) -> Result<(), Error> {
        let (_span, start, executable) =
            (tracing::info_span!("checkpoint").entered(), Instant::now(), engine.executable());
        let current = executable
            .variables()
            .map(|name| Ok((name, engine.bytes(name)?)))
            .collect::<Result<Vec<_>, Error>>()?;
        if !engine.ranks().is_first() {
            return Ok(());
        }
        let all = current
            .iter()
            .map(|(name, bytes)| tensor(executable, "", name, bytes))
            .chain(best.iter().map(|(name, bytes)| tensor(executable, BEST, name, bytes)));
        tensors::save(
            &self.path,
            KIND,
            json!([self.identity, state]).to_string(),
            all.collect::<Result<_, _>>()?,
        )?;
        self.last = (Instant::now(), start.elapsed());
        Ok(())
    }

    /// Sets the engine's variables, and returns the state and the best model, if there is a checkpoint.
    pub(super) fn load(&self, engine: &mut Engine<'_>) -> Result<Option<(State, Weights)>, Error> {
        let (ranks, executable) = (engine.ranks().clone(), engine.executable().clone());
        let found = (ranks.is_first() && self.path.exists()).then(|| self.read()).transpose()?;
        let (state, [current, best]) =
            found.map(|(state, weights)| (Some(state), weights)).unwrap_or_default();
        let mut text = json!(state).to_string().into_bytes();
        ranks.all().spread_all(0, &mut text)?;
        let state: Option<State> = serde_json::from_slice(&text).expect("the first rank wrote it");
        state
            .map(|state| restore(engine, executable.variables(), &current).map(|()| (state, best)))
            .transpose()
    }

    /// The state, and the current and the best weights.
    fn read(&self) -> Result<(State, [Weights; 2]), Error> {
        let (text, found) = tensors::load(&self.path, KIND)?;
        let faulty = |reason: &str| Error::from(LoadError::content(&self.path, reason));
        let (identity, state): (Value, State) =
            serde_json::from_str(&text).map_err(|error| faulty(&error.to_string()))?;
        match self
            .identity
            .as_object()
            .into_iter()
            .flatten()
            .find(|&(name, own)| identity.get(name) != Some(own))
        {
            Some((name, _)) if name == "data" => {
                return Err(faulty("it is of other data, or of other choices of columns and validation"));
            }
            Some((name, own)) => {
                return Err(faulty(&format!(
                    "it was made with --{name} {}, not {own}",
                    identity.get(name).unwrap_or(&Value::Null)
                )));
            }
            None => {}
        }
        let (mut current, mut best) = (Weights::new(), Weights::new());
        for own in found {
            match own.name.strip_prefix(BEST) {
                Some(name) => best.insert(name.to_owned(), own.bytes),
                None => current.insert(own.name, own.bytes),
            };
        }
        let fits =
            best.iter().all(|(name, bytes)| current.get(name).is_some_and(|own| own.len() == bytes.len()));
        if !fits
            || state.best_epoch > state.history.len()
            || (state.best_epoch == 0) != state.history.is_empty()
        {
            return Err(faulty("it contradicts itself"));
        }
        Ok((state, [current, best]))
    }

    /// Once the model is safe. One that cannot be removed does no harm.
    pub(super) fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
