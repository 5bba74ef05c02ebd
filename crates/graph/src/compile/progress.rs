//! Throttled reports of progress.

use std::time::{Duration, Instant};

/// Calls back with the steps done and their total: when enough steps are done or enough time has passed since the
/// last call, and always for the last step.
#[must_use]
pub struct Progress<'a> {
    callback: Box<dyn FnMut(usize, usize) + 'a>,
    steps: usize,
    time: Duration,
}

impl<'a> Progress<'a> {
    /// By default, a tenth of a second is enough time, and no number of steps is enough.
    pub fn new(callback: impl FnMut(usize, usize) + 'a) -> Self {
        Self { callback: Box::new(callback), steps: usize::MAX, time: Duration::from_millis(100) }
    }

    /// Reports after this many steps.
    pub fn every_steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Reports after this much time.
    pub fn every(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// What to call after each of `total` steps.
    pub(super) fn start(&mut self, total: usize) -> impl FnMut() {
        let (mut done, mut reported) = (0, (0, Instant::now()));
        move || {
            done += 1;
            if done == total || done - reported.0 >= self.steps || reported.1.elapsed() >= self.time {
                (self.callback)(done, total);
                reported = (done, Instant::now());
            }
        }
    }
}
