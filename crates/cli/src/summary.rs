//! Reports on standard output, for people or as JSON.

use std::io::Write as _;

use halfstep::{Method, Report};
use serde::Serialize;

use crate::arguments::Shape;
use crate::failure::{Failure, say};
use crate::launch::is_silent;

#[derive(Serialize)]
pub(crate) struct Summary<'a> {
    #[serde(flatten)]
    report: &'a Report,
    gflops: f64,
    #[serde(flatten)]
    figures: serde_json::Map<String, serde_json::Value>,
    /// The labels and texts of the report for people.
    #[serde(skip)]
    lines: Vec<(&'static str, String)>,
}

impl<'a> Summary<'a> {
    pub(crate) fn new(report: &'a Report, is_complex: bool) -> Self {
        let Report { n, right_hand_sides, precision, iterations, seconds, threads, isa, .. } = *report;
        // The operations of a plain solve with such factors, so that the rate compares with LAPACK's.
        let (method, (kind, parts)) =
            (report.factorization, if is_complex { (" complex", 2.0) } else { ("", 1.0) });
        let thirds = if method == Method::Cholesky { 1.0 } else { 2.0 };
        let flops = (parts * n as f64).powi(2) * (thirds / 3.0 * n as f64 + 2.0 * right_hand_sides as f64);
        let gflops = flops / seconds.max(1e-9) / 1e9;
        let earlier = report.attempts.iter().rev().skip(1).rev();
        let condition =
            if report.rcond > 0.0 { format!("about {:.1e}", 1.0 / report.rcond) } else { "infinite".into() };
        let lines = [
            ("system", format!("{n} x {n}{kind}, {}", counted(right_hand_sides, "right-hand side"))),
            (
                "precision",
                earlier.fold(format!("{precision} {method}"), |text, attempt| format!("{text}; {attempt}")),
            ),
            ("iterations", iterations.to_string()),
            ("backward error", format!("{:.1e}", report.backward_error)),
            ("condition", condition),
            ("time", format!("{seconds:.3} s on {}, {isa}", counted(threads, "thread"))),
            ("rate", format!("{gflops:.1} Gflop/s")),
        ];
        Self { report, gflops, figures: serde_json::Map::new(), lines: lines.into() }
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
    pub(crate) fn figure(&mut self, name: &str, value: f64) {
        self.figures.insert(name.to_owned(), value.into());
    }

    pub(crate) fn print(&self, json: bool) -> Result<(), Failure> {
        self.report.warnings.iter().for_each(|warning| say("warning", warning));
        print(json, self, &self.lines)
    }
}

/// Prints `fields` as JSON, or else `lines` with their labels.
pub(crate) fn print(json: bool, fields: &impl Serialize, lines: &[(&str, String)]) -> Result<(), Failure> {
    if json {
        return print_text(&(serde_json::to_string(fields).map_err(Failure::other)? + "\n"));
    }
    // Names come from users' files, and must not steer the terminal.
    let line = |(label, text): &(&str, String)| {
        format!("{label:<16}{}\n", text.replace(char::is_control, "\u{fffd}"))
    };
    print_text(&lines.iter().map(line).collect::<String>())
}

pub(crate) fn print_text(text: &str) -> Result<(), Failure> {
    if is_silent() {
        return Ok(());
    }
    let mut out = std::io::stdout();
    let written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    written.map_err(|error| Failure::other(format!("cannot write the report: {error}")))
}

pub(crate) fn figure(value: Option<f64>) -> String {
    value.map_or("none".to_owned(), |value| format!("{value:.4}"))
}

pub(crate) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
