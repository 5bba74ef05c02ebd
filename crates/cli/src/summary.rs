//! Reports on standard output, for people or as JSON.

use std::fmt::Display;

use halfstep::{Complex64, Matrix, Method, Panels, Report, Usage};
use serde::Serialize;

use crate::arguments::Shape;
use crate::failure::Failure;
use crate::terminal::{print_json, print_lines, say};

/// The rows and columns of X that are shown when it goes to no file.
const SHOWN: (usize, usize) = (10, 4);

#[derive(Serialize)]
pub(crate) struct Summary<'a, M = Method> {
    #[serde(flatten)]
    report: &'a Report<M>,
    gflops: f64,
    #[serde(flatten)]
    figures: serde_json::Map<String, serde_json::Value>,
    /// The labels and texts of the report for people.
    #[serde(skip)]
    lines: Vec<(&'static str, String)>,
}

impl<'a> Summary<'a> {
    pub(crate) fn new(report: &'a Report, is_complex: bool) -> Self {
        let n = report.n as f64;
        // The operations of a plain solve with such factors, so that the rate compares with LAPACK's.
        let thirds = if report.factorization == Method::Cholesky { 1.0 } else { 2.0 };
        let flops = n * n * (thirds / 3.0 * n + 2.0 * report.right_hand_sides as f64);
        Self::with_operations(report, report.n, is_complex, flops)
    }
}

impl<'a, M: Display + Serialize> Summary<'a, M> {
    /// For an A with so many `rows`, on which LAPACK would take so many `flops` if it were real.
    pub(crate) fn with_operations(report: &'a Report<M>, rows: usize, is_complex: bool, flops: f64) -> Self {
        let Report { n, right_hand_sides, precision, iterations, seconds, threads, isa, .. } = *report;
        let method = &report.factorization;
        let (kind, flops) = if is_complex { (" complex", 4.0 * flops) } else { ("", flops) };
        let gflops = flops / seconds.max(1e-9) / 1e9;
        let earlier = report.attempts.iter().rev().skip(1).rev();
        let condition =
            if report.rcond > 0.0 { format!("about {:.1e}", 1.0 / report.rcond) } else { "infinite".into() };
        let mut lines = vec![
            ("system", format!("{rows} x {n}{kind}, {}", counted(right_hand_sides, "right-hand side"))),
            (
                "precision",
                earlier.fold(format!("{precision} {method}"), |text, attempt| format!("{text}; {attempt}")),
            ),
            ("panels", by_precision(report.panels)),
            ("iterations", iterations.to_string()),
            ("backward error", format!("{:.1e}", report.backward_error)),
            ("error estimate", format!("{:.1e}", report.error_estimate)),
            ("condition", condition),
            ("time", format!("{seconds:.3} s on {}, {isa}", counted(threads, "thread"))),
            ("rate", format!("{gflops:.1} Gflop/s")),
        ];
        lines.extend(gpu_line(&report.usage));
        Self { report, gflops, figures: serde_json::Map::new(), lines }
    }

    /// Adds a line for people.
    pub(crate) fn line(&mut self, label: &'static str, text: String) {
        self.lines.push((label, text));
    }

    /// Tells of the grid, if there was one.
    pub(crate) fn grid(&mut self, grid: Option<(usize, usize)>) {
        if let Some(grid) = grid.map(|grid| Shape(grid).to_string()) {
            self.figures.insert("grid".to_owned(), grid.clone().into());
            self.line("grid", grid);
        }
    }

    /// Adds a JSON field.
    pub(crate) fn figure(&mut self, name: &str, value: impl Into<serde_json::Value>) {
        self.figures.insert(name.to_owned(), value.into());
    }

    /// Adds the first rows and columns of `x` for people.
    pub(crate) fn show(&mut self, x: &Matrix<'_>) {
        let spell = |Complex64 { re, im }| {
            if x.is_complex() { format!("{:<48}", format!("{re:?}{im:+?}j")) } else { format!("{re:<24?}") }
        };
        for row in 0..x.rows().min(SHOWN.0) {
            let values: Vec<_> =
                (0..x.columns().min(SHOWN.1)).map(|column| spell(x.entry(row, column))).collect();
            self.line(if row == 0 { "x" } else { "" }, values.join(" ").trim_end().to_owned());
        }
        if x.rows() > SHOWN.0 || x.columns() > SHOWN.1 {
            self.line("", format!("... {} x {} in all; -o FILE keeps it", x.rows(), x.columns()));
        }
    }

    pub(crate) fn print(&self, json: bool) -> Result<(), Failure> {
        self.report.warnings.iter().for_each(|warning| say("warning", warning));
        print(json, self, &self.lines)
    }
}

/// The counts that are not zero, such as "1 in f64, 14 in i16".
fn by_precision(panels: Panels) -> String {
    let counts = [
        (panels.f64, "f64"),
        (panels.f32, "f32"),
        (panels.i16, "i16"),
        (panels.f16, "f16"),
        (panels.bf16, "bf16"),
    ];
    let used = counts.iter().filter(|(count, _)| *count > 0);
    used.map(|(count, precision)| format!("{count} in {precision}")).collect::<Vec<_>>().join(", ")
}

/// The line that tells of a GPU, if one was used.
pub(crate) fn gpu_line(usage: &Usage) -> Option<(&'static str, String)> {
    let megabytes = usage.transferred_bytes? as f64 / 1e6;
    Some(("gpu", format!("{}, {megabytes:.1} MB transferred", usage.adapter.as_ref()?)))
}

/// Adds the fields of `usage` to the JSON object `fields`.
pub(crate) fn add_usage(fields: &mut serde_json::Value, usage: &Usage) {
    if let (Some(fields), serde_json::Value::Object(more)) =
        (fields.as_object_mut(), serde_json::json!(usage))
    {
        fields.extend(more);
    }
}

/// Prints `fields` as JSON, or else `lines` with their labels.
pub(crate) fn print(json: bool, fields: &impl Serialize, lines: &[(&str, String)]) -> Result<(), Failure> {
    if json {
        return print_json(fields);
    }
    print_lines(lines.iter().map(|(label, text)| format!("{label:<16}{text}")))
}

pub(crate) fn figure(value: Option<f64>) -> String {
    value.map_or("none".to_owned(), |value| format!("{value:.4}"))
}

pub(crate) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
