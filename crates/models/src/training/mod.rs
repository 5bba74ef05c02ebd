//! Training, as an application of the runtime.

mod blend;
mod checkpoint;
mod epochs;
mod init;
mod judge;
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
pub(crate) use self::state::{Start, State};
use crate::data::Part;
use crate::network::{Network, Tuning};
use crate::stored::network::StoredSizes;
use crate::{Data, Error, Options, Report, Task, Watcher, page, stored};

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
    train_data(device, Data::files([file]), output, options, watcher)
}

/// [`train_on`] for any `data`: several files, a folder of parts, or a frame.
pub fn train_data(
    device: impl Device,
    data: Data,
    output: impl AsRef<Path>,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Report, Error> {
    let mut training = Training::of_data(data, output.as_ref(), options, watcher, (1, true))?;
    Ok(Driver::new().device(device).run(&mut training)?.expect("it was not only compiled"))
}

/// [`train`] for any driver. Building its graph takes a pass over the file, which sizes the table.
pub struct Training<'a> {
    data: Data,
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
    start: Start,
    seconds: f64,
}

impl<'a> Training<'a> {
    /// Checks the options, and the paths if this process `writes`. The device must have so many `replicas` in all.
    pub fn new(
        file: &'a Path,
        output: &Path,
        options: &Options,
        watcher: &'a dyn Watcher,
        place: (usize, bool),
    ) -> Result<Self, Error> {
        Self::of_data(Data::files([file]), output, options, watcher, place)
    }

    /// [`new`](Self::new) for any `data`. The output may replace the model of `--init`, as tomorrow's does today's.
    pub fn of_data(
        data: Data,
        output: &Path,
        options: &Options,
        watcher: &'a dyn Watcher,
        (replicas, writes): (usize, bool),
    ) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        options.check()?;
        room::require(0)?;
        let checkpoint = output.with_added_extension("checkpoint");
        let mut inputs = data.paths();
        inputs.extend(options.validation().iter().flat_map(Data::paths));
        let mut outputs = vec![output, &checkpoint];
        outputs.extend(options.report.as_deref());
        check_paths(&inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>(), &outputs)?;
        check_paths(&Vec::from_iter(options.init.as_deref()), &outputs[1..])?;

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
            data,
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

    /// Takes the first pass. `compiled` is what an executable that was loaded says of itself.
    fn prepare(&mut self, compiled: Option<(Network, Tuning)>) -> Result<&Plan, Error> {
        let clock = Instant::now();
        let checkpoint = self.find_checkpoint()?;
        let planner = Planner {
            data: &self.data,
            checkpoint_path: &self.checkpoint,
            options: self.options.clone(),
            replicas: self.replicas,
            compiled,
            team: Team::new(self.options.threads).map_err(halfstep_graph::Error::from)?,
            ranks: &self.ranks,
            watcher: self.watcher,
        };
        let (plan, start) = match checkpoint {
            Some(checkpoint) => planner.resumed(checkpoint)?,
            None => planner.fresh()?,
        };
        room::require(0)?;
        let encoder = &plan.data.encoder;
        self.watcher.columns(encoder.schema.label(), encoder.target.positive(), &encoder.describe_columns());
        let seconds = clock.elapsed().as_secs_f64();
        Ok(&self.prepared.insert(Prepared { plan, start, seconds }).plan)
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
        let Some(loss) = report.log_loss.or(report.rmse) else { return };
        let of_base_rate = plan.data.loss_of_base_rate();
        let (base_rate, name) = match report.task {
            Task::Binary => ("the share of positives", "log-loss"),
            Task::Regression => ("the mean", "RMSE"),
        };
        if loss > of_base_rate {
            self.watcher.warning(&format!(
                "the model is worse than giving every row {base_rate}: its validation {name} is \
                 {loss:.4}, against {of_base_rate:.4}; try more rows, a larger --l2 or a smaller --lr"
            ));
        }
    }
}

impl Application for Training<'_> {
    type Output = Report;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let plan = self.prepare(None)?;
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
        let Network { sizes, entries, .. } = self.prepare(Some((compiled, tuning)))?.network;
        if entries != compiled.entries {
            return Err(Error::Option(
                "the data has longer rows than the executable was compiled for".to_owned(),
            ));
        }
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
        let clock = Instant::now();
        let Prepared { plan, start, seconds } =
            self.prepared.take().expect("the driver builds or loads first");
        let no_progress = State::default();
        let state = if let Start::Resumed(state, _) = &start { state } else { &no_progress };
        if !engine.ranks().all().agree(stored::checkpoint::describe(&plan, state)?.as_bytes())? {
            return Err(Error::Option("the ranks have read different data".to_owned()));
        }
        let checkpoints = Checkpoints::new(&self.checkpoint, &plan, self.options.checkpoint_every);
        let mut run = Run::start(engine, &plan, start, checkpoints, self.watcher)?;
        run.train()?;
        let mut report = report(&plan, &run, seconds + clock.elapsed().as_secs_f64());
        stored::model::save(&self.output, &plan, &run.progress.state, &run.runner.engine)?;
        if run.runner.engine.ranks().is_first() {
            run.progress.checkpoints.remove();
        }

        // Only a model that has not learnt the held-out rows can be judged by them.
        run.return_to_best()?;
        let mut runner = run.runner;
        let rows_in_all_epochs = report.epochs as u64 * plan.data.rows(Part::Training);
        let importance = judge::importance(&mut runner, &plan.data, rows_in_all_epochs)?;
        report.columns.iter_mut().zip(importance).for_each(|(column, own)| column.importance = Some(own));
        if self.options.report.is_some() {
            // All ranks validate, and the first writes.
            let mut metrics = judge::validate(&mut runner, &plan.data)?;
            if let Some(path) = &self.page {
                let title = self.data.title();
                let text = page::render(
                    &title.file_name().unwrap_or_default().to_string_lossy(),
                    &report,
                    &mut metrics,
                );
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
    let state = &run.progress.state;
    let best = state.history[state.best_epoch - 1];
    Report {
        rows: plan.data.rows_in_file,
        validation_rows: plan.data.rows(Part::Validation),
        epochs: state.history.len(),
        best_epoch: best.epoch,
        closing_epochs: plan.closing_epochs(best.epoch),
        auc: best.auc,
        log_loss: best.log_loss,
        rmse: best.rmse,
        base_rate: plan.data.base_rate(),
        validation_positives: encoder
            .target
            .classes()
            .map(|_| plan.data.totals(Part::Validation).positive_rows()),
        rows_per_second: run.progress.rows_trained as f64 / seconds,
        seconds,
        usage: run.runner.engine.usage(),
        task: encoder.target.task(),
        arch: plan.network.recipe.arch,
        pairs: encoder.sizes.pair_bits > 0,
        table: plan.network.recipe.table,
        label: encoder.schema.label().to_owned(),
        positive: encoder.target.positive().to_owned(),
        columns: encoder.describe_columns(),
        history: state.history.clone(),
    }
}
