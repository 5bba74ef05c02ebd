//! The commands and their flags. The doc comments are the help text.

mod clicks;
mod device;
mod errors;
mod hpl;

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand, ValueEnum};
use halfstep::io::MatrixOutput;
use halfstep::{Accuracy, Assume, Isa, Precision};
use tracing::level_filters::LevelFilter;

pub(crate) use self::clicks::{Export, Predict, Train};
pub(crate) use self::device::DeviceName;
use self::device::DeviceParser;
pub(crate) use self::errors::explain;
pub(crate) use self::hpl::{Hpl, ScheduleName};
use crate::failure::Failure;
use crate::launch::Job;

const EPILOGUE: &str = "Example:
  halfstep demo

Exit codes:
  0  a verified result
  2  bad arguments or bad input, or a size that memory cannot hold
  3  no trustworthy result: singular, not positive definite as assumed, not converged, or training diverged
  1  anything else";

/// Does the heavy arithmetic in 16 bits, and still returns full-quality results
#[derive(Parser)]
#[command(name = "halfstep", bin_name = "halfstep", version, after_help = EPILOGUE)]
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
    /// Find the X that minimises the norm of B − A·X, for an A of any shape
    #[command(after_help = "Example:\n  halfstep lstsq a.npy b.csv --ridge 0.1 -o x.csv")]
    Lstsq(Lstsq),
    /// Run the HPL-MxP benchmark, on one machine or under mpirun
    #[command(after_help = "Examples:\n  halfstep hpl -n 16384\n  mpirun -n 4 halfstep hpl --dat HPL.dat")]
    Hpl(Hpl),
    /// Train a click model on labelled rows
    #[command(after_help = "Example:\n  halfstep train clicks.csv -o clicks.model --report clicks.html")]
    Train(Box<Train>),
    /// Score rows with a trained model
    #[command(after_help = "Example:\n  halfstep predict clicks.model new.csv -o scores.txt")]
    Predict(Predict),
    /// Write a trained model as ONNX, with the encoding of its columns inside
    #[command(after_help = "Example:\n  halfstep export clicks.model --onnx clicks.onnx")]
    Export(Export),
    /// Work a problem whose answer is known
    #[command(after_help = "Examples:\n  halfstep demo --panels 40\n  halfstep demo clicks")]
    Demo(Demo),
    /// Run programs of a saved executable by name
    #[command(after_help = "Example:\n  halfstep run solve.exe --program factor --program solve \
                      --input a=a.npy --input b=b.npy --output x=x.npy")]
    Run(Run),
    /// Show what an executable, a model or a file of tables holds
    #[command(after_help = "Example:\n  halfstep inspect solve.exe --dot | dot -Tsvg -o solve.svg")]
    Inspect(Inspect),
    /// List the devices, and what this machine offers them
    #[command(after_help = "Example:\n  halfstep devices --json")]
    Devices,
    /// Print a script that lets a shell complete halfstep's commands and flags
    #[command(after_help = "Example:\n  halfstep completions bash > \
                      ~/.local/share/bash-completion/completions/halfstep")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Common {
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Threads to use; the result does not depend on it [default: HALFSTEP_NUM_THREADS, OMP_NUM_THREADS, or one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub(crate) threads: Option<usize>,
    /// Instruction set: auto, portable, avx2, avx512, amx, neon or sve; auto follows HALFSTEP_ISA if that is set
    #[arg(long, global = true, default_value = "auto")]
    pub(crate) isa: Auto<Isa>,
    /// What to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, default_value = "warn", value_name = "LEVEL")]
    pub(crate) log_level: LevelFilter,
    /// Write the time of each stage and operation as JSON for ui.perfetto.dev
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) runtime: Runtime,
    #[arg(skip)]
    pub(crate) job: Job,
}

impl Common {
    /// The replicas of all ranks.
    pub(crate) fn replicas(&self) -> usize {
        self.runtime.replicas.unwrap_or(self.job.size())
    }

    pub(crate) fn has_gpu(&self) -> bool {
        matches!(self.runtime.device, DeviceName::Gpu(_))
    }

    /// Checks the place for a file, unless another rank will write it.
    pub(crate) fn output(&self, path: Option<&PathBuf>) -> Result<Option<MatrixOutput>, Failure> {
        path.filter(|_| self.job.ranks.is_first())
            .map(MatrixOutput::check)
            .transpose()
            .map_err(Failure::bad_input)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Options of the runtime")]
pub(crate) struct Runtime {
    /// Where to run
    #[arg(long, global = true, default_value = "cpu", value_parser = DeviceParser)]
    pub(crate) device: DeviceName,
    /// Copies of the program that run side by side: threads of the model device, or MPI ranks [default: the ranks]
    #[arg(long, global = true, value_name = "N")]
    pub(crate) replicas: Option<usize>,
    /// Take the first GPU, or set of cores with one for each thread, that no other exclusive run holds
    #[arg(long, global = true)]
    pub(crate) exclusive: bool,
    /// Attach the device only after compiling or loading
    #[arg(long, global = true)]
    pub(crate) defer_attach: bool,
    /// Save the compiled executable
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) save_exe: Option<PathBuf>,
    /// Load an executable, with the options that it was compiled with, instead of building and compiling
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) load_exe: Option<PathBuf>,
    /// Stop after compiling, for any --isa and without a device
    #[arg(long, global = true)]
    pub(crate) compile_only: bool,
    /// Measure the candidates for kernels and block sizes, and compile with the fastest
    #[arg(long, global = true)]
    pub(crate) tune: bool,
}

