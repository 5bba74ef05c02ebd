//! `halfstep train`, and `halfstep demo clicks`.

use std::fs::File;
use std::path::Path;

use halfstep::clicks::{Data, Model, Options, Report, Task};
use halfstep_io::Token;
use halfstep_models::Training;
use halfstep_models::generate::World;
use serde_json::json;

use crate::arguments::{Common, Train};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::drive;
use crate::summary::{counted, figure, gpu_line, print};

/// The summary names so many of the most important columns.
const COLUMNS_SHOWN: usize = 5;

pub(crate) fn run(arguments: &Train, common: &Common) -> Result<(), Failure> {
    let data = Data::files(&arguments.files);
    let report = train(data, &arguments.output, &arguments.options(common.threads), common)?;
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
    let Some(report) = train(Data::files([&known]), &model, &options, common)? else { return Ok(()) };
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

fn train(data: Data, output: &Path, options: &Options, common: &Common) -> Result<Option<Report>, Failure> {
    let (progress, place) = (Progress::new(), (common.replicas(), common.job.ranks.is_first()));
    let training =
        Training::of_data(data, output, options, &progress, place)?.among(common.job.ranks.clone());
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
    ];
    if report.closing_epochs > 0 {
        let epochs = counted(report.closing_epochs, "more epoch");
        lines.push(("", format!("and {epochs} on all rows, after the validation below")));
    }
    if report.task == Task::Regression {
        lines.push(("mean", figure(Some(report.base_rate))));
        lines.push(("RMSE", figure(report.rmse)));
    } else {
        let positives = report.validation_positives.filter(|_| report.auc.is_some());
        let basis = positives.map(|count| format!(", from {}", counted(count as usize, "positive")));
        lines.push(("base rate", figure(Some(report.base_rate))));
        lines.push(("AUC", figure(report.auc) + &basis.unwrap_or_default()));
        lines.push(("log-loss", figure(report.log_loss)));
    }
    lines.extend(most_important(report).map(|text| ("importance", text)));
    let speed = counted(report.rows_per_second as usize, "row");
    lines.push(("time", format!("{:.2} s, {speed} a second", report.seconds)));
    lines.extend(gpu_line(&report.usage));
    lines
}

/// Such as `"user" 61%, "price" 39%`.
fn most_important(report: &Report) -> Option<String> {
    let mut columns: Vec<_> =
        report.columns.iter().filter_map(|own| Some((&own.name, own.importance?))).collect();
    columns.retain(|&(_, share)| share >= 0.005);
    columns.sort_by(|a, b| b.1.total_cmp(&a.1));
    let shown = columns.iter().take(COLUMNS_SHOWN);
    let texts: Vec<_> =
        shown.map(|(name, share)| format!("{} {:.0}%", Token::new(name), 100.0 * share)).collect();
    if texts.is_empty() { None } else { Some(texts.join(", ")) }
}
