//! A matrix with its factors, and the solves with them, whatever the types of A and B.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bytemuck::cast_slice_mut;
use halfstep_comm::Grid;
use halfstep_kernels::{Complex64, Machine, Matrix, Order, Wide, memory};

use crate::job::Proven;
use crate::layout::Share;
use crate::problem::{Problem, Scans, Solved};
use crate::warnings::warnings;
use crate::{Error, Observer, ROUNDOFF, Report, Solution, Solver};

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
    prepared: Prepared<'a>,
    proven: Mutex<Arc<Proven>>,
    report: Report,
}

impl<'a> Factorization<'a> {
    pub(crate) fn new(
        solver: &Solver,
        grid: Grid<'_>,
        a: Matrix<'a>,
        b: &Matrix<'_>,
        observer: &dyn Observer,
    ) -> Result<(Self, Solution), Error> {
        let prepared = Prepared { solver: solver.clone(), a, scans: Scans::default() };
        let (solution, proven) =
            prepared.solve(Call { grid, transpose: Transpose::No, existing: None, observer }, b)?;
        Ok((Self { prepared, proven: Mutex::new(proven), report: solution.report.clone() }, solution))
    }

    /// Solves A·X = B, with the checks of [`Solver::solve`]. If the factors fail on this B, or B is so wide that
    /// `f64` factors pay, they are replaced, for later calls too.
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
        // The lock is never held during a solve, so calls from many threads run side by side.
        let kept = || self.proven.lock().unwrap_or_else(PoisonError::into_inner);
        let serve = || transpose == Transpose::No || self.prepared.scans.can_transpose();
        let before = serve().then(|| Arc::clone(&kept()));
        let (solution, after) =
            self.prepared.solve(Call { grid, transpose, existing: before.clone(), observer }, b)?;
        if before.is_some_and(|before| !Arc::ptr_eq(&before, &after)) && serve() {
            *kept() = after;
        }
        Ok(solution)
    }

    /// The matrix that was factored.
    pub fn matrix(&self) -> &Matrix<'_> {
        &self.prepared.a
    }

    /// How the first factors were found. It is the report of the solve that came with them, or of one with no
    /// right-hand sides.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

#[derive(Debug)]
struct Prepared<'a> {
    solver: Solver,
    a: Matrix<'a>,
    scans: Scans,
}

struct Call<'a> {
    grid: Grid<'a>,
    transpose: Transpose,
    existing: Option<Arc<Proven>>,
    observer: &'a dyn Observer,
}

impl Prepared<'_> {
    fn solve(&self, call: Call<'_>, b: &Matrix<'_>) -> Result<(Solution, Arc<Proven>), Error> {
        // Threads are looked up for each call: those of an earlier one are gone if the process has forked.
        let (start, machine) = (Instant::now(), self.solver.machine()?);
        let (x, Solved { proven, tally, attempts }) = match (self.a.is_complex(), b.is_complex()) {
            (false, false) => self.solve_as::<f64>(&machine, call, b)?,
            (false, true) => self.solve_in_parts(&machine, call, b)?,
            // Aᴴ·x = b is the conjugate of Aᵀ·x̄ = b̄.
            (true, _) if call.transpose == Transpose::Conjugate => {
                let (x, solved) =
                    self.solve_as::<Complex64>(&machine, call, &b.map_complex(|b| b.conj())?)?;
                (x.map_complex(|x| x.conj())?, solved)
            }
            (true, false) => self.solve_as::<Complex64>(&machine, call, &b.map_complex(|b| b)?)?,
            (true, true) => self.solve_as::<Complex64>(&machine, call, b)?,
        };
        let report = Report {
            n: b.rows(),
            right_hand_sides: b.columns(),
            precision: proven.factors.precision,
            factorization: proven.factors.method,
            attempts,
            iterations: tally.steps,
            backward_error: tally.backward_error,
            rcond: proven.rcond,
            verified: proven.rcond >= ROUNDOFF && !tally.failed,
            warnings: warnings(b.rows(), proven.rcond, &tally),
            isa: machine.cpu.isa(),
            threads: machine.team.size(),
            seconds: start.elapsed().as_secs_f64(),
        };
        Ok((Solution { x, report }, proven))
    }

    fn solve_as<W: Wide>(
        &self,
        machine: &Machine,
        call: Call<'_>,
        b: &Matrix<'_>,
    ) -> Result<(Matrix<'static>, Solved), Error> {
        let (Call { grid, transpose, existing, observer }, settings) = (call, &self.solver.settings());
        let (n, count) = (b.rows(), b.columns());
        let problem = Problem {
            machine,
            settings,
            a: Share::new(grid, n, settings.block_for(n), self.a.view::<W>()),
            scans: &self.scans,
            is_transposed: transpose != Transpose::No,
            stays_narrow: false,
            observer,
        };
        let mut x = memory::zeros(n * W::PARTS, count)?;
        let solved = problem.solve(b.view(), cast_slice_mut(&mut x), existing)?;
        let x = Matrix::from_parts(x, W::PARTS == 2, (n, count), Order::ColumnMajor)
            .expect("allocated in this shape");
        Ok((x, solved))
    }

    /// For a real A, the real and the imaginary part of each column of B are two right-hand sides.
    fn solve_in_parts(
        &self,
        machine: &Machine,
        call: Call<'_>,
        b: &Matrix<'_>,
    ) -> Result<(Matrix<'static>, Solved), Error> {
        let (n, count) = (b.rows(), b.columns());
        let mut by_rows = memory::zeros(n, 2 * count)?;
        b.copy_by_rows(machine.cpu, &mut by_rows);
        let parts = Matrix::new(&by_rows, n, 2 * count, Order::RowMajor).expect("allocated in this shape");
        let (parts, solved) = self.solve_as::<f64>(machine, call, &parts).map_err(|error| match error {
            Error::NotFinite { matrix: "b", row, column, value } => {
                Error::NotFinite { matrix: "b", row, column: column / 2, value }
            }
            other => other,
        })?;
        let mut x = by_rows;
        for (x, parts) in x.chunks_mut(2 * n).zip(parts.values().chunks(2 * n)) {
            x.iter_mut().enumerate().for_each(|(at, x)| *x = parts[at % 2 * n + at / 2]);
        }
        Ok((
            Matrix::from_parts(x, true, (n, count), Order::ColumnMajor).expect("allocated in this shape"),
            solved,
        ))
    }
}

pub(crate) fn check_rows(n: usize, b: &Matrix<'_>) -> Result<(), Error> {
    if b.rows() == n { Ok(()) } else { Err(Error::RightHandSide { n, rows: b.rows(), columns: b.columns() }) }
}
