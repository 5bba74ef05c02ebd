//! The `halfstep` command as a library: arguments in, library call, report out.

#![forbid(unsafe_code)]

mod arguments;
mod demo;
mod devices;
mod failure;
mod inspect;
mod logging;
mod predict;
mod progress;
mod run;
mod runtime;
mod solve;
mod solving;
mod summary;
mod train;

use std::ffi::OsString;

use clap::Parser;
use halfstep::ErrorKind;

use crate::arguments::{Arguments, Command, Problem};

/// Runs the command line `arguments`, of which the first is the program's name, and returns the exit code.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let Arguments { command, common } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { ErrorKind::BadInput.exit_code() } else { 0 };
        }
    };
    let result = logging::around(&common, || match &command {
        Command::Solve(arguments) => solve::run(arguments, &common),
        Command::Train(arguments) => train::run(arguments, &common),
        Command::Predict(arguments) => predict::run(arguments, &common),
        Command::Demo(arguments) if arguments.problem == Problem::Clicks => {
            train::demo(arguments.rows, &common)
        }
        Command::Demo(arguments) => demo::run(arguments, &common),
        Command::Run(arguments) => run::run(arguments, &common),
        Command::Inspect(arguments) => inspect::run(arguments, &common),
        Command::Devices => devices::run(&common),
    });
    result.map_or_else(|failure| failure.announce(), |()| 0)
}
