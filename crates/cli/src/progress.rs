//! A bar on standard error, which appears once the work has proved long, and only on a terminal.

use std::time::{Duration, Instant};

use halfstep::{Observer, Stage};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const QUIET: Duration = Duration::from_millis(300);
const STEPS: u64 = 1000;

pub(crate) struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{msg:24} {wide_bar} {percent:>3}% {elapsed:>4}");
        let bar = ProgressBar::new(STEPS).with_style(style.expect("a valid template"));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), start: Instant::now() }
    }

    pub(crate) fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// `done` is from 0 to 1.
    pub(crate) fn show(&self, task: String, done: f64) {
        if self.start.elapsed() >= QUIET {
            self.bar.set_message(task);
            self.bar.set_position((done * STEPS as f64) as u64);
        }
    }
}

impl Observer for Progress {
    fn progress(&self, stage: Stage, done: f64) {
        match stage {
            Stage::Factoring(precision) => self.show(format!("factoring in {precision}"), done),
            _ => self.show("refining in f64".to_owned(), done),
        }
    }
}
