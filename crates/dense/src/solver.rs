//! The solver's options and entry points.

use halfstep_comm::Grid;
use halfstep_kernels::{Isa, Machine, Matrix, Precision};

use crate::factorization::check_rows;
use crate::{Assume, Error, Factorization, Observer, Settings, Solution};

/// Solves A·X = B, where either may be complex. The defaults suit most systems, and each option can be set in a chain.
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

    /// What is known of the matrix. By default the solver finds out whether it is positive definite.
    pub fn assume(self, assume: Assume) -> Self {
        Self { settings: Settings { assume, ..self.settings }, ..self }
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
        Factorization::new(self, grid, share, b, observer)
    }

    pub(crate) fn machine(&self) -> Result<Machine, Error> {
        self.settings.check()?;
        Ok(self.device.clone().map_or_else(|| Machine::new(self.isa, self.threads), Ok)?)
    }
}
