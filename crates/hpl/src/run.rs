//! One timed run on the ranks of its grid.

use std::time::Instant;

use halfstep_comm::{Communicator, Grid};
use halfstep_dense::factor::{Context, FactorOptions, Factors, LazySums, Pivoting, factor};
use halfstep_dense::matrix::BlockMatrix;
use halfstep_dense::{Error, Method, Observer, Stage};
use halfstep_gpu::Gpu;
use halfstep_kernels::{DefaultFloatMode, Machine, Precision, Scalar, memory};

use crate::benchmark::Benchmark;
use crate::lazy::{LazyMatrix, Sums};
use crate::matrix::{Generator, Kind};
use crate::outcome::Outcome;
use crate::refine::{Refined, refine};

/// The steps of a warm-up.
const WARMUP_STEPS: usize = 3;

impl Benchmark {
    /// Every rank calls this. Those of the grid get x and the outcome, whether or not the run passed.
    pub fn run(
        &self,
        ranks: &dyn Communicator,
        machine: &Machine,
        gpu: Option<&Gpu>,
        observer: &dyn Observer,
    ) -> Result<Option<(Vec<f64>, Outcome)>, Error> {
        let _mode = DefaultFloatMode::enter();
        self.check()?;
        if gpu.is_some() {
            self.check_for_gpu()?;
        }
        let (rows, columns) = self.grid;
        let Some(grid) = Grid::among_first(ranks, rows, columns, self.by_columns)? else {
            return Ok(None);
        };
        let fastest = if gpu.is_some() { Precision::F16 } else { machine.cpu.fastest_half() };
        let precision = self.precision.unwrap_or(fastest);
        // This comes before the first pass over a matrix that could never be held.
        let bytes = (self.n as u128).pow(2) * precision.storage().bytes() as u128;
        memory::require(bytes / grid.all().size() as u128)?;

        let machine = &self.with_kernels_for(precision, machine);
        let generator = Generator::new(self.matrix, self.n, self.block, grid, machine)?;
        let run = Run { benchmark: self, precision, generator, gpu };
        let result =
            if precision == Precision::F64 { run.timed::<f64>(observer) } else { run.timed::<f32>(observer) };
        result.map(Some)
    }

    /// Where the sums are kept in fp16 anyway, a CPU that is faster for it also multiplies with such sums.
    fn with_kernels_for(&self, precision: Precision, machine: &Machine) -> Machine {
        let mut machine = machine.clone();
        if precision == Precision::F16 && self.lazy == Some(Sums::F16) {
            machine.cpu = machine.cpu.with_f16_sums().unwrap_or(machine.cpu);
        }
        machine
    }

    /// How far the factors of Higham's matrix are from their closed form: the root of the mean square, over β.
    pub fn error_of_higham(&self, grid: Grid<'_>, machine: &Machine) -> Result<f64, Error> {
        let precision = self.precision.unwrap_or(Precision::F16);
        let machine = &self.with_kernels_for(precision, machine);
        let generator = Generator::new(Kind::Higham, self.n, self.block, grid, machine)?;
        let higham = generator.higham.expect("the matrix is Higham's");
        let run = Run { benchmark: self, precision, generator, gpu: None };
        let mut matrix = run.allocate::<f32>()?;
        run.generate(&mut matrix);
        let mut factors = run.factor(matrix, usize::MAX, &())?.matrix;

        let rows = factors.rows();
        let mut sum_of_squares = [0.0];
        for block in factors.block_columns_mut() {
            for (local_row, line) in block.entries.view().lines().enumerate() {
                for (column, &found) in block.columns.clone().zip(line) {
                    let error = f64::from(found) - higham.entry_of_factors(rows.global(local_row), column);
                    sum_of_squares[0] += error * error;
                }
            }
        }
        grid.all().all_reduce(&mut sum_of_squares, |x, y| x + y)?;
        Ok(sum_of_squares[0].sqrt() / self.n as f64 / higham.beta)
    }
}

