//! The flags of `halfstep hpl`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use halfstep::Precision;
use halfstep_hpl::{Kind, Sums};

use super::{Auto, Shape};

#[derive(Args)]
pub(crate) struct Hpl {
    /// The order of the matrix [default: 8192]
    #[arg(short, value_name = "N")]
    pub(crate) n: Option<usize>,
    /// Columns in a block [default: by N]
    #[arg(long, value_name = "NB")]
    pub(crate) block: Option<usize>,
    /// The grid of ranks [default: the nearest to a square]
    #[arg(long, value_name = "PxQ")]
    pub(crate) grid: Option<Shape>,
    /// The matrix [default: shifted]
    #[arg(long)]
    pub(crate) matrix: Option<MatrixName>,
    /// Precision of the updates: auto, i16, bf16, f16, f32 or f64; auto is the fastest that conforms
    #[arg(long)]
    pub(crate) precision: Option<Auto<Precision>>,
    /// How panels travel; all give the same bits [default: lookahead]
    #[arg(long)]
    pub(crate) schedule: Option<ScheduleName>,
    /// Buffers of the ring, which this implies [default: 2]
    #[arg(long, value_name = "K")]
    pub(crate) buffers: Option<usize>,
    /// Sum the updates on their own, and add a block's entries only when it joins a panel
    #[arg(long)]
    pub(crate) lazy: bool,
    /// How the sums of the updates are kept; 16 bits imply --lazy [default: f32]
    #[arg(long)]
    pub(crate) sums: Option<SumsName>,
    /// Run a few steps untimed first
    #[arg(long)]
    pub(crate) warmup: bool,
    /// Run every size, block and grid of an HPL.dat, and print the results as HPL does
    #[arg(long, value_name = "HPL.dat", conflicts_with_all = ["n", "block", "grid", "output"])]
    pub(crate) dat: Option<PathBuf>,
    /// Where to write x, as .npy, .mtx, .csv, .tsv or .txt
    #[arg(short, long, value_name = "X")]
    pub(crate) output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum MatrixName {
    /// Random, with a shifted diagonal
    Shifted,
    /// Random and diagonally dominant, which the rules no longer allow
    Dominant,
    /// That of Fasi and Higham, with condition number 1000
    Higham,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ScheduleName {
    /// Wait for each panel
    Plain,
    /// Factor and send the next panel during the update
    Lookahead,
    /// As lookahead, round a ring of one-sided windows
    Ring,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum SumsName {
    F32,
    F16,
    F16Compensated,
}

impl From<MatrixName> for Kind {
    fn from(name: MatrixName) -> Self {
        [Self::Shifted, Self::Dominant, Self::Higham][name as usize]
    }
}

impl From<SumsName> for Sums {
    fn from(name: SumsName) -> Self {
        [Self::F32, Self::F16, Self::F16Compensated][name as usize]
    }
}
