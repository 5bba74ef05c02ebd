//! Training, as an application of the runtime.

mod checkpoint;
mod epochs;
mod plan;
mod planner;
mod state;

use std::path::{Path, PathBuf};
use std::time::Instant;

use halfstep_comm::Ranks;
use halfstep_graph::{Application, Cpu, Device, Driver, Engine, Executable, Graph};
use halfstep_io::records::room;
use halfstep_io::{Escaped, OutputPath, check_paths};
use halfstep_kernels::DefaultFloatMode;
use halfstep_kernels::Team;
use serde_json::json;

use self::checkpoint::Checkpoints;
use self::epochs::Run;
pub(crate) use self::plan::Plan;
use self::planner::Planner;
pub(crate) use self::state::{Snapshot, State};
use crate::data::{Part, Version};
use crate::network::Tuning;
use crate::stored::network::StoredSizes;
use crate::{Error, Options, Report, Watcher, page, stored};

/// Trains a model on `file`, and writes it to `output`. If it fails, an earlier file there is as it was.
pub fn train(
    file: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Report, Error> {
    train_on(Cpu::new().threads(options.threads), file, output, options, watcher)
}

/// [`train`] on a `device` with one replica, such as a GPU.
pub fn train_on(
    device: impl Device,
    file: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Report, Error> {
    let mut training = Training::new(file.as_ref(), output.as_ref(), options, watcher, (1, true))?;
    Ok(Driver::new().device(device).run(&mut training)?.expect("it was not only compiled"))
}

/// [`train`] for any driver. Building its graph takes a pass over the file, which sizes the table.
pub struct Training<'a> {
    file: &'a Path,
    output: PathBuf,
    checkpoint: PathBuf,
    page: Option<OutputPath>,
    options: Options,
    replicas: usize,
    ranks: Ranks,
    watcher: &'a dyn Watcher,
    prepared: Option<Prepared>,
}

/// What the first pass leaves for the run.
struct Prepared {
    plan: Plan,
    resumed: Option<Snapshot>,
    seconds: f64,
}

impl<'a> Training<'a> {
    /// Checks the options, and the paths if this process `writes`. The device must have so many `replicas` in all.
    pub fn new(
        file: &'a Path,
        output: &Path,
        options: &Options,
        watcher: &'a dyn Watcher,
        (replicas, writes): (usize, bool),
    ) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        options.check()?;
        room::require(0)?;
        let checkpoint = output.with_added_extension("checkpoint");
        let mut inputs = vec![file];
        inputs.extend(options.valid.as_deref());
        let mut outputs = vec![output, &checkpoint];
        outputs.extend(options.report.as_deref());
        check_paths(&inputs, &outputs)?;

        let mut page = None;
        if writes {
            OutputPath::check(output).map_err(Error::Path)?;
            // A new checkpoint needs only the model's folder.
            if checkpoint.exists() {
                OutputPath::check(&checkpoint).map_err(Error::Path)?;
            }
            page = options.report.as_ref().map(OutputPath::check).transpose().map_err(Error::Path)?;
        }
        Ok(Self {
            file,
            output: output.to_owned(),
            checkpoint,
            page,
            options: options.clone(),
            replicas,
            ranks: Ranks::default(),
            watcher,
            prepared: None,
        })
    }

    /// The ranks of the device. The first then tells the others what a checkpoint holds, so only it needs the file.
    #[must_use]
    pub fn among(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// Takes the first pass, for a model of this `version`. `compiled_tuning` is that of an executable that was loaded.
    fn prepare(&mut self, version: Version, compiled_tuning: Option<Tuning>) -> Result<&Plan, Error> {
        let start = Instant::now();
        let checkpoint = self.find_checkpoint()?;
        let planner = Planner {
            file: self.file,
            checkpoint_path: &self.checkpoint,
            options: self.options.clone(),
            replicas: self.replicas,
            compiled_tuning,
            version,
            team: Team::new(self.options.threads).map_err(halfstep_graph::Error::from)?,
            watcher: self.watcher,
        };
        let (plan, resumed) = match checkpoint {
            Some(checkpoint) => {
                let (plan, snapshot) = planner.resumed(checkpoint)?;
                (plan, Some(snapshot))
            }
            None => (planner.fresh()?, None),
        };
        room::require(0)?;
        let encoder = &plan.data.encoder;
        self.watcher.columns(encoder.schema.label(), &encoder.classes.0[1], &encoder.describe_columns());
        let seconds = start.elapsed().as_secs_f64();
        Ok(&self.prepared.insert(Prepared { plan, resumed, seconds }).plan)
    }

    /// The checkpoint to go on from. If there is one that will be lost instead, the watcher is warned.
    fn find_checkpoint(&self) -> Result<Option<stored::checkpoint::Checkpoint>, Error> {
        if self.options.resume {
            let checkpoint = stored::checkpoint::load(&self.checkpoint, &self.ranks)?;
            if checkpoint.is_none() {
                self.watcher.note("there is no checkpoint, so training starts from the beginning");
            }
            return Ok(checkpoint);
        }
        if self.ranks.is_first() && self.checkpoint.exists() {
            self.watcher.warning(&format!(
                "training starts from the beginning and will discard {}; --resume goes on from it",
                Escaped(self.checkpoint.display())
            ));
            // A run that is cancelled later saves a checkpoint of its own.
            if self.watcher.is_cancelled() {
                return Err(halfstep_graph::Error::Cancelled.into());
            }
        }
        Ok(None)
    }

    fn warn_if_worse_than_base_rate(&self, plan: &Plan, report: &Report) {
        let Some(log_loss) = report.log_loss else { return };
        let base_rate = plan.data.base_rate_log_loss();
        if log_loss > base_rate {
            self.watcher.warning(&format!(
                "the model is worse than giving every row the share of positives: its validation log-loss is \
                 {log_loss:.4}, against {base_rate:.4}; try more rows, a larger --l2 or a smaller --lr"
            ));
        }
    }
}

impl Application for Training<'_> {
    type Output = Report;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let plan = self.prepare(Version::LATEST, None)?;
        Ok(plan.network.build(graph, Some(plan.tuning))?)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        let (compiled, tuning) = stored::network::of_trainer(executable)?;
        self.options
            .adopt(compiled.recipe)
            .map_err(|contradiction| Error::Option(contradiction.to_string()))?;
        if compiled.replicas != self.replicas {
            return Err(Error::Option(format!(
                "there are {} replicas, but the executable was compiled for {}",
                self.replicas, compiled.replicas
            )));
        }
        let sizes = self.prepare(compiled.version, Some(tuning))?.network.sizes;
        if sizes != compiled.sizes {
            return Err(Error::Option(format!(
                "the data has the sizes {}, but the executable was compiled for {}",
                json!(StoredSizes::from(sizes)),
                json!(StoredSizes::from(compiled.sizes))
            )));
        }
        Ok(())
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Report, Error> {
        let _mode = DefaultFloatMode::enter();
        let start = Instant::now();
        let Prepared { plan, resumed, seconds } =
            self.prepared.take().expect("the driver builds or loads first");
        let no_progress = State::default();
        let state = resumed.as_ref().map_or(&no_progress, |snapshot| &snapshot.state);
        if !engine.ranks().all().agree(stored::checkpoint::describe(&plan, state)?.as_bytes())? {
            return Err(Error::Option("the ranks have read different data".to_owned()));
        }
        let checkpoints = Checkpoints::new(&self.checkpoint, &plan, self.options.checkpoint_every);
        let mut run = Run::start(engine, &plan, resumed, checkpoints, self.watcher)?;
        run.train()?;
        let report = report(&plan, &run, seconds + start.elapsed().as_secs_f64());
        if run.engine.ranks().is_first() {
            let recipe = plan.network.recipe;
            let executable = run.engine.executable();
            stored::model::save(&self.output, recipe, &plan.data.encoder, &run.state, &run.best, executable)?;
            run.checkpoints.remove();
        }

        if self.options.report.is_some() {
            // All ranks validate, and the first writes.
            let mut metrics = run.validate_best()?;
            if let Some(path) = &self.page {
                let name = self.file.file_name().unwrap_or_default().to_string_lossy();
                let text = page::render(&name, &report, &mut metrics);
                path.write(|out| out.write_all(text.as_bytes()))?;
            }
        }
        self.warn_if_worse_than_base_rate(&plan, &report);
        Ok(report)
    }
}

/// The report of a run that has ended after so many `seconds`.
fn report(plan: &Plan, run: &Run<'_, '_>, seconds: f64) -> Report {
    let encoder = &plan.data.encoder;
    let best = run.state.history[run.state.best_epoch - 1];
    Report {
        rows: plan.data.rows_in_file,
        validation_rows: plan.data.rows(Part::Validation),
        epochs: run.state.history.len(),
        best_epoch: best.epoch,
        auc: best.auc,
        log_loss: best.log_loss,
        rows_per_second: run.rows_trained as f64 / seconds,
        seconds,
        usage: run.engine.usage(),
        arch: plan.network.recipe.arch,
        table: plan.network.recipe.table,
        label: encoder.schema.label().to_owned(),
        positive: encoder.classes.0[1].clone(),
        columns: encoder.describe_columns(),
        history: run.state.history.clone(),
    }
}
