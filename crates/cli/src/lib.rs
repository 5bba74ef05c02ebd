//! The `halfstep` command as a library: arguments in, library call, report out.

#![forbid(unsafe_code)]

mod arguments;
mod demo;
mod devices;
mod export;
mod failure;
mod hpl;
mod inspect;
mod launch;
mod logging;
mod lstsq;
mod matrix_files;
mod paths;
mod predict;
mod progress;
mod run;
mod runtime;
mod scores;
mod solve;
mod solving;
mod summary;
mod terminal;
mod trace;
mod train;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use crate::arguments::{Arguments, Command, Problem};
use crate::failure::Failure;
use crate::launch::Job;

/// Runs the command line `arguments`, of which the first is the program's name, and returns the exit code.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let words: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    launch::around(|job| match Arguments::try_parse_from(&words) {
        Ok(arguments) => execute(arguments, job),
        Err(error) if error.use_stderr() => Err(arguments::explain(error, &words)),
        Err(_) if terminal::is_silent() => Ok(()),
        Err(help) => help.print().map_err(Failure::other),
    })
}

fn execute(Arguments { command, mut common }: Arguments, job: Job) -> Result<(), Failure> {
    let needs_one_rank = matches!(
        command,
        Command::Predict(_)
            | Command::Export(_)
            | Command::Inspect(_)
            | Command::Devices
            | Command::Completions { .. }
    );
    if needs_one_rank && !job.ranks.is_first() {
        return Ok(());
    }
    common.job = if needs_one_rank { Job::default() } else { job };
    common.threads = common.threads.or(common.job.threads);
    // An HPL.dat names an output file. It is read only once, since it may be a pipe.
    let dat = match &command {
        Command::Hpl(arguments) => arguments.dat.as_deref().map(halfstep_io::hpl::read).transpose()?,
        _ => None,
    };
    if common.job.ranks.is_first() {
        paths::check(&command, &common, dat.as_ref())?;
    }
    logging::around(&common, || match &command {
        Command::Solve(arguments) => solve::run(arguments, &common),
        Command::Lstsq(arguments) => lstsq::run(arguments, &common),
        Command::Hpl(arguments) => hpl::run(arguments, dat.as_ref(), &common),
        Command::Train(arguments) => train::run(arguments, &common),
        Command::Predict(arguments) => predict::run(arguments, &common),
        Command::Export(arguments) => export::run(arguments, &common),
        Command::Demo(arguments) if arguments.problem == Problem::Clicks => {
            train::demo(arguments.rows, &common)
        }
        Command::Demo(arguments) => demo::run(arguments, &common),
        Command::Run(arguments) => run::run(arguments, &common),
        Command::Inspect(arguments) => inspect::run(arguments, &common),
        Command::Devices => devices::run(&common),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "halfstep", &mut script);
            terminal::print_own_text(&String::from_utf8_lossy(&script))
        }
    })
}
