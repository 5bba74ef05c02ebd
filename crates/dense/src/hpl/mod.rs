//! The HPL-MxP benchmark: LU without pivoting in a narrow precision, refined by GMRES in `f64`.

mod matrix;

use std::time::Instant;

use halfstep_comm::{Communicator, Grid};
use halfstep_kernels::{Machine, MatMut, Precision, Scalar, memory, vector};
use serde::{Deserialize, Serialize};

pub use self::matrix::{Generator, Kind};
use crate::layout::BlockMatrix;
use crate::lu::{Form, Lazy, Lu, Recipe, Schedule, Sums};
use crate::refine::Gmres;
use crate::{Error, Observer, ROUNDOFF, Settings, Stage};

/// The benchmark's limit on the scaled residual.
pub const THRESHOLD: f64 = 16.0;
const MOST_ITERATIONS: usize = 50;
/// The steps of a trial.
const WARMUP_STEPS: usize = 3;
/// The size that 16-bit sums are scaled to: 2⁸ below fp16's largest, and 2²² above its subnormals.
const SCALED_SUM: f64 = 256.0;

/// The phases of a run, in the order of [`Outcome::phases`].
pub const PHASES: [&str; 6] = ["scaling", "panels", "rows", "updates", "waiting", "refinement"];

/// One run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Benchmark {
    pub n: usize,
    pub block: usize,
    /// It takes the first ranks. Any others stay idle.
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

/// What a run found, as plain numbers that a tensor can hold.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Outcome {
    precision: f64,
    /// GMRES steps.
    pub iterations: f64,
    /// ‖Ax − b‖∞ / ((‖A‖∞‖x‖∞ + ‖b‖∞)·n·2⁻⁵³), from a fresh residual. Infinite after a zero pivot.
    pub scaled_residual: f64,
    /// Of the slowest rank.
    pub seconds: f64,
    /// The least, the mean and the most seconds across the ranks.
    pub phases: [[f64; 3]; 6],
}

impl Outcome {
    /// The numbers in one.
    pub const LEN: usize = size_of::<Self>() / size_of::<f64>();

    /// That of the updates.
    pub fn precision(&self) -> Precision {
        Precision::ALL[self.precision as usize]
    }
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
        Settings { block: Some(self.block), ..Settings::default() }.check()?;
        let rules = [
            ((1..=1 << 28).contains(&self.n), "n must be from 1 to 2^28"),
            (
                !matches!(self.schedule, Schedule::Ring(buffers) if !(2..=64).contains(&buffers)),
                "a ring has from 2 to 64 buffers",
            ),
            (
                self.precision != Some(Precision::F64) || matches!(self.lazy, None | Some(Sums::F32)),
                "16-bit sums need a precision narrower than f64",
            ),
            (self.threshold > 0.0 && self.threshold.is_finite(), "the threshold must be positive"),
        ];
        rules.into_iter().find(|rule| !rule.0).map_or(Ok(()), |rule| Err(Error::Benchmark(rule.1)))
    }

    /// The operations that the benchmark counts.
    pub fn flops(&self) -> f64 {
        (self.n as f64).powi(2) * (2.0 / 3.0 * self.n as f64 + 1.5)
    }

    /// The operations of all ranks in each of the [`PHASES`].
    pub fn flops_by_phase(&self, outcome: &Outcome) -> [f64; 6] {
        let (mut panels, mut rows, mut updates) = (0.0, 0.0, 0.0);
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

    /// Every rank calls this. Those of the grid get x and the outcome, whether or not the run passed.
    pub fn run(
        &self,
        ranks: &dyn Communicator,
        machine: &Machine,
        observer: &dyn Observer,
    ) -> Result<Option<(Vec<f64>, Outcome)>, Error> {
        self.check()?;
        let Some(grid) = Grid::among_first(ranks, self.grid.0, self.grid.1, self.by_columns)? else {
            return Ok(None);
        };
        let precision = self.precision.unwrap_or(machine.cpu.fastest_half());
        // Before the first pass over a matrix that could never be held.
        memory::require(
            (self.n as u128).pow(2) * precision.storage().bytes() as u128 / grid.all().size() as u128,
        )?;
        let run = Run {
            benchmark: self,
            precision,
            grid,
            machine,
            generator: Generator::new(self.matrix, self.n, self.block, grid, machine)?,
        };
        if precision == Precision::F64 { run.timed::<f64>(observer) } else { run.timed::<f32>(observer) }
            .map(Some)
    }

    /// How far the factors of Higham's matrix are from their closed form: the root of the mean square, over β.
    pub fn error_of_higham(&self, grid: Grid<'_>, machine: &Machine) -> Result<f64, Error> {
        let generator = Generator::new(Kind::Higham, self.n, self.block, grid, machine)?;
        let (beta, precision) =
            (generator.beta.unwrap_or_default(), self.precision.unwrap_or(Precision::F16));
        let run = Run { benchmark: self, precision, grid, machine, generator };
        let mut factors = run.factor::<f32>(run.allocate()?, usize::MAX, &())?.0.matrix;
        let (rows, mut squares) = (factors.rows(), [0.0]);
        for (columns, block) in factors.block_columns_from(0) {
            for (row, line) in (0..).map(|local| rows.global(local)).zip(block.view().lines()) {
                let exact = |column: usize| [-beta / 2.0, 1.0, -beta][(column.cmp(&row) as i8 + 1) as usize];
                squares[0] += columns
                    .clone()
                    .zip(line)
                    .map(|(column, &found)| (f64::from(found) - exact(column)).powi(2))
                    .sum::<f64>();
            }
        }
        grid.all().all_reduce(&mut squares, |x, y| x + y)?;
        Ok(squares[0].sqrt() / self.n as f64 / beta)
    }
}

