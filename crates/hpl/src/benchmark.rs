//! The options of a run, and the benchmark's rules.

use halfstep_dense::factor::{Schedule, check_gpu_precision};
use halfstep_dense::{Error, Settings, Solver};
use halfstep_kernels::Precision;
use serde::{Deserialize, Serialize};

use crate::lazy::Sums;
use crate::matrix::Kind;
use crate::outcome::Outcome;

/// The benchmark's limit on the scaled residual.
pub const THRESHOLD: f64 = 16.0;

/// One run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Benchmark {
    pub n: usize,
    pub block: usize,
    /// The rows and columns of the grid. It takes the first ranks, and any others stay idle.
    pub grid: (usize, usize),
    /// Whether consecutive ranks go down the grid's columns.
    pub by_columns: bool,
    pub matrix: Kind,
    /// By default the fastest that conforms.
    pub precision: Option<Precision>,
    pub schedule: Schedule,
    /// How a lazy matrix keeps its sums.
    pub lazy: Option<Sums>,
    /// Whether a few steps run untimed first.
    pub warmup: bool,
    /// What the scaled residual must be below.
    pub threshold: f64,
}

impl Benchmark {
    /// The usual run of order `n`, on one rank.
    pub fn new(n: usize) -> Self {
        Self {
            n,
            block: Settings::default().block_for(n),
            grid: (1, 1),
            by_columns: false,
            matrix: Kind::Shifted,
            precision: None,
            schedule: Schedule::Lookahead,
            lazy: None,
            warmup: false,
            threshold: THRESHOLD,
        }
    }

    /// Checks the ranges of the options.
    pub fn check(&self) -> Result<(), Error> {
        Solver::new().block(self.block).settings().check()?;
        if !(1..=1 << 28).contains(&self.n) {
            return Err(Error::Benchmark("n must be from 1 to 2^28"));
        }
        if let Schedule::Ring(buffers) = self.schedule
            && !(2..=64).contains(&buffers)
        {
            return Err(Error::Benchmark("a ring has from 2 to 64 buffers"));
        }
        if self.precision == Some(Precision::F64)
            && matches!(self.lazy, Some(Sums::F16 | Sums::F16Compensated))
        {
            return Err(Error::Benchmark("16-bit sums need a precision narrower than f64"));
        }
        if self.threshold <= 0.0 || !self.threshold.is_finite() {
            return Err(Error::Benchmark("the threshold must be positive"));
        }
        Ok(())
    }

    /// Refuses the options that a GPU does not have.
    pub fn check_for_gpu(&self) -> Result<(), Error> {
        if self.lazy.is_some() {
            return Err(Error::Benchmark("lazy sums are for the cpu device"));
        }
        check_gpu_precision(self.precision)
    }

    /// The operations that the benchmark counts.
    pub fn flops(&self) -> f64 {
        (self.n as f64).powi(2) * (2.0 / 3.0 * self.n as f64 + 1.5)
    }

    /// The operations of all ranks in each of the [`PHASES`](crate::PHASES).
    pub fn flops_by_phase(&self, outcome: &Outcome) -> [f64; 6] {
        let mut panels = 0.0;
        let mut rows = 0.0;
        let mut updates = 0.0;
        for start in (0..self.n).step_by(self.block) {
            let width = self.block.min(self.n - start) as f64;
            let rest = (self.n - start) as f64 - width;
            panels += width * width * (rest + 2.0 / 3.0 * width);
            rows += width * width * rest;
            updates += 2.0 * width * rest * rest;
        }
        [0.0, panels, rows, updates, 0.0, (self.n as f64).powi(2) * (4.0 * outcome.iterations + 6.0)]
    }

    /// Whether a run passed and kept the rules: floating point of 16 bits or more, and no dominant diagonal.
    pub fn conforms(&self, outcome: &Outcome) -> bool {
        outcome.scaled_residual < THRESHOLD
            && outcome.precision() != Precision::I16
            && self.matrix != Kind::Dominant
    }
}
