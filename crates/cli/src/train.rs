//! `halfstep train`, and `halfstep demo clicks`.

use std::fs::File;
use std::path::Path;

use halfstep::clicks::{Model, Options, Report};
use halfstep_models::Training;
use halfstep_models::generate::World;
use serde_json::json;

use crate::arguments::{Common, Train};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::drive;
use crate::summary::{counted, figure, gpu_line, print};

pub(crate) fn run(arguments: &Train, common: &Common) -> Result<(), Failure> {
    let report = train(&arguments.file, &arguments.output, &arguments.options(common.threads), common)?;
    report.map_or(Ok(()), |report| print(common.json, &report, &lines(&report)))
}

pub(crate) fn demo(rows: u64, common: &Common) -> Result<(), Failure> {
    let temporary = |error| Failure::other(format!("cannot use a temporary file: {error}"));
    let (folder, mut world, mut options) =
        (tempfile::tempdir().map_err(temporary)?, World::new(0), Options::default());
    let [known, new, model] = ["clicks.csv", "new.csv", "model"].map(|name| folder.path().join(name));
    let mut write =
        |path, rows| File::create(path).and_then(|file| world.write(file, rows)).map_err(temporary);
    let best = write(&known, rows).and_then(|_| write(&new, 100_000))?.auc();
    options.threads = common.threads;
    let Some(report) = train(&known, &model, &options, common)? else { return Ok(()) };
    if !common.job.ranks.is_first() {
        return Ok(());
    }
    let reached = Model::load(&model)?.predict(&new, common.threads, &())?.1.auc;

    let (mut fields, mut lines) = (json!(report), lines(&report));
    (fields["test_auc"], fields["best_possible_auc"]) = (json!(reached), json!(best));
    lines.push(("test AUC", format!("{} on 100000 new rows", figure(reached))));
    lines.push(("best possible", format!("{} from their true probabilities", figure(best))));
    print(common.json, &fields, &lines)
}

fn train(file: &Path, output: &Path, options: &Options, common: &Common) -> Result<Option<Report>, Failure> {
    let (progress, place) = (Progress::new(), (common.replicas(), common.job.ranks.is_first()));
    let training = Training::new(file, output, options, &progress, place)?.among(common.job.ranks.clone());
    drive(common, common.runtime.load_exe.as_deref(), training)
}

fn lines(report: &Report) -> Vec<(&'static str, String)> {
    let mut lines = vec![
        ("rows", format!("{}; {} for validation", report.rows, report.validation_rows)),
        (
            "model",
            format!(
                "{} with a table in {}, from epoch {} of {}",
                report.arch, report.table, report.best_epoch, report.epochs
            ),
        ),
        ("AUC", figure(report.auc)),
        ("log-loss", figure(report.log_loss)),
        (
            "time",
            format!("{:.2} s, {} a second", report.seconds, counted(report.rows_per_second as usize, "row")),
        ),
    ];
    lines.extend(gpu_line(&report.usage));
    lines
}