struct Run<'a> {
    benchmark: &'a Benchmark,
    precision: Precision,
    grid: Grid<'a>,
    machine: &'a Machine,
    generator: Generator<'a>,
}

impl Run<'_> {
    fn timed<T: Scalar>(&self, observer: &dyn Observer) -> Result<(Vec<f64>, Outcome), Error> {
        if self.benchmark.warmup {
            self.factor::<T>(self.allocate()?, WARMUP_STEPS, &())?;
        }
        let (all, b, matrix) = (self.grid.all(), self.generator.right_hand_side(), self.allocate()?);
        all.barrier()?;
        let start = Instant::now();
        observer.progress(Stage::Factoring(self.precision), 0.0);
        let (lu, scaling) = self.factor::<T>(matrix, usize::MAX, observer)?;
        let factored = start.elapsed().as_secs_f64();
        observer.progress(Stage::Refining(self.precision), 1.0);
        let (x, iterations, scaled_residual) = if lu.bad_pivots.is_empty() {
            self.refine(&lu, &b)?
        } else {
            (vec![0.0; b.len()], 0, f64::INFINITY)
        };

        let (seconds, own) = (start.elapsed().as_secs_f64(), lu.phases);
        let mut times =
            [scaling, own.panels, own.rows, own.updates, own.waiting, seconds - factored, seconds]
                .map(|time| [time, time / all.size() as f64, time]);
        all.all_reduce(&mut times, |a, b| [a[0].min(b[0]), a[1] + b[1], a[2].max(b[2])])?;
        let ([phases @ .., [.., seconds]], precision) =
            (times, Precision::ALL.iter().position(|&own| own == self.precision).unwrap_or_default());
        Ok((
            x,
            Outcome {
                precision: precision as f64,
                iterations: iterations as f64,
                scaled_residual,
                seconds,
                phases,
            },
        ))
    }

    /// Zeros whose pages are in place. Getting them from the system is no part of the benchmark.
    fn allocate<T: Scalar>(&self) -> Result<BlockMatrix<T>, Error> {
        let mut matrix = BlockMatrix::zeros(self.benchmark.n, self.benchmark.block, self.grid)?;
        self.machine.team.for_each(matrix.block_columns_from(0), |(_, mut column)| {
            (0..column.rows()).for_each(|row| column.line(row).fill(T::ZERO));
        });
        Ok(matrix)
    }

    /// The factors, and the seconds that making the scaled matrix took.
    fn factor<T: Scalar>(
        &self,
        mut matrix: BlockMatrix<T>,
        most_steps: usize,
        observer: &dyn Observer,
    ) -> Result<(Lu<T>, f64), Error> {
        let (start, Benchmark { schedule, lazy, .. }) = (Instant::now(), *self.benchmark);
        let add_entries = |top, left, target: MatMut<'_, T>| self.generator.add_entries(top, left, target);
        if lazy.is_none() {
            self.machine.team.for_each(matrix.block_columns_from(0), |(columns, column)| {
                add_entries(0, columns.start, column)
            });
        }
        let scale = libm::ldexp(1.0, libm::ilogb(SCALED_SUM / self.generator.sum_of_updates)) as f32;
        let lazy = lazy.map(|sums| Lazy { add_entries: &add_entries, sums, scale });
        let (recipe, seconds) = (
            Recipe { precision: self.precision, schedule, form: Form::Unpivoted, lazy, most_steps },
            start.elapsed().as_secs_f64(),
        );
        Ok((Lu::factor(matrix, recipe, self.grid, self.machine, observer)?, seconds))
    }

    /// x, the steps taken, and the scaled residual.
    fn refine<T: Scalar>(&self, lu: &Lu<T>, b: &[f64]) -> Result<(Vec<f64>, usize, f64), Error> {
        let (cpu, generator) = (self.machine.cpu, &self.generator);
        let solve = |vector: &[f64]| {
            let mut x: Vec<_> = vector.iter().map(|value| value * generator.scale()).collect();
            lu.apply(self.machine, self.grid, &mut x, false).map(|()| x)
        };
        let (mut x, mut steps) = (solve(b)?, 0);
        loop {
            let residual: Vec<_> =
                generator.multiply(&x)?.iter().zip(b).map(|(image, b)| b - image).collect();
            let unit = (generator.norm * vector::largest(cpu, &x) + vector::largest(cpu, b))
                * b.len() as f64
                * ROUNDOFF;
            let scaled = vector::largest(cpu, &residual) / unit;
            if !scaled.is_finite() || scaled < self.benchmark.threshold || steps == MOST_ITERATIONS {
                return Ok((x, steps, if scaled.is_finite() { scaled } else { f64::INFINITY }));
            }
            // GMRES knows only the 2-norm. Its ratio to the largest entry is taken to stay about what it is.
            let (aim, mut gmres) = (
                vector::norm(cpu, &residual) * self.benchmark.threshold / (4.0 * scaled),
                Gmres::new(cpu, &residual),
            );
            while let Some(next) = gmres.next().filter(|_| gmres.residual() > aim && steps < MOST_ITERATIONS)
            {
                let direction = solve(next)?;
                gmres.step(
                    &direction,
                    &generator.multiply(&direction)?.into_iter().map(|value| -value).collect::<Vec<_>>(),
                );
                steps += 1;
            }
            gmres.correct(&mut x);
        }
    }
}