struct Run<'a> {
    benchmark: &'a Benchmark,
    precision: Precision,
    generator: Generator<'a>,
    gpu: Option<&'a Gpu>,
}

impl Run<'_> {
    fn timed<T: Scalar>(&self, observer: &dyn Observer) -> Result<(Vec<f64>, Outcome), Error> {
        if self.benchmark.warmup {
            let mut matrix = self.allocate::<T>()?;
            self.generate(&mut matrix);
            self.factor(matrix, WARMUP_STEPS, &())?;
        }
        let all = self.generator.grid.all();
        let b = self.generator.right_hand_side();
        let mut matrix = self.allocate::<T>()?;
        all.barrier()?;

        let start = Instant::now();
        observer.progress(Stage::Factoring(self.precision), 0.0);
        self.generate(&mut matrix);
        let generated_at = start.elapsed().as_secs_f64();
        let factors = self.factor(matrix, usize::MAX, observer)?;
        let factored_at = start.elapsed().as_secs_f64();
        observer.progress(Stage::Refining(self.precision), 1.0);
        let refined = if factors.bad_pivots.is_empty() {
            refine(&self.generator, &factors, b, self.benchmark.threshold, observer)?
        } else {
            Refined { x: vec![0.0; b.len()], iterations: 0, scaled_residual: f64::INFINITY }
        };
        let total = start.elapsed().as_secs_f64();

        let phases = factors.phases;
        let seconds = [
            generated_at,
            phases.panels,
            phases.rows,
            phases.updates,
            phases.waiting,
            total - factored_at,
            total,
        ];
        let mut spreads = seconds.map(|seconds| [seconds, seconds / all.size() as f64, seconds]);
        all.all_reduce(&mut spreads, |x, y| [x[0].min(y[0]), x[1] + y[1], x[2].max(y[2])])?;
        let [phases @ .., [_, _, slowest_total]] = spreads;
        let outcome = Outcome {
            precision_index: Precision::ALL.iter().take_while(|&&other| other != self.precision).count()
                as f64,
            iterations: refined.iterations as f64,
            scaled_residual: refined.scaled_residual,
            seconds: slowest_total,
            phases,
        };
        Ok((refined.x, outcome))
    }

    /// Zeros whose pages are in place. Getting them from the system is no part of the benchmark.
    fn allocate<T: Scalar>(&self) -> Result<BlockMatrix<T>, Error> {
        let mut matrix = BlockMatrix::zeros(self.generator.layout)?;
        matrix.fill(&self.generator.machine.team, |_, _, mut piece| {
            (0..piece.rows()).for_each(|row| piece.line(row).fill(T::ZERO));
        });
        Ok(matrix)
    }

    /// Writes the scaled entries, unless lazy sums will add them later.
    fn generate<T: Scalar>(&self, matrix: &mut BlockMatrix<T>) {
        if self.benchmark.lazy.is_none() {
            matrix.fill(&self.generator.machine.team, |top, left, piece| {
                self.generator.add_entries(top, left, piece)
            });
        }
    }

    fn factor<T: Scalar>(
        &self,
        matrix: BlockMatrix<T>,
        most_steps: usize,
        observer: &dyn Observer,
    ) -> Result<Factors<T>, Error> {
        let Benchmark { schedule, lazy, .. } = *self.benchmark;
        let options = FactorOptions {
            method: Method::Lu,
            pivoting: Pivoting::None,
            precision: self.precision,
            schedule,
            most_steps,
        };
        let lazy_matrix = lazy.map(|sums| LazyMatrix::new(&self.generator, sums));
        let lazy_sums = lazy_matrix.as_ref().map(|matrix| matrix as &dyn LazySums<T>);
        let Generator { grid, machine, .. } = self.generator;
        let context = Context { grid, machine, gpu: self.gpu, observer };
        factor(matrix, options, lazy_sums, context)
    }
}
