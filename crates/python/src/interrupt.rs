//! Runs long work without the GIL, and still lets Ctrl-C through.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::prelude::*;

const POLL: Duration = Duration::from_millis(50);

/// Runs `work`, which should end soon after its flag is set. Only the main thread can run Python's signal
/// handlers, so work that `is_long` moves to another while this one polls. If a handler raises, so does this.
pub(crate) fn interruptible<R: Send>(
    py: Python<'_>,
    is_long: bool,
    work: impl FnOnce(&AtomicBool) -> R + Send,
) -> PyResult<R> {
    let cancelled = &AtomicBool::new(false);
    py.detach(|| {
        if !is_long {
            return Ok(work(cancelled));
        }
        std::thread::scope(|scope| {
            let (alive, ended) = channel::<()>();
            let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
                let _alive = alive;
                work(cancelled)
            })?;
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                // An interpreter that is shutting down has no signals left to deliver.
                if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                    cancelled.store(true, Ordering::Relaxed);
                    return Err(raised);
                }
            }
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}
