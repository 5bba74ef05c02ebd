//! `halfstep hpl`. Its graph has a program `run1`, `run2`, … for each run, which writes the stream of that name.

mod plan;
mod report;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use halfstep::graph::{Application, Binding, Engine, Executable, Graph};
use halfstep::{ErrorKind, Matrix, Observer, Stage};
use halfstep_dense::factor::Schedule;
use halfstep_hpl::{Benchmark, Outcome};
use halfstep_io::hpl::Input;

use self::report::{Finished, Listing};
use crate::arguments::{Common, Hpl};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::runtime::{check_grid, drive};
use crate::terminal::say;

/// The time between two lines of progress, where no bar can be shown.
const LINE_EVERY: Duration = Duration::from_secs(10);

/// `input` is the content of the HPL.dat, if there is one.
pub(crate) fn run(arguments: &Hpl, input: Option<&Input>, common: &Common) -> Result<(), Failure> {
    check_grid(arguments.grid, common)?;
    let output = common.output(arguments.output.as_ref())?;
    let listing = match input {
        Some(input) if common.job.ranks.is_first() && !common.runtime.compile_only => {
            Some(Listing::start(&input.destination, common.json)?)
        }
        _ => None,
    };
    let application = Running { arguments, common, input, listing, benchmarks: Vec::new() };
    let Some((runs, x)) = drive(common, common.runtime.load_exe.as_deref(), application)? else {
        return Ok(());
    };
    if !common.job.ranks.is_first() {
        return Ok(());
    }
    let failed = runs.iter().filter(|run| !run.passed()).count();
    output
        .iter()
        .filter(|_| failed == 0)
        .try_for_each(|output| output.write(&Matrix::vector(&x)))
        .map_err(Failure::other)?;
    report::conclude(&runs, arguments.dat.is_some(), common.json)?;
    if failed > 0 {
        let message =
            format!("{failed} of {} runs did not pass the residual check within 50 iterations", runs.len());
        return Err(Failure::new(ErrorKind::Untrustworthy, message));
    }
    Ok(())
}

struct Running<'a> {
    arguments: &'a Hpl,
    common: &'a Common,
    input: Option<&'a Input>,
    listing: Option<Listing>,
    benchmarks: Vec<Benchmark>,
}

impl Application for Running<'_> {
    /// With the last x.
    type Output = (Vec<Finished>, Vec<f64>);
    type Error = Failure;

    fn build(&mut self, graph: &mut Graph) -> Result<(), Failure> {
        self.benchmarks = plan::benchmarks(self.arguments, self.input, self.common.replicas())?;
        for (benchmark, name) in self.benchmarks.iter().zip(names()) {
            if self.common.has_gpu() {
                benchmark.check_for_gpu()?;
            }
            let result = graph.benchmark(*benchmark)?;
            let step = graph.read(&name, result)?;
            graph.program(&name, step)?;
        }
        Ok(())
    }

    fn accept(&mut self, executable: &Executable) -> Result<(), Failure> {
        self.benchmarks = executable.benchmarks();
        plan::check_compiled(self.arguments, self.input, &self.benchmarks)
    }

    fn execute(&mut self, mut engine: Engine<'_>) -> Result<Self::Output, Failure> {
        plan::check_room(&self.benchmarks, self.common)?;
        let mut runs = Vec::new();
        let mut values = Vec::new();
        let communicator = &self.common.job.ranks.0;
        for (mut benchmark, name) in self.benchmarks.iter().copied().zip(names()) {
            let refused_before = communicator.refused_windows();
            let transferred_before = engine.usage().transferred_bytes.unwrap_or_default();
            values.resize(benchmark.n + Outcome::LEN, 0.0);
            engine.run_observed(&name, &mut [Binding::output(&name, &mut values)], &Pace::new(&benchmark))?;
            if communicator.refused_windows() > refused_before {
                // A ring without windows sends its panels as look-ahead does.
                benchmark.schedule = Schedule::Lookahead;
            }
            let outcome = *bytemuck::from_bytes(bytemuck::cast_slice(&values.split_off(benchmark.n)));
            let mut usage = engine.usage();
            usage.transferred_bytes = usage.transferred_bytes.map(|bytes| bytes - transferred_before);
            let isa = engine.executable().isa();
            let run = Finished { benchmark, outcome, isa, threads: engine.threads(), usage };
            if let Some(listing) = &mut self.listing {
                listing.add(&run)?;
            }
            runs.push(run);
        }
        if let Some(listing) = self.listing.take() {
            listing.end(&runs)?;
        }
        Ok((runs, values))
    }
}

fn names() -> impl Iterator<Item = String> {
    (1..).map(|number| format!("run{number}"))
}

/// Progress with the rate so far: a bar on a terminal, and lines in a batch job's log.
struct Pace {
    bar: Progress,
    flops: f64,
    /// When the factorisation started, and when the last line was written.
    times: Mutex<[Instant; 2]>,
}

impl Pace {
    fn new(benchmark: &Benchmark) -> Self {
        Self { bar: Progress::new(), flops: benchmark.flops(), times: [Instant::now(); 2].into() }
    }
}

impl Observer for Pace {
    fn progress(&self, stage: Stage, done: f64) {
        let (Stage::Factoring(precision), Ok(mut times)) = (stage, self.times.lock()) else {
            return self.bar.progress(stage, done);
        };
        if done == 0.0 {
            *times = [Instant::now(); 2];
            return;
        }
        let seconds = times[0].elapsed().as_secs_f64();
        let rate = format!("{:.0} Gflop/s", done * self.flops / seconds / 1e9);
        self.bar.show(format!("factoring in {precision}, {rate}"), done);
        if self.bar.is_hidden() && times[1].elapsed() >= LINE_EVERY {
            times[1] = Instant::now();
            say(
                "progress",
                format_args!(
                    "{:.0}% at {rate}, about {:.0} s to go",
                    100.0 * done,
                    seconds * (1.0 - done) / done
                ),
            );
        }
    }
}
