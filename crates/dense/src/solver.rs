//! The solver's options and entry points.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use halfstep_comm::Grid;
use halfstep_kernels::{Cpu, Isa, Machine, Matrix, Order, Precision, memory, vector};

use crate::batches::Batches;
use crate::equilibrate::Equilibration;
use crate::job::{Job, Proven};
use crate::layout::{Cyclic, Share};
use crate::system::System;
use crate::warnings::warnings;
use crate::{Error, Method, Observer, ROUNDOFF, Report, Settings, Solution};

/// Flops that are over before a second thread has woken.
const SERIAL_FLOPS: f64 = 1e7;

/// Solves A·X = B. The defaults suit most systems, and each option can be set in a chain.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Solver {
    settings: Settings,
    threads: Option<usize>,
    isa: Option<Isa>,
    /// The kernels and threads of a device, in the place of `threads` and `isa`.
    device: Option<Machine>,
}

impl Solver {
    /// A solver with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    #[doc(hidden)]
    pub fn on_device(settings: Settings, machine: Machine) -> Self {
        Self { settings, device: Some(machine), ..Self::default() }
    }

    #[doc(hidden)]
    pub fn grid(self, grid: Option<(usize, usize)>) -> Self {
        Self { settings: Settings { grid, ..self.settings }, ..self }
    }

    #[doc(hidden)]
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// The precision of the first factors. By default, the fastest that is likely to succeed.
    pub fn precision(self, precision: impl Into<Option<Precision>>) -> Self {
        Self { settings: Settings { precision: precision.into(), ..self.settings }, ..self }
    }

    /// Whether factors that fail are followed by wider ones. On by default.
    pub fn fallback(self, fallback: bool) -> Self {
        Self { settings: Settings { fallback, ..self.settings }, ..self }
    }

    /// Whether to return the best x of `f64` factors even if the matrix is singular or x fails the checks. The
    /// report then has `verified` false, and a warning. Off by default.
    pub fn force(self, force: bool) -> Self {
        Self { settings: Settings { force, ..self.settings }, ..self }
    }

    /// The width of a block column, up to 2048. By default it follows the size of the matrix.
    pub fn block(self, block: impl Into<Option<usize>>) -> Self {
        Self { settings: Settings { block: block.into(), ..self.settings }, ..self }
    }

    /// The number of threads, which does not change the result. By default, one for each core.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// The instruction set. By default the one in `HALFSTEP_ISA`, or else the fastest.
    pub fn isa(self, isa: impl Into<Option<Isa>>) -> Self {
        Self { isa: isa.into(), ..self }
    }

    /// Checks the options alone, for callers who would rather know before they read a large matrix.
    pub fn check(&self) -> Result<(), Error> {
        self.machine().map(drop)
    }

    /// Solves A·X = B, reading both where they lie.
    pub fn solve(&self, a: &Matrix<'_>, b: &Matrix<'_>) -> Result<Solution, Error> {
        self.solve_observed(a, b, &())
    }

    /// [`solve`](Self::solve), with progress and cancellation.
    pub fn solve_observed(
        &self,
        a: &Matrix<'_>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<Solution, Error> {
        Ok(self.factor_and_solve(a.borrowed(), b, observer)?.1)
    }

    /// Factors A, to solve with it many times. Refinement needs A itself, so the result keeps it: pass
    /// [`Matrix::borrowed`] to lend it instead.
    pub fn factor<'a>(&self, a: Matrix<'a>) -> Result<Factorization<'a>, Error> {
        self.factor_observed(a, &())
    }

    /// [`factor`](Self::factor), with progress and cancellation.
    pub fn factor_observed<'a>(
        &self,
        a: Matrix<'a>,
        observer: &dyn Observer,
    ) -> Result<Factorization<'a>, Error> {
        let nothing = Matrix::without_columns(a.rows());
        Ok(self.factor_and_solve(a, &nothing, observer)?.0)
    }

    /// [`factor`](Self::factor) and a first solve, in the time of [`solve`](Self::solve) and with its bits.
    pub fn factor_and_solve<'a>(
        &self,
        a: Matrix<'a>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<(Factorization<'a>, Solution), Error> {
        if a.rows() != a.columns() || a.rows() == 0 {
            return Err(Error::NotSquare { rows: a.rows(), columns: a.columns() });
        }
        check_rows(a.rows(), b)?;
        self.factor_and_solve_on(Grid::ALONE, a, b, observer)
    }

    /// As [`factor_and_solve`](Self::factor_and_solve), called by every rank of `grid` with its own share of A and
    /// the whole of B. Each gets the whole of X, or the same error.
    #[doc(hidden)]
    pub fn factor_and_solve_on<'a>(
        &self,
        grid: Grid<'_>,
        share: Matrix<'a>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<(Factorization<'a>, Solution), Error> {
        let start = Instant::now();
        let prepared = Prepared::new(self, grid, b.rows(), share)?;
        let (solution, proven) = prepared.solve(grid, b, None, observer, start)?;
        Ok((
            Factorization { prepared, proven: Mutex::new(proven), report: solution.report.clone() },
            solution,
        ))
    }

    fn machine(&self) -> Result<Machine, Error> {
        self.settings.check()?;
        Ok(self.device.clone().map_or_else(|| Machine::new(self.isa, self.threads), Ok)?)
    }
}

