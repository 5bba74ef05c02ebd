//! Sets up the log on standard error, and the trace.

use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::arguments::Common;
use crate::failure::Failure;
use crate::terminal::{LogWriter, say};
use crate::trace::Trace;

/// Does `work` with both set up. Only the first rank has them. The trace is written even if the work fails.
pub(crate) fn around(common: &Common, work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    if !common.job.ranks.is_first() {
        return work();
    }
    let (trace, trace_layer) = common.trace.as_deref().map(Trace::start).transpose()?.unzip();
    let log = fmt::layer()
        .with_ansi(false)
        .with_target(false)
        .with_timer(fmt::time::uptime())
        .with_writer(|| LogWriter)
        .with_filter(common.log_level);
    // This fails only on a second run in one process, which keeps the first one's log.
    let installed = tracing_subscriber::registry().with(trace_layer).with(log).try_init();
    let Some(trace) = trace else { return work() };
    if installed.is_err() {
        return Err(Failure::other("only the first run in a process can be traced"));
    }

    let result = work();
    let written = trace.finish();
    if let (Err(_), Err(lost_trace)) = (&result, &written) {
        say("warning", lost_trace.message());
    }
    result.and(written)
}
