//! The solver. Reports cross as JSON, so that their fields are those of the command line.

use halfstep::{Error, Matrix, Observer, Report, Solution, Transpose};
use halfstep_kernels::{Cpu, Team, memory};
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arrays::{Matrices, to_array};
use crate::errors::{bad_input, from_solver, in_stack};
use crate::interrupt::interruptible;

/// Up to this order, threads share out the matrices of a stack instead of working on each together.
const SMALL: usize = 256;

type Solved<'py> = PyResult<(Bound<'py, PyAny>, String)>;

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Solver(pub(crate) halfstep::Solver, Option<usize>);

#[pymethods]
impl Solver {
    #[new]
    fn new(
        precision: &str,
        assume: &str,
        fallback: bool,
        force: bool,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let precision = (!precision.eq_ignore_ascii_case("auto")).then(|| precision.parse()).transpose();
        let solver = halfstep::Solver::new().precision(precision.map_err(bad_input)?);
        let solver = solver.assume(assume.parse().map_err(bad_input)?);
        Ok(Self(solver.fallback(fallback).force(force).threads(threads), threads))
    }

    fn solve<'py>(&self, py: Python<'py>, a: Matrices<'py>, b: Matrices<'py>) -> Solved<'py> {
        let (a, b) = (a.matrix()?, b.matrix()?);
        solved(py, interruptible(py, |signals| self.0.solve_observed(&a, &b, signals))?)
    }

    /// Solves each of `b` with the one of `a` that `which` names, into the parts of `x`. Returns the number and the
    /// report of each system, or only of those with warnings.
    fn solve_stack(
        &self,
        a: Matrices<'_>,
        which: PyReadonlyArray1<'_, i64>,
        b: Matrices<'_>,
        mut x: PyReadwriteArray1<'_, f64>,
        wants_all: bool,
    ) -> PyResult<Vec<(usize, String)>> {
        let (py, a, which, b, x) = (which.py(), a.stack()?, which.as_slice()?, b.stack()?, x.as_slice_mut()?);
        let is_small = b.first().is_some_and(|b| b.rows() <= SMALL);
        let team = if is_small { Team::new(self.1).map_err(bad_input)? } else { Team::SERIAL };
        let solver = if is_small { self.0.clone().threads(1) } else { self.0.clone() };
        let systems = which.iter().zip(&b).zip(x.chunks_mut((x.len() / b.len().max(1)).max(1))).enumerate();
        let results = interruptible(py, |signals| {
            team.map(systems.take_while(|_| !signals.is_cancelled()), |(number, ((&which, b), x))| {
                let Solution { x: own, report, .. } = solver
                    .solve_observed(&a[which as usize], b, signals)
                    .map_err(|error| Box::new((number, error)))?;
                own.copy_by_rows(Cpu::PORTABLE, x);
                Ok((wants_all || !report.warnings.is_empty()).then(|| Box::new((number, report))))
            })
        })?;
        let reports = results.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, Box<_>>>();
        reports.map_err(|failed| in_stack(*failed))?.iter().map(|own| Ok((own.0, as_json(&own.1)?))).collect()
    }

    fn factor(&self, py: Python<'_>, a: Matrices<'_>, copy: bool) -> PyResult<Factorization> {
        let given = a.matrix()?;
        let factors = interruptible(py, |signals| {
            let kept = if copy {
                let mut values = memory::zeros(given.values().len(), 1)?;
                values.copy_from_slice(given.values());
                Matrix::from_parts(values, given.is_complex(), (given.rows(), given.columns()), given.order())
                    .expect("the same shape")
            } else {
                // SAFETY: the `Factorization` holds a reference to the array and drops it after these factors.
                // NumPy neither frees nor moves the values of an array to which there is another reference.
                unsafe { std::mem::transmute::<Matrix<'_>, Matrix<'static>>(given.borrowed()) }
            };
            self.0.factor_observed(kept, signals)
        })?;
        let lent = (!copy).then(|| a.array().clone().into_any().unbind());
        Ok(Factorization { factors: factors.map_err(from_solver)?, _lent: lent })
    }
}

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Factorization {
    factors: halfstep::Factorization<'static>,
    /// The array that `factors` borrows, if it has no copy. Declared last so that it is dropped last.
    _lent: Option<Py<PyAny>>,
}

#[pymethods]
impl Factorization {
    fn solve<'py>(&self, py: Python<'py>, b: Matrices<'py>, trans: &str) -> Solved<'py> {
        let transpose = match trans {
            "N" | "0" => Transpose::No,
            "T" | "1" => Transpose::Yes,
            "H" | "C" | "2" => Transpose::Conjugate,
            _ => return Err(bad_input(format!("trans must be \"N\", \"T\" or \"H\", not {trans:?}"))),
        };
        let b = b.matrix()?;
        solved(py, interruptible(py, |signals| self.factors.solve_observed(&b, transpose, signals))?)
    }

    fn report(&self) -> PyResult<String> {
        as_json(self.factors.report())
    }
}

fn solved(py: Python<'_>, result: Result<Solution, Error>) -> Solved<'_> {
    let solution = result.map_err(from_solver)?;
    Ok((to_array(py, solution.x)?, as_json(&solution.report)?))
}

pub(crate) fn as_json(report: &Report) -> PyResult<String> {
    serde_json::to_string(report).map_err(bad_input)
}
