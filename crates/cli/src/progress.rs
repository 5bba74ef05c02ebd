//! A bar on standard error, which appears once the work has proved long, and only on a terminal.

use std::time::{Duration, Instant};

use halfstep::clicks::{Column, Epoch, Watcher};
use halfstep::{Observer, Stage};
use halfstep_io::Token;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::summary::figure;
use crate::terminal::is_silent;
use crate::terminal::say;

const QUIET: Duration = Duration::from_millis(300);
const STEPS: u64 = 1000;

pub(crate) struct Progress {
    bar: ProgressBar,
    start: Instant,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{msg:30} {wide_bar} {percent:>3}% {elapsed:>4}");
        let bar = ProgressBar::new(STEPS).with_style(style.expect("a valid template"));
        Self { bar: bar.with_finish(ProgressFinish::AndClear), start: Instant::now() }
    }

    /// Whether standard error is no terminal, so that no bar can appear.
    pub(crate) fn is_hidden(&self) -> bool {
        self.bar.is_hidden()
    }

    pub(crate) fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// `done` is from 0 to 1.
    pub(crate) fn show(&self, task: String, done: f64) {
        if self.start.elapsed() >= QUIET && !is_silent() {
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

impl Watcher for Progress {
    fn note(&self, text: &str) {
        self.bar.suspend(|| say("note", text));
    }

    fn warning(&self, text: &str) {
        self.bar.suspend(|| say("warning", text));
    }

    fn columns(&self, label: &str, positive: &str, columns: &[Column]) {
        self.bar.suspend(|| {
            match positive {
                "" => say("label", format_args!("{}, a number", Token::new(label))),
                _ => say(
                    "label",
                    format_args!("{}, positive when {}", Token::new(label), Token::new(positive)),
                ),
            }
            for (kind, heading) in
                [("number", "numbers, with their bins"), ("category", "categories, with their values")]
            {
                let own: Vec<_> =
                    columns.iter().filter(|own| own.kind == kind).map(describe_column).collect();
                if !own.is_empty() {
                    say(heading, own.join(", "));
                }
            }
        });
    }

    fn reading(&self, done: f64) {
        self.show("reading".to_owned(), done);
    }

    fn training(&self, epoch: usize, done: f64, rows_per_second: f64) {
        self.show(format!("epoch {epoch}, {rows_per_second:.0} rows/s"), done);
    }

    fn epoch(&self, epoch: &Epoch) {
        let mut text = match epoch.train_rmse {
            Some(error) => format!("training RMSE {error:.4}"),
            None => format!("training log-loss {:.4}", epoch.train_log_loss),
        };
        if let Some(loss) = epoch.log_loss {
            text += &format!("; validation log-loss {loss:.4}, AUC {}", figure(epoch.auc));
        }
        if let Some(error) = epoch.rmse {
            text += &format!("; validation RMSE {error:.4}");
        }
        self.bar.suspend(|| say(&format!("epoch {}", epoch.epoch), text));
    }
}

/// Such as `"day" 40 + weekday + hour`.
fn describe_column(column: &Column) -> String {
    let mut text = format!("{} {}", Token::new(&column.name), column.values);
    if column.hashed > 0 {
        text += &format!(" + {} hashed", column.hashed);
    }
    for encoding in column.encodings.iter().skip(1) {
        text += &format!(" + {encoding}");
    }
    text
}
