//! The solver's options and entry points.

use halfstep_comm::Grid;
use halfstep_gpu::Gpu;
use halfstep_kernels::{Isa, Machine, Matrix, Precision};

use super::factorization::check_rows;
use super::machine::MachineChoice;
use crate::factor::check_gpu_precision;
use crate::small::{self, Direct};
use crate::stack::Systems;
use crate::{
    Accuracy, Assume, Error, Factorization, Observer, Settings, Solution, Stack, StackOptions, StackSolution,
};

/// Solves A·X = B, where either may be complex. The defaults suit most systems, and each option can be set in a chain.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Solver {
    settings: Settings,
    pub(super) machine: MachineChoice,
}

impl Solver {
    /// A solver with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    #[doc(hidden)]
    pub fn on_device(settings: Settings, machine: Machine) -> Self {
        Self { settings, machine: MachineChoice { device: Some(machine), ..MachineChoice::default() } }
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

    /// What is known of the matrix. By default the solver finds out whether it is positive definite.
    pub fn assume(self, assume: Assume) -> Self {
        Self { settings: Settings { assume, ..self.settings }, ..self }
    }

    /// How far x is refined. By default, until it is about as accurate as LAPACK's.
    pub fn accuracy(self, accuracy: Accuracy) -> Self {
        Self { settings: Settings { accuracy, ..self.settings }, ..self }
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

    /// The number of threads, which does not change the result. By default `HALFSTEP_NUM_THREADS` or
    /// `OMP_NUM_THREADS` gives it, or else each core gets one.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { machine: MachineChoice { threads: threads.into(), ..self.machine }, ..self }
    }

    /// The instruction set. By default the one in `HALFSTEP_ISA`, or else the fastest.
    pub fn isa(self, isa: impl Into<Option<Isa>>) -> Self {
        Self { machine: MachineChoice { isa: isa.into(), ..self.machine }, ..self }
    }

    /// A GPU for the updates of factors in `f16` and `f32`. Panels, refinement and factors in `f64` stay on the
    /// threads, and so do least squares, determinants and inverses. By default there is none.
    pub fn gpu(self, gpu: impl Into<Option<Gpu>>) -> Self {
        Self { machine: MachineChoice { gpu: gpu.into(), ..self.machine }, ..self }
    }

    /// Checks the options alone, for callers who would rather know before they read a large matrix.
    pub fn check(&self) -> Result<(), Error> {
        self.check_settings()?;
        self.machine.resolve()?;
        Ok(())
    }

    fn check_settings(&self) -> Result<(), Error> {
        if let Some(gpu) = &self.machine.gpu {
            check_gpu_precision(self.settings.precision)?;
            gpu.check()?;
        }
        self.settings.check()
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
        if let Some(Direct { x, report: Some(report) }) = self.solve_directly(a, b, true, observer)? {
            return Ok(Solution { x, report });
        }
        self.solve_in_general(a, b, observer)
    }

    /// The X of [`solve_observed`](Self::solve_observed) and the warnings of its report. For a small system, the rest
    /// of the report would take longer than X does.
    pub fn solve_without_report(
        &self,
        a: &Matrix<'_>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<(Matrix<'static>, Vec<String>), Error> {
        if let Some(direct) = self.solve_directly(a, b, false, observer)? {
            return Ok((direct.x, Vec::new()));
        }
        let solution = self.solve_in_general(a, b, observer)?;
        Ok((solution.x, solution.report.warnings))
    }

    /// Solves a stack of systems, each with the checks of [`solve`](Self::solve). The first that fails ends the call
    /// with [`Error::InStack`].
    ///
    /// `b` has the same number of matrices for each of `a`, in a row, and each A is factored once for all of its own.
    /// Or else `b` has just one, which serves every A.
    pub fn solve_stack(&self, a: &Stack<'_>, b: &Stack<'_>) -> Result<StackSolution, Error> {
        self.solve_stack_observed(a, b, StackOptions::new(), &())
    }

    /// [`solve_stack`](Self::solve_stack), with options and cancellation.
    pub fn solve_stack_observed(
        &self,
        a: &Stack<'_>,
        b: &Stack<'_>,
        options: StackOptions,
        observer: &dyn Observer,
    ) -> Result<StackSolution, Error> {
        self.check_settings()?;
        let machine = self.machine.resolve()?;
        Systems::new(a, b)?.solve(self.settings, &machine, self.machine.gpu.as_ref(), options, observer)
    }

    /// The direct path's result, if the system is small and clearly good, and no GPU was asked for.
    fn solve_directly(
        &self,
        a: &Matrix<'_>,
        b: &Matrix<'_>,
        wants_report: bool,
        observer: &dyn Observer,
    ) -> Result<Option<Direct>, Error> {
        check_shapes(a, b)?;
        self.check_settings()?;
        if self.machine.gpu.is_some() {
            return Ok(None);
        }
        small::solve(self.settings, &self.machine.resolve()?, a, b, wants_report, observer)
    }

    fn solve_in_general(
        &self,
        a: &Matrix<'_>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<Solution, Error> {
        let (_, solution) = self.factor_and_solve(a.borrowed(), b, observer)?;
        Ok(solution)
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
        let (factorization, _) = self.factor_and_solve(a, &nothing, observer)?;
        Ok(factorization)
    }

    /// [`factor_observed`](Self::factor_observed) on a copy of A, which all threads make together.
    pub fn factor_copy(
        &self,
        a: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<Factorization<'static>, Error> {
        self.factor_observed(a.copied_by(&self.machine.resolve()?.team)?, observer)
    }

    /// [`factor`](Self::factor) and a first solve. Beyond the small systems that [`solve`](Self::solve) takes directly, it
    /// has the time and the bits of that.
    pub fn factor_and_solve<'a>(
        &self,
        a: Matrix<'a>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<(Factorization<'a>, Solution), Error> {
        check_shapes(&a, b)?;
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
        self.check_settings()?;
        Factorization::new(self.settings, self.machine.clone(), grid, share, b, observer)
    }
}

fn check_shapes(a: &Matrix<'_>, b: &Matrix<'_>) -> Result<(), Error> {
    check_square(a.rows(), a.columns())?;
    check_rows(a.rows(), b)
}

pub(crate) fn check_square(rows: usize, columns: usize) -> Result<(), Error> {
    if rows == columns && rows > 0 { Ok(()) } else { Err(Error::NotSquare { rows, columns }) }
}
