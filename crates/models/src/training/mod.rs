//! Training, as an application of the runtime.

mod checkpoint;
mod epochs;

use std::path::{Path, PathBuf};
use std::time::Instant;

use halfstep_graph::{Application, Cpu, Driver, Engine, Executable, Graph};
use halfstep_io::OutputPath;
use halfstep_kernels::Team;

use self::checkpoint::Checkpoints;
use self::epochs::Run;
use crate::data::{DataSet, Part};
use crate::model::{self, Details};
use crate::network::Network;
use crate::{Error, Options, Report, Watcher, page};

/// Trains a model on `file`, and writes it to `output`. If it fails, an earlier file there is as it was.
pub fn train(
    file: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Report, Error> {
    let mut training = Training::new(file.as_ref(), output.as_ref(), options, watcher, (1, true))?;
    Ok(Driver::new()
        .device(Cpu::new().threads(options.threads))
        .run(&mut training)?
        .expect("it was not only compiled"))
}

/// [`train`] for any driver. Building its graph takes a pass over the file, which sizes the table.
pub struct Training<'a> {
    file: &'a Path,
    output: PathBuf,
    page: Option<OutputPath>,
    options: Options,
    replicas: usize,
    watcher: &'a dyn Watcher,
    /// With the time that the first pass took.
    prepared: Option<(DataSet, Network, f64)>,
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
        options.check()?;
        let is_same = |a: &Path, b: &Path| {
            a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
        };
        let paths: Vec<_> = [Some(output), options.report.as_deref(), Some(file), options.valid.as_deref()]
            .into_iter()
            .flatten()
            .collect();
        let written = 1 + usize::from(options.report.is_some());
        if let Some(index) =
            (0..written).find(|&index| paths[index + 1..].iter().any(|other| is_same(paths[index], other)))
        {
            return Err(Error::Option(format!(
                "writing {} would replace another file of this run",
                paths[index].display()
            )));
        }
        writes.then(|| OutputPath::check(output)).transpose().map_err(Error::Path)?;
        let page = options
            .report
            .as_ref()
            .filter(|_| writes)
            .map(OutputPath::check)
            .transpose()
            .map_err(Error::Path)?;
        Ok(Self {
            file,
            output: output.to_owned(),
            page,
            options: options.clone(),
            replicas,
            watcher,
            prepared: None,
        })
    }

    fn prepare(&mut self) -> Result<Network, Error> {
        let (start, team) =
            (Instant::now(), Team::new(self.options.threads).map_err(halfstep_graph::Error::from)?);
        let data = DataSet::read(self.file, &self.options, team, self.watcher)?;
        let (encoder, sizes) = (&data.encoder, data.encoder.sizes());
        self.watcher.columns(encoder.schema.label(), &encoder.classes.0[1], &encoder.columns());
        let network = Network {
            recipe: self.options.recipe(data.rows(Part::Training), sizes.slots),
            sizes,
            replicas: self.replicas,
        };
        self.prepared = Some((data, network, start.elapsed().as_secs_f64()));
        Ok(network)
    }
}

impl Application for Training<'_> {
    type Output = Report;
    type Error = Error;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Error> {
        Ok(self.prepare()?.build(graph, true)?)
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Error> {
        let compiled = Network::of(executable, true)?;
        self.options.adopt(compiled.recipe)?;
        if compiled.replicas != self.replicas {
            let (own, compiled) = (self.replicas, compiled.replicas);
            return Err(Error::Option(format!(
                "there are {own} replicas, but the executable was compiled for {compiled}"
            )));
        }
        let [own, compiled] = [self.prepare()?, compiled].map(|network| serde_json::json!(network.sizes));
        if own == compiled {
            Ok(())
        } else {
            Err(Error::Option(format!(
                "the data has the sizes {own}, but the executable was compiled for {compiled}"
            )))
        }
    }

    fn execute(&mut self, engine: Engine<'_>) -> Result<Report, Error> {
        let ((data, network, first_pass), start) =
            (self.prepared.take().expect("the driver builds or loads first"), Instant::now());
        let checkpoints = Checkpoints::new(&self.output, &data, network, &self.options);
        checkpoints.compare(engine.ranks())?;
        let mut run = Run::start(engine, &data, network, checkpoints, &self.options, self.watcher)?;
        run.train()?;
        let (seconds, encoder) = (first_pass + start.elapsed().as_secs_f64(), &data.encoder);
        let details = Details {
            recipe: network.recipe,
            encoder,
            history: run.state.history.clone(),
            best_epoch: run.state.best_epoch,
        };
        if run.engine.ranks().is_first() {
            model::save(&self.output, &details, &run.best, run.engine.executable())?;
            run.checkpoints.remove();
        }

        let best = details.history[details.best_epoch - 1];
        let report = Report {
            rows: data.rows_in_file,
            validation_rows: data.rows(Part::Validation),
            epochs: details.history.len(),
            best_epoch: best.epoch,
            auc: best.auc,
            log_loss: best.log_loss,
            rows_per_second: run.rows_trained as f64 / seconds,
            seconds,
            arch: network.recipe.arch,
            table: network.recipe.table,
            label: encoder.schema.label().to_owned(),
            positive: encoder.classes.0[1].clone(),
            columns: encoder.columns(),
            history: details.history,
        };
        let metrics = self.options.report.is_some().then(|| run.validate_best()).transpose()?;
        if let Some((path, mut metrics)) = self.page.as_ref().zip(metrics) {
            let text = page::render(
                &self.file.file_name().unwrap_or_default().to_string_lossy(),
                &report,
                &mut metrics,
            );
            path.write(|out| out.write_all(text.as_bytes()))?;
        }
        Ok(report)
    }
}
