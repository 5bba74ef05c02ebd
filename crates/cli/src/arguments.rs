//! The commands and their flags. The doc comments are the help text.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand};
use halfstep::{Isa, Precision, Solver};
use tracing::level_filters::LevelFilter;

const EXIT_CODES: &str = "Exit codes:
  0  a verified result
  2  bad arguments or bad input, or a size that memory cannot hold
  3  no trustworthy result: singular, or not converged
  1  anything else";

/// Does the heavy arithmetic in 16 bits, and still returns full-quality results
#[derive(Parser)]
#[command(name = "halfstep", version, after_help = EXIT_CODES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Solve A·X = B to fp64 accuracy
    #[command(after_help = "Example:\n  halfstep solve a.mtx b.csv -o x.npy")]
    Solve(Solve),
    /// Compute the capacitance of a cube, and compare it with the published value
    #[command(after_help = "Example:\n  halfstep demo --panels 40")]
    Demo(Demo),
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Common {
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Threads to use; the result does not depend on it [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub(crate) threads: Option<usize>,
    /// Instruction set: auto, portable, avx2 or avx512; auto follows HALFSTEP_ISA if that is set
    #[arg(long, global = true, default_value = "auto")]
    isa: Auto<Isa>,
    /// What to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, default_value = "warn", value_name = "LEVEL")]
    pub(crate) log_level: LevelFilter,
}

#[derive(Args)]
pub(crate) struct Solve {
    /// The square matrix: Matrix Market, .npy or delimited text, gzipped or not
    pub(crate) a: PathBuf,
    /// The right-hand sides, one in each column [default: A·ones, as a test]
    pub(crate) b: Option<PathBuf>,
    /// Where to write X, as .npy, .mtx, .csv, .tsv or .txt
    #[arg(short, long, value_name = "X")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) factors: Factors,
    /// Give the best x, with a warning, even if the matrix is singular or x fails the checks
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Args)]
pub(crate) struct Demo {
    /// Panels along an edge of the cube; the system has 6·M² unknowns
    #[arg(long, default_value_t = 32, value_name = "M", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) panels: u32,
    #[command(flatten)]
    pub(crate) factors: Factors,
}

#[derive(Args)]
pub(crate) struct Factors {
    /// Precision of the first factors: auto, i16, bf16, f16, f32 or f64
    #[arg(long, default_value = "auto")]
    precision: Auto<Precision>,
    /// Fail instead of moving on to wider factors
    #[arg(long)]
    no_fallback: bool,
    /// Columns in a block of the factorisation [default: by the size of A]
    #[arg(long, value_name = "NB")]
    block: Option<usize>,
}

impl Factors {
    pub(crate) fn solver(&self, common: &Common) -> Result<Solver, halfstep::Error> {
        let solver = Solver::new().precision(self.precision.0).fallback(!self.no_fallback).block(self.block);
        let solver = solver.threads(common.threads).isa(common.isa.0);
        solver.check().map(|()| solver)
    }
}

/// A value, or `auto` to leave the choice to the library.
#[derive(Clone, Copy)]
struct Auto<T>(Option<T>);

impl<T: FromStr> FromStr for Auto<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose().map(Self)
    }
}