/// A matrix with its factors, which have shown that it is not singular.
#[derive(Debug)]
pub struct Factorization<'a> {
    prepared: Prepared<'a>,
    proven: Mutex<Arc<Proven>>,
    report: Report,
}

impl Factorization<'_> {
    /// Solves A·X = B, with the checks of [`Solver::solve`]. If the factors fail on this B, or B is so wide that
    /// `f64` factors pay, they are replaced, for later calls too.
    pub fn solve(&self, b: &Matrix<'_>) -> Result<Solution, Error> {
        self.solve_observed(b, &())
    }

    /// [`solve`](Self::solve), with progress and cancellation.
    pub fn solve_observed(&self, b: &Matrix<'_>, observer: &dyn Observer) -> Result<Solution, Error> {
        self.solve_on(Grid::ALONE, b, observer)
    }

    /// [`solve_observed`](Self::solve_observed), called by every rank of the grid that made the factors.
    #[doc(hidden)]
    pub fn solve_on(
        &self,
        grid: Grid<'_>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<Solution, Error> {
        let start = Instant::now();
        check_rows(self.report.n, b)?;
        // The lock is never held during a solve, so calls from many threads run side by side.
        let kept = || self.proven.lock().unwrap_or_else(PoisonError::into_inner);
        let before = Arc::clone(&kept());
        let (solution, after) = self.prepared.solve(grid, b, Some(Arc::clone(&before)), observer, start)?;
        if !Arc::ptr_eq(&before, &after) {
            *kept() = after;
        }
        Ok(solution)
    }

    /// The matrix that was factored.
    pub fn matrix(&self) -> &Matrix<'_> {
        &self.prepared.a
    }

    /// How the first factors were found. It is the report of the solve that came with them, or of one with no right-hand sides.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// A matrix that has been checked and scanned.
#[derive(Debug)]
struct Prepared<'a> {
    options: Solver,
    a: Matrix<'a>,
    equilibration: Equilibration,
}

impl<'a> Prepared<'a> {
    fn new(options: &Solver, grid: Grid<'_>, n: usize, a: Matrix<'a>) -> Result<Self, Error> {
        let machine = sized(options.machine()?, n, 0);
        let equilibration = Equilibration::new(&machine, placed(&a, grid, n, &options.settings))?;
        tracing::debug!("equilibrated the matrix");
        Ok(Self { options: options.clone(), a, equilibration })
    }

    fn solve(
        &self,
        grid: Grid<'_>,
        b: &Matrix<'_>,
        existing: Option<Arc<Proven>>,
        observer: &dyn Observer,
        start: Instant,
    ) -> Result<(Solution, Arc<Proven>), Error> {
        let (n, count) = (b.rows(), b.columns());
        // Threads are looked up for each call: those of an earlier one are gone if the process has forked.
        let machine = self.options.machine()?;
        let (isa, threads) = (machine.cpu.isa(), machine.team.size());
        let machine = sized(machine, n, count);
        check_finite(machine.cpu, b)?;
        if self.equilibration.scaling.has_empty_line && !self.options.settings.force {
            return Err(Error::Singular { rcond: 0.0 });
        }

        let mut x = memory::zeros(n, count)?;
        let system =
            System::new(&machine, placed(&self.a, grid, n, &self.options.settings), &self.equilibration);
        let batches = Batches { system: &system, observer, b: b.into(), x: &mut x };
        let mut job = Job { options: &self.options.settings, batches, attempts: Vec::new() };
        let (proven, tally) = job.run(existing)?;
        let attempts = job.attempts;

        let report = Report {
            n,
            right_hand_sides: count,
            precision: proven.factors.precision,
            factorization: Method::Lu,
            attempts,
            iterations: tally.steps,
            backward_error: tally.backward_error,
            rcond: proven.rcond,
            verified: proven.rcond >= ROUNDOFF && !tally.failed,
            warnings: warnings(n, proven.rcond, &tally),
            isa,
            threads,
            seconds: start.elapsed().as_secs_f64(),
        };
        let x = Matrix::new(x, n, count, Order::ColumnMajor).expect("allocated in this shape");
        Ok((Solution { x, report }, proven))
    }
}

fn sized(machine: Machine, n: usize, right_hand_sides: usize) -> Machine {
    let flops = (n as f64).powi(2) * (2.0 / 3.0 * n as f64 + 4.0 * right_hand_sides as f64);
    machine.parallel_if(flops >= SERIAL_FLOPS)
}

fn placed<'a>(a: &'a Matrix<'_>, grid: Grid<'a>, n: usize, settings: &Settings) -> Share<'a> {
    let [rows, columns] = Cyclic::on(grid, n, settings.block_for(n));
    assert_eq!((a.rows(), a.columns()), (rows.local_len(), columns.local_len()), "not this rank's share");
    Share { grid, rows, columns, local: a.into() }
}

fn check_rows(n: usize, b: &Matrix<'_>) -> Result<(), Error> {
    if b.rows() == n { Ok(()) } else { Err(Error::RightHandSide { n, rows: b.rows(), columns: b.columns() }) }
}

fn check_finite(cpu: Cpu, b: &Matrix<'_>) -> Result<(), Error> {
    let Some(at) = vector::position_of_largest(cpu, b.values()).filter(|&at| !b.values()[at].is_finite())
    else {
        return Ok(());
    };
    let (row, column) = b.order().entry(at, b.rows(), b.columns());
    Err(Error::NotFinite { matrix: "b", row, column, value: b.values()[at] })
}
