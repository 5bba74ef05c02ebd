//! The log on standard error, and the trace.

use std::io::{self, Seek};

use halfstep_io::OutputPath;
use tracing_chrome::ChromeLayerBuilder;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::arguments::Common;
use crate::failure::Failure;

/// Does `work` with both set up. Only the first rank has them. The trace is written even if the work fails.
pub(crate) fn around(common: &Common, work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    if !common.job.ranks.is_first() {
        return work();
    }
    let path = common.trace.as_ref().map(OutputPath::check).transpose().map_err(Failure::bad_input)?;
    // Events wait in a file of their own, since a long run has more than memory should hold.
    let pending = || tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)));
    let pending = path.is_some().then(pending).transpose();
    let (writer, events) =
        pending.map_err(|error| Failure::other(format!("cannot start the trace: {error}")))?.unzip();
    let (trace, guard) = writer
        .map(|file| {
            ChromeLayerBuilder::new().writer(file).include_args(true).include_locations(false).build()
        })
        .unzip();
    let log = fmt::layer()
        .with_ansi(false)
        .with_target(false)
        .with_timer(fmt::time::uptime())
        .with_writer(io::stderr);
    // This fails only on a second run in one process, which keeps the first one's log.
    let _ = tracing_subscriber::registry().with(log.with_filter(common.log_level)).with(trace).try_init();

    let result = work();
    drop(guard);
    let written = path.zip(events).map(|(path, mut events)| {
        path.write(|out| events.rewind().and_then(|()| io::copy(&mut events, out)).map(drop))
    });
    result.and(written.transpose().map(drop).map_err(Failure::other))
}
