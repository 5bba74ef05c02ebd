//! The results: as JSON, for people, and in the layout of HPL, which scripts parse.

use std::io::Write;

use halfstep::{Isa, Precision, Usage};
use halfstep_dense::factor::Schedule;
use halfstep_hpl::{Benchmark, Kind, Outcome, PHASES, Sums};
use halfstep_io::OutputPath;
use halfstep_io::hpl::Destination;
use serde_json::{Value, json};

use crate::arguments::Shape;
use crate::failure::Failure;
use crate::summary::{add_usage, counted, gpu_line, print};
use crate::terminal::print_own_text;

const HEADER: &str = "T/V                N    NB     P     Q               Time                 Gflops";

pub(super) struct Finished {
    pub(super) benchmark: Benchmark,
    pub(super) outcome: Outcome,
    pub(super) isa: Isa,
    pub(super) threads: usize,
    pub(super) usage: Usage,
}

impl Finished {
    pub(super) fn passed(&self) -> bool {
        self.outcome.scaled_residual < self.benchmark.threshold
    }

    fn gflops(&self) -> f64 {
        self.benchmark.flops() / self.outcome.seconds / 1e9
    }

    fn schedule(&self) -> &'static str {
        match self.benchmark.schedule {
            Schedule::Plain => "plain",
            Schedule::Lookahead => "lookahead",
            Schedule::Ring(_) => "ring",
        }
    }

    /// Each phase's name, its least, mean and most seconds, and the rate of all ranks within it.
    fn phases(&self) -> impl Iterator<Item = (&'static str, [f64; 3], Option<f64>)> {
        let phases =
            PHASES.into_iter().zip(self.outcome.phases).zip(self.benchmark.flops_by_phase(&self.outcome));
        phases.map(|((name, times), flops)| {
            (name, times, (flops > 0.0 && times[1] > 0.0).then(|| flops / times[1] / 1e9))
        })
    }

    fn fields(&self) -> Value {
        let (Benchmark { n, block, grid, matrix, lazy, .. }, outcome) = (self.benchmark, &self.outcome);
        let phases = self.phases().map(|(name, [least, mean, most], gflops)| {
            (name.to_owned(), json!({"least": least, "mean": mean, "most": most, "gflops": gflops}))
        });
        let mut fields = json!({
            "n": n, "block": block, "grid": Shape(grid).to_string(), "matrix": matrix,
            "precision": outcome.precision(), "schedule": self.schedule(),
            "lazy": lazy.is_some(), "sums": lazy.unwrap_or(Sums::F32),
            "iterations": outcome.iterations as u64, "scaled_residual": outcome.scaled_residual,
            "passed": self.passed(), "conforming": self.benchmark.conforms(outcome),
            "seconds": outcome.seconds, "gflops": self.gflops(), "isa": self.isa, "threads": self.threads,
            "phases": phases.collect::<serde_json::Map<_, _>>(),
        });
        add_usage(&mut fields, &self.usage);
        fields
    }

    fn conformance(&self) -> &'static str {
        match () {
            _ if self.benchmark.conforms(&self.outcome) => "yes",
            _ if self.outcome.precision() == Precision::I16 => "no: the rules ask for floating point",
            _ if self.benchmark.matrix == Kind::Dominant => "no: the rules exclude a dominant diagonal",
            _ => "no: the rules ask for a scaled residual below 16",
        }
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let (Benchmark { n, block, grid, threshold, lazy, .. }, outcome, fields) =
            (self.benchmark, &self.outcome, self.fields());
        let word = |name: &str| fields[name].as_str().unwrap_or_default();
        let sums = lazy.map(|_| format!(", lazy sums in {}", word("sums"))).unwrap_or_default();
        let verdict = if self.passed() { "passed" } else { "FAILED" };
        let mut lines = vec![
            ("system", format!("{n} x {n}, {}, in blocks of {block}", word("matrix"))),
            (
                "grid",
                format!(
                    "{}, {}, {} each, {}",
                    Shape(grid),
                    self.schedule(),
                    counted(self.threads, "thread"),
                    self.isa
                ),
            ),
            ("precision", format!("{}{sums}", outcome.precision())),
            ("iterations", outcome.iterations.to_string()),
            ("residual", format!("{:.3e} scaled, against {threshold}: {verdict}", outcome.scaled_residual)),
            ("conforming", self.conformance().to_owned()),
            ("time", format!("{:.3} s", outcome.seconds)),
            ("rate", format!("{:.1} Gflop/s", self.gflops())),
        ];
        lines.extend(gpu_line(&self.usage));
        lines.push(("phase", format!("{:>9}{:>9}{:>9}{:>10}", "least s", "mean s", "most s", "Gflop/s")));
        lines.extend(self.phases().map(|(name, [least, mean, most], gflops)| {
            let rate = gflops.map(|rate| format!("{rate:>10.1}")).unwrap_or_default();
            (name, format!("{least:>9.3}{mean:>9.3}{most:>9.3}{rate}"))
        }));
        lines
    }

    fn as_hpl(&self) -> String {
        let (Benchmark { n, block, grid: (p, q), by_columns, .. }, outcome) = (self.benchmark, &self.outcome);
        let variant = format!(
            "W{}{}{}",
            if by_columns { 'C' } else { 'R' },
            &self.schedule()[..1],
            outcome.precision()
        )
        .to_uppercase();
        let (dashes, verdict) = ("-".repeat(80), if self.passed() { "PASSED" } else { "FAILED" });
        [
            "=".repeat(80),
            HEADER.to_owned(),
            dashes.clone(),
            format!(
                "{variant:<8} {n:>11} {block:>5} {p:>5} {q:>5} {:>18.2} {:>22}",
                outcome.seconds,
                as_c(self.gflops(), 4)
            ),
            format!("Iterations: {}; conforming: {}", outcome.iterations, self.conformance()),
            dashes,
            format!(
                "||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= {:>16} ...... {verdict}\n",
                as_c(outcome.scaled_residual, 8)
            ),
        ]
        .join("\n")
    }
}

