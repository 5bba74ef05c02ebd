//! The `halfstep` command as a library: arguments in, library call, report out.

#![forbid(unsafe_code)]

mod arguments;
mod demo;
mod failure;
mod progress;
mod solve;
mod summary;

use std::ffi::OsString;

use clap::Parser;

use crate::arguments::{Arguments, Command};

/// Runs the command line `arguments`, of which the first is the program's name, and returns the exit code.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let Arguments { command, common } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { failure::BAD_INPUT } else { 0 };
        }
    };
    let log = tracing_subscriber::fmt().with_max_level(common.log_level).with_target(false);
    // This fails only on a second run in one process, which keeps the first one's log.
    let _ = log.with_timer(tracing_subscriber::fmt::time::uptime()).with_writer(std::io::stderr).try_init();

    let result = match command {
        Command::Solve(arguments) => solve::run(&arguments, &common),
        Command::Demo(arguments) => demo::run(&arguments, &common),
    };
    result.map_or_else(|failure| failure.announce(), |()| 0)
}
