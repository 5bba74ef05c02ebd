//! Progress reports and cancellation.

use std::sync::atomic::{AtomicBool, Ordering};

use halfstep_kernels::Precision;

use crate::Error;

/// What a solve is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Factoring the matrix in this precision.
    Factoring(Precision),
    /// Solving and refining with factors in this precision.
    Refining(Precision),
}

/// Follows a solve, and can stop it. Both methods are called often, from any thread, and must be quick.
pub trait Observer: Sync {
    /// `done`, from 0 to 1, is the finished share of `stage`.
    fn progress(&self, stage: Stage, done: f64) {
        let _ = (stage, done);
    }

    /// Once this is true, and stays so, the solve ends soon with [`Error::Cancelled`].
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Ignores progress, and never cancels.
impl Observer for () {}

/// Cancels when set.
impl Observer for AtomicBool {
    fn is_cancelled(&self) -> bool {
        self.load(Ordering::Relaxed)
    }
}

/// Fails if the observer has cancelled.
pub(crate) fn check_cancelled(observer: &dyn Observer) -> Result<(), Error> {
    if observer.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}