/// As C's `%e` writes it, with a sign and two digits in the exponent.
fn as_c(value: f64, digits: usize) -> String {
    let text = format!("{value:.digits$e}");
    let parts =
        text.split_once('e').and_then(|(mantissa, exponent)| Some((mantissa, exponent.parse::<i32>().ok()?)));
    parts.map_or(text.clone(), |(mantissa, exponent)| format!("{mantissa}e{exponent:+03}"))
}

/// Prints what no [`Listing`] has. For an HPL.dat, the JSON has the fields of its fastest run, and all in `runs`.
pub(super) fn conclude(runs: &[Finished], is_listed: bool, json: bool) -> Result<(), Failure> {
    let merit = |run: &Finished| if run.passed() { run.gflops() } else { 0.0 };
    let best = runs.iter().max_by(|a, b| merit(a).total_cmp(&merit(b))).expect("there is at least one");
    let mut fields = best.fields();
    if is_listed {
        fields["runs"] = runs.iter().map(Finished::fields).collect();
    }
    print(json, &fields, &if is_listed { Vec::new() } else { best.lines() })
}

/// HPL's output. Each result is out as soon as it is known, in case the job's time runs out.
pub(super) enum Listing {
    StandardOutput,
    StandardError,
    /// With all that it holds so far.
    File(OutputPath, String),
}

impl Listing {
    pub(super) fn start(destination: &Destination, json: bool) -> Result<Self, Failure> {
        Ok(match destination {
            Destination::StandardOutput if !json => Self::StandardOutput,
            Destination::StandardOutput | Destination::StandardError => Self::StandardError,
            Destination::File(path) => {
                Self::File(OutputPath::check(path).map_err(Failure::bad_input)?, String::new())
            }
        })
    }

    pub(super) fn add(&mut self, run: &Finished) -> Result<(), Failure> {
        self.write(&run.as_hpl())
    }

    /// HPL's closing lines. No test is ever skipped, since illegal input is refused before the first.
    pub(super) fn end(mut self, runs: &[Finished]) -> Result<(), Failure> {
        let passed = runs.iter().filter(|run| run.passed()).count();
        let failed = runs.len() - passed;
        let lines = [
            "=".repeat(80),
            String::new(),
            format!("Finished {:>6} tests with the following results:", runs.len()),
            format!("{passed:>15} tests completed and passed residual checks,"),
            format!("{failed:>15} tests completed and failed residual checks,"),
            format!("{:>15} tests skipped because of illegal input values.", 0),
            "-".repeat(80),
            String::new(),
            "End of Tests.".to_owned(),
            "=".repeat(80),
        ];
        self.write(&(lines.join("\n") + "\n"))
    }

    fn write(&mut self, text: &str) -> Result<(), Failure> {
        match self {
            Self::StandardOutput => print_own_text(text),
            Self::StandardError => std::io::stderr().write_all(text.as_bytes()).map_err(Failure::other),
            Self::File(path, all) => {
                all.push_str(text);
                path.write(|out| out.write_all(all.as_bytes())).map_err(Failure::other)
            }
        }
    }
}
