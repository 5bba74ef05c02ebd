//! The report of a training run as one page, with no scripts and nothing to fetch.

use crate::metrics::Group;
use crate::{Metrics, Report, Task};

const STYLE: &str = "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;\
max-width:62rem;margin:2rem auto;padding:0 1rem}
h1,td{overflow-wrap:anywhere}table{border-collapse:collapse}\
th,td{text-align:left;padding:.15rem 1.5rem .15rem 0}
tr{border-bottom:1px solid #e3e7ec}.charts{display:flex;flex-wrap:wrap;gap:1rem 2rem}\
figure{margin:0;flex:0 1 28rem}
figcaption{font-weight:600}svg{width:100%}text{font-size:12px;fill:#4a5563}";
const BLUE: &str = "#0b62c4";
const ORANGE: &str = "#c4570b";
const GREY: &str = "#9aa3af";

/// A name, a colour and points.
type Curve<'a> = (&'a str, &'a str, Vec<(f64, f64)>);

/// `metrics` are those of the best epoch on the validation rows.
pub(crate) fn render(file: &str, report: &Report, metrics: &mut Metrics) -> String {
    let by_epoch = |value: fn(&crate::Epoch) -> Option<f64>| {
        report.history.iter().filter_map(|own| Some((own.epoch as f64, value(own)?))).collect()
    };
    let is_regression = report.task == Task::Regression;
    let mut charts = chart(
        "Learning",
        ["epoch", if is_regression { "RMSE" } else { "log-loss" }],
        &[
            ("training", ORANGE, by_epoch(|own| own.train_rmse.or(Some(own.train_log_loss)))),
            ("validation", BLUE, by_epoch(crate::Epoch::loss)),
        ],
    );
    if report.auc.is_some() {
        charts += &chart("Ranking", ["epoch", "AUC"], &[("validation", BLUE, by_epoch(|own| own.auc))]);
        let (mut roc, mut sums) = (vec![(0.0, 0.0)], (0.0, 0.0));
        for [negatives, positives] in metrics.groups(200).iter().map(|group| group.weights) {
            sums = (sums.0 + negatives, sums.1 + positives);
            roc.push(sums);
        }
        let roc = roc.into_iter().map(|(x, y)| (x / sums.0, y / sums.1)).collect();
        charts += &chart(
            "ROC",
            ["share of negatives", "share of positives"],
            &[("chance", GREY, vec![(0.0, 0.0), (1.0, 1.0)]), ("best epoch", BLUE, roc)],
        );
        let point = |Group { mean_score, weights }| (mean_score, weights[1] / (weights[0] + weights[1]));
        let observed: Vec<_> = metrics.groups(10).into_iter().map(point).collect();
        let top = observed.iter().fold(0.0, |top: f64, point| top.max(point.0).max(point.1));
        charts += &chart(
            "Calibration",
            ["predicted", "observed"],
            &[("perfect", GREY, vec![(0.0, 0.0), (top, top)]), ("tenths of the rows", BLUE, observed)],
        );
    }

    let figure = |value: Option<f64>| value.map_or("none".to_owned(), |value| format!("{value:.4}"));
    let mut summary = vec![
        ("Model", format!("{} with a table in {}", report.arch, report.table)),
        ("Rows", format!("{} in the file; {} for validation", report.rows, report.validation_rows)),
        ("Best epoch", format!("{} of {}", report.best_epoch, report.epochs)),
        ("Closing epochs on all rows", report.closing_epochs.to_string()),
    ];
    match report.validation_positives {
        Some(positives) => summary.extend([
            ("Label", format!("{}, positive when {}", report.label, report.positive)),
            ("Base rate", figure(Some(report.base_rate))),
            ("Validation AUC", format!("{}, from {positives} positive rows", figure(report.auc))),
            ("Validation log-loss", figure(report.log_loss)),
        ]),
        None => summary.extend([
            ("Label", format!("{}, with a mean of {}", report.label, figure(Some(report.base_rate)))),
            ("Validation RMSE", figure(report.rmse)),
        ]),
    }
    let summary: String = summary
        .iter()
        .map(|(name, text)| format!("<tr><th>{name}</th><td>{}</td></tr>\n", escaped(text)))
        .collect();
    let columns: String = report
        .columns
        .iter()
        .map(|own| {
            format!(
                "<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{:.3}</td></tr>\n",
                escaped(&own.name),
                own.encodings.join(", "),
                own.values,
                own.hashed,
                own.importance.unwrap_or_default()
            )
        })
        .collect();
    let title = format!("Training on {}", escaped(file));
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
<meta name=\"viewport\" content=\"width=device-width\">
<title>{title}</title><style>{STYLE}</style>\n<h1>{title}</h1>\n<table>{summary}</table>
<h2>Curves</h2><div class=\"charts\">{charts}</div>\n<h2>Columns</h2>
<table><tr><th>Name</th><th>Kind</th><th>Bins or categories</th><th>Hashed rows</th><th>Importance</th></tr>\n\
{columns}</table></html>\n"
    )
}

fn chart(title: &str, [across, up]: [&str; 2], curves: &[Curve<'_>]) -> String {
    let points = || curves.iter().flat_map(|curve| &curve.2);
    let (x, y) = (
        Axis::new(points().map(|point| point.0), if across == "epoch" { 1.0 } else { 1e-4 }, (58.0, 430.0)),
        Axis::new(points().map(|point| point.1), 1e-4, (250.0, 30.0)),
    );
    let mut svg = format!(
        "<text x='244' y='290' text-anchor='middle'>{across}</text>\
         <text transform='translate(11 140) rotate(-90)' text-anchor='middle'>{up}</text>"
    );
    for (at, label) in x.ticks() {
        svg += &format!(
            "<path d='M{at:.1} 30V250' stroke='#e3e7ec'/>\
             <text x='{at:.1}' y='268' text-anchor='middle'>{label}</text>"
        );
    }
    for (at, label) in y.ticks() {
        svg += &format!(
            "<path d='M58 {at:.1}H430' stroke='#e3e7ec'/>\
             <text x='52' y='{at:.1}' dy='4' text-anchor='end'>{label}</text>"
        );
    }
    for (index, (name, colour, points)) in curves.iter().filter(|curve| !curve.2.is_empty()).enumerate() {
        let (places, left) =
            (points.iter().map(|point| (x.place(point.0), y.place(point.1))), 58 + 110 * index);
        let line: String = places.clone().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        svg += &format!(
            "<polyline points='{line}' fill='none' stroke='{colour}' stroke-width='2'/>\
             <path d='M{left} 14h18' stroke='{colour}' stroke-width='2'/>\
             <text x='{left}' dx='23' y='18'>{name}</text>"
        );
        svg.extend(
            places
                .filter(|_| points.len() <= 40 && *colour != GREY)
                .map(|(x, y)| format!("<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}'/>")),
        );
    }
    format!(
        "<figure><figcaption>{title}</figcaption>\
         <svg viewBox='0 0 446 298' role='img' aria-label='{up} by {across}'>{svg}</svg></figure>\n"
    )
}

/// From one round value to another, in steps of 1, 2 or 5 times a power of ten.
struct Axis {
    steps: (i64, i64),
    step: f64,
    pixels: (f64, f64),
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, least_step: f64, pixels: (f64, f64)) -> Self {
        let (low, high) =
            values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let rough = ((high - low) / 6.0).max(least_step);
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|digit| digit * 10f64.powf(rough.log10().floor()))
            .into_iter()
            .find(|&step| step >= rough)
            .unwrap_or(rough);
        let first = (low / step).floor() as i64;
        Self { steps: (first, ((high / step).ceil() as i64).max(first + 1)), step, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        self.pixels.0
            + (self.pixels.1 - self.pixels.0) * (value / self.step - self.steps.0 as f64)
                / (self.steps.1 - self.steps.0) as f64
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let digits = (-self.step.log10() - 1e-9).ceil().max(0.0) as usize;
        (self.steps.0..=self.steps.1)
            .map(move |count| count as f64 * self.step)
            .map(move |value| (self.place(value), format!("{value:.digits$}")))
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}
