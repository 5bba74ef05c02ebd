//! A matrix with its factors, and the solves with them, whatever the types of A and B.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytemuck::cast_slice_mut;
use halfstep_comm::Grid;
use halfstep_gpu::{Gpu, Usage};
use halfstep_kernels::{Complex64, DefaultFloatMode, Machine, Matrix, Order, Precision, Wide, memory};

use super::machine::MachineChoice;
use super::parts::in_parts;
use super::warnings::warnings;
use crate::derived::Purpose;
use crate::matrix::Share;
use crate::policy::{Problem, ProvenFactors, Reuse, Solved};
use crate::{Assume, Error, ErrorKind, Method, Observer, ROUNDOFF, Report, Settings, Solution};

/// Which system is solved with the factors of A.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transpose {
    /// A·X = B.
    No,
    /// Aᵀ·X = B.
    Yes,
    /// Aᴴ·X = B.
    Conjugate,
}

/// A matrix with its factors, which have shown that it is not singular.
#[derive(Debug)]
pub struct Factorization<'a> {
    given: GivenMatrix<'a>,
    /// The lock is never held during a solve, so calls from many threads run side by side.
    kept: Mutex<Kept>,
    /// Factors in `f64` that were made for results other than solves. The lock is held while they are made, so that
    /// happens once.
    wide: Mutex<Vec<Arc<ProvenFactors>>>,
    report: Report,
}

/// The present factors, and how they have been used.
#[derive(Debug)]
struct Kept {
    factors: Arc<ProvenFactors>,
    reuse: Reuse,
}

impl Kept {
    fn new(factors: Arc<ProvenFactors>) -> Self {
        Self { factors, reuse: Reuse::default() }
    }
}

impl<'a> Factorization<'a> {
    pub(super) fn new(
        settings: Settings,
        machine: MachineChoice,
        grid: Grid<'_>,
        a: Matrix<'a>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<(Self, Solution), Error> {
        let given = GivenMatrix { a, settings, machine };
        let (solution, factors) =
            given.solve(Call { grid, transpose: Transpose::No, kept: None, settings, observer }, b)?;
        let kept = Mutex::new(Kept::new(factors));
        Ok((Self { given, kept, wide: Mutex::default(), report: solution.report.clone() }, solution))
    }

    /// Solves A·X = B, with the checks of [`Solver::solve`]. If the factors fail on this B, or B is so wide or
    /// the calls are so many that `f64` factors pay, they are replaced, for later calls too.
    pub fn solve(&self, b: &Matrix<'_>) -> Result<Solution, Error> {
        self.solve_observed(b, Transpose::No, &())
    }

    /// [`solve`](Self::solve) for Aᵀ·X = B.
    pub fn solve_transposed(&self, b: &Matrix<'_>) -> Result<Solution, Error> {
        self.solve_observed(b, Transpose::Yes, &())
    }

    /// [`solve`](Self::solve) for Aᴴ·X = B.
    pub fn solve_adjoint(&self, b: &Matrix<'_>) -> Result<Solution, Error> {
        self.solve_observed(b, Transpose::Conjugate, &())
    }

    /// Any of those three, with progress and cancellation.
    pub fn solve_observed(
        &self,
        b: &Matrix<'_>,
        transpose: Transpose,
        observer: &dyn Observer,
    ) -> Result<Solution, Error> {
        self.solve_any(Grid::ALONE, b, transpose, observer)
    }

    /// A·X = B, called by every rank of the grid that made the factors.
    #[doc(hidden)]
    pub fn solve_on(
        &self,
        grid: Grid<'_>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<Solution, Error> {
        self.solve_any(grid, b, Transpose::No, observer)
    }

    fn solve_any(
        &self,
        grid: Grid<'_>,
        b: &Matrix<'_>,
        transpose: Transpose,
        observer: &dyn Observer,
    ) -> Result<Solution, Error> {
        check_rows(self.report.n, b)?;
        let settings = self.given.settings;
        let before = Arc::clone(&self.lock().factors);
        let call = |kept, settings| Call { grid, transpose, kept, settings, observer };
        if !before.can_serve(transpose != Transpose::No) {
            return Ok(self.given.solve(call(None, settings), b)?.0);
        }

        let widening = self.lock().reuse.claim_widening(settings, &before);
        if let Some(wide_settings) = widening {
            match self.given.solve(call(None, wide_settings), b) {
                Ok((solution, after)) => {
                    self.keep(after);
                    return Ok(solution);
                }
                // The present factors still serve. But on a grid, the other ranks may not have run out of memory.
                Err(Error::Memory(_)) if grid.all().size() == 1 => {}
                Err(error) if error.kind() == ErrorKind::Untrustworthy => {}
                Err(error) => return Err(error),
            }
        }

        let (solution, after) = self.given.solve(call(Some(Arc::clone(&before)), settings), b)?;
        if Arc::ptr_eq(&before, &after) {
            let cpu = self.given.machine.resolve()?.cpu;
            self.lock().reuse.count(cpu, self.given.a.is_complex(), &solution.report);
        } else {
            self.keep(after);
        }
        Ok(solution)
    }

