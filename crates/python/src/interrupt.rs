//! Runs long work without the GIL, and still lets Ctrl-C through.

use std::sync::{Mutex, OnceLock};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use halfstep::Observer;
use pyo3::prelude::*;

const POLL: Duration = Duration::from_millis(50);

/// Cancels the work once one of Python's signal handlers has raised. Only the calling thread can run them.
pub(crate) struct Signals {
    caller: ThreadId,
    polled: Mutex<Instant>,
    raised: OnceLock<PyErr>,
}

impl Observer for Signals {
    fn is_cancelled(&self) -> bool {
        if std::thread::current().id() == self.caller
            && self.raised.get().is_none()
            && let Ok(mut polled) = self.polled.try_lock()
            && polled.elapsed() >= POLL
        {
            // An interpreter that is shutting down has no signals left to deliver.
            if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                let _ = self.raised.set(raised);
            }
            *polled = Instant::now();
        }
        self.raised.get().is_some()
    }
}

/// Runs `work`, which should often ask whether it is cancelled. If a handler raises, so does this.
pub(crate) fn interruptible<R: Send>(py: Python<'_>, work: impl FnOnce(&Signals) -> R + Send) -> PyResult<R> {
    let signals = Signals {
        caller: std::thread::current().id(),
        polled: Mutex::new(Instant::now()),
        raised: OnceLock::new(),
    };
    let result = py.detach(|| work(&signals));
    signals.raised.into_inner().map_or(Ok(result), Err)
}