#[derive(Args)]
pub(crate) struct Run {
    /// An executable from --save-exe, or from a graph in Rust or Python
    pub(crate) exe: PathBuf,
    /// A program to run; several run in the order given
    #[arg(long, required = true, num_args = 1.., value_name = "NAME")]
    pub(crate) program: Vec<String>,
    /// Values for an input stream, or for a variable before the first program
    #[arg(long, value_name = "NAME=FILE")]
    pub(crate) input: Vec<NamedFile>,
    /// A file for an output stream, or for a variable after the last program
    #[arg(long, value_name = "NAME=FILE")]
    pub(crate) output: Vec<NamedFile>,
}

#[derive(Args)]
pub(crate) struct Inspect {
    /// A file that halfstep wrote
    pub(crate) file: PathBuf,
    /// Draw an executable's programs in Graphviz's language
    #[arg(long, conflicts_with = "json")]
    pub(crate) dot: bool,
}

#[derive(Args)]
pub(crate) struct Solve {
    /// The square matrix, real or complex: .npy, .npz, .mat, Matrix Market or text. FILE:NAME chooses an array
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
pub(crate) struct Lstsq {
    /// The matrix, real or complex: .npy, .npz, .mat, Matrix Market or text. FILE:NAME chooses an array
    pub(crate) a: PathBuf,
    /// The right-hand sides, one in each column
    pub(crate) b: PathBuf,
    /// Where to write X, as .npy, .mtx, .csv, .tsv or .txt
    #[arg(short, long, value_name = "X")]
    pub(crate) output: Option<PathBuf>,
    /// Add R times the square of the norm of x to what is minimised
    #[arg(long, default_value_t = 0.0, value_name = "R", allow_negative_numbers = true)]
    pub(crate) ridge: f64,
    /// Take singular values up to C times the largest for zero [default: by the size of A, with its columns scaled alike]
    #[arg(long, value_name = "C", allow_negative_numbers = true)]
    pub(crate) rcond: Option<f64>,
    /// Precision of the first factors: auto, i16, bf16, f16, f32 or f64
    #[arg(long, default_value = "auto")]
    pub(crate) precision: Auto<Precision>,
    /// Fail instead of moving on to wider factors
    #[arg(long)]
    pub(crate) no_fallback: bool,
}

#[derive(Args)]
pub(crate) struct Demo {
    /// The problem
    #[arg(default_value = "cube")]
    pub(crate) problem: Problem,
    /// Rows of clicks to train on
    #[arg(long, default_value_t = 300_000, value_name = "N")]
    pub(crate) rows: u64,
    /// Panels along an edge of the cube; the system has 6·M² unknowns
    #[arg(long, default_value_t = 32, value_name = "M", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) panels: u32,
    #[command(flatten)]
    pub(crate) factors: Factors,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Problem {
    /// The capacitance of a cube, beside the published value
    Cube,
    /// A click model on made-up data, beside the best possible AUC
    Clicks,
}

#[derive(Args)]
pub(crate) struct Factors {
    /// Precision of the first factors: auto, i16, bf16, f16, f32 or f64 [default: auto]
    #[arg(long)]
    pub(crate) precision: Option<Auto<Precision>>,
    /// What is known of A: auto, general or positive-definite; auto tries Cholesky where it may exist [default: auto]
    #[arg(long)]
    pub(crate) assume: Option<Assume>,
    /// How far x is refined: standard is about LAPACK's accuracy, full is to the last bit or two [default: standard]
    #[arg(long)]
    pub(crate) accuracy: Option<Accuracy>,
    /// Fail instead of moving on to wider factors
    #[arg(long)]
    pub(crate) no_fallback: bool,
    /// Columns in a block of the factorisation [default: by the size of A]
    #[arg(long, value_name = "NB")]
    pub(crate) block: Option<usize>,
    /// The grid of ranks or replicas that share A [default: the nearest to a square]
    #[arg(long, value_name = "PxQ")]
    pub(crate) grid: Option<Shape>,
}

/// The rows and columns of a grid.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Shape(pub(crate) (usize, usize));

impl FromStr for Shape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = |text: &str| text.parse::<u16>().ok().filter(|&count| count > 0).map(usize::from);
        let shape =
            text.split_once(['x', 'X', '×']).and_then(|(rows, columns)| count(rows).zip(count(columns)));
        shape.map(Self).ok_or("it must be PxQ, such as 2x4")
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}x{}", self.0.0, self.0.1)
    }
}

#[derive(Clone)]
pub(crate) struct NamedFile {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

impl FromStr for NamedFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, path) = text.split_once('=').ok_or("it must be NAME=FILE")?;
        Ok(Self { name: name.to_owned(), path: path.into() })
    }
}

/// A value, or `auto` to leave the choice to the library.
#[derive(Clone, Copy)]
pub(crate) struct Auto<T>(pub(crate) Option<T>);

impl<T: FromStr> FromStr for Auto<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose().map(Self)
    }
}