    /// Factors in `f64` for this `purpose`, even if the matrix is singular. New ones also take over the solves, unless
    /// the user has chosen the factors for those.
    pub(super) fn wide_factors(
        &self,
        purpose: Purpose,
        observer: &dyn Observer,
    ) -> Result<Arc<ProvenFactors>, Error> {
        let mut made = self.wide.lock().unwrap_or_else(PoisonError::into_inner);
        let present = Arc::clone(&self.lock().factors);
        if let Some(factors) = made.iter().chain([&present]).find(|factors| purpose.is_served_by(factors)) {
            return Ok(Arc::clone(factors));
        }
        let is_hermitian =
            present.candidate.method == Method::Cholesky && present.equilibration.asymmetry == 0.0;
        let assume = match purpose {
            Purpose::Root => Assume::PositiveDefinite,
            Purpose::WholeMatrix if is_hermitian => Assume::Auto,
            Purpose::WholeMatrix => Assume::General,
        };
        let given = self.given.settings;
        let settings =
            Settings { precision: Some(Precision::F64), assume, fallback: true, force: true, ..given };
        let call = Call { grid: Grid::ALONE, transpose: Transpose::No, kept: None, settings, observer };
        let (_, factors) = self.given.solve(call, &Matrix::without_columns(self.report.n))?;
        if !purpose.is_served_by(&factors) {
            let reason = "it is too near to a singular matrix for Cholesky's factors".to_owned();
            return Err(Error::NotPositiveDefinite { reason });
        }
        made.push(Arc::clone(&factors));
        let is_free_to_choose = given.precision.is_none() && given.fallback;
        if is_free_to_choose
            && factors.candidate.method == present.candidate.method
            && factors.rcond >= ROUNDOFF
        {
            self.keep(Arc::clone(&factors));
        }
        Ok(factors)
    }

    pub(super) fn machine(&self) -> Result<Machine, Error> {
        Ok(self.given.machine.resolve()?)
    }

    pub(super) fn settings(&self) -> Settings {
        self.given.settings
    }

    /// Replaces the factors, unless the new ones serve only the transpose.
    fn keep(&self, factors: Arc<ProvenFactors>) {
        if factors.can_serve(false) {
            *self.lock() = Kept::new(factors);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The matrix that was factored.
    pub fn matrix(&self) -> &Matrix<'_> {
        &self.given.a
    }

    /// How the first factors were found. It is the report of the solve that came with them, or of one with no
    /// right-hand sides.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// The user's matrix with the options for it.
#[derive(Debug)]
struct GivenMatrix<'a> {
    a: Matrix<'a>,
    settings: Settings,
    machine: MachineChoice,
}

/// What differs from one solve to the next, beside B.
struct Call<'a> {
    grid: Grid<'a>,
    transpose: Transpose,
    kept: Option<Arc<ProvenFactors>>,
    settings: Settings,
    observer: &'a dyn Observer,
}

impl GivenMatrix<'_> {
    fn solve(&self, call: Call<'_>, b: &Matrix<'_>) -> Result<(Solution, Arc<ProvenFactors>), Error> {
        let _mode = DefaultFloatMode::enter();
        let start = Instant::now();
        let machine = self.machine.resolve()?;
        let gpu = self.machine.gpu.as_ref().map(Gpu::metered);
        let gpu = gpu.as_ref();
        let (x, solved) = match (self.a.is_complex(), b.is_complex()) {
            (false, false) => self.solve_as::<f64>(&machine, gpu, call, b)?,
            (false, true) => {
                in_parts(machine.cpu, b, |parts| self.solve_as::<f64>(&machine, gpu, call, parts))?
            }
            // Aᴴ·x = b is the conjugate of Aᵀ·x̄ = b̄.
            (true, _) if call.transpose == Transpose::Conjugate => {
                let (x, solved) =
                    self.solve_as::<Complex64>(&machine, gpu, call, &b.map_complex(|b| b.conj())?)?;
                (x.map_complex(|x| x.conj())?, solved)
            }
            (true, false) => self.solve_as::<Complex64>(&machine, gpu, call, &b.map_complex(|b| b)?)?,
            (true, true) => self.solve_as::<Complex64>(&machine, gpu, call, b)?,
        };
        let Solved { proven, summary, attempts } = solved;
        let report = Report {
            n: b.rows(),
            right_hand_sides: b.columns(),
            precision: proven.candidate.precision,
            panels: proven.factors.panels,
            factorization: proven.candidate.method,
            attempts,
            iterations: summary.steps,
            backward_error: summary.backward_error,
            error_estimate: if proven.rcond < ROUNDOFF { 1.0 } else { summary.error_estimate },
            rcond: proven.rcond,
            verified: proven.rcond >= ROUNDOFF && !summary.has_failed,
            warnings: warnings(b.rows(), proven.rcond, self.settings.accuracy, &summary),
            isa: machine.cpu.isa(),
            threads: machine.team.size(),
            usage: gpu.map_or(Usage::CPU, Gpu::usage),
            seconds: start.elapsed().as_secs_f64(),
        };
        Ok((Solution { x, report }, proven))
    }

    /// For an A and a B that both have entries of type `W`.
    fn solve_as<W: Wide>(
        &self,
        machine: &Machine,
        gpu: Option<&Gpu>,
        call: Call<'_>,
        b: &Matrix<'_>,
    ) -> Result<(Matrix<'static>, Solved), Error> {
        let Call { grid, transpose, kept, settings, observer } = call;
        let n = b.rows();
        let problem = Problem {
            machine,
            gpu,
            settings,
            a: Share::new(grid, n, self.settings.block_for(n), self.a.view::<W>()),
            is_transposed: transpose != Transpose::No,
            stays_narrow: false,
            observer,
        };
        let mut x = memory::zeros(n * W::PARTS, b.columns())?;
        let solved = problem.solve(b.view(), cast_slice_mut(&mut x), kept)?;
        let x = Matrix::from_parts(x, W::PARTS == 2, (n, b.columns()), Order::ColumnMajor);
        Ok((x.expect("allocated in this shape"), solved))
    }
}

/// Refuses a `b` that does not have `n` rows.
pub(super) fn check_rows(n: usize, b: &Matrix<'_>) -> Result<(), Error> {
    if b.rows() == n { Ok(()) } else { Err(Error::RightHandSide { n, rows: b.rows(), columns: b.columns() }) }
}
