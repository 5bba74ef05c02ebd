//! The solver's calls on one matrix or on a stack.

use halfstep::{Affected, Complex64, Error, FitOptions, OnFailure, Stack, StackOptions, StackSolution};
use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{Matrices, nan_array, stack_to_array, to_array_like};
use crate::errors::{bad_input, from_solver};
use crate::factorization::Factorization;
use crate::interrupt::{Signals, interruptible};
use crate::reports::{Solved, as_json, solved, with_report};

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
/// How many systems of a stack, the number of the first, and what is the matter with it.
type SomeSystems = Option<(usize, usize, String)>;
/// The X's as one vector, the systems that failed, those with warnings, and any reports.
type SolvedStack<'py> = PyResult<(Bound<'py, PyAny>, SomeSystems, SomeSystems, Vec<Option<String>>)>;

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Solver(pub(crate) halfstep::Solver);

#[pymethods]
impl Solver {
    #[new]
    #[pyo3(signature = (precision, assume, fallback, force, threads, accuracy = "standard"))]
    fn new(
        precision: &str,
        assume: &str,
        fallback: bool,
        force: bool,
        threads: Option<usize>,
        accuracy: &str,
    ) -> PyResult<Self> {
        let mut solver = halfstep::Solver::new().fallback(fallback).force(force).threads(threads);
        if !precision.eq_ignore_ascii_case("auto") {
            solver = solver.precision(Some(precision.parse().map_err(bad_input)?));
        }
        solver = solver.assume(assume.parse().map_err(bad_input)?);
        Ok(Self(solver.accuracy(accuracy.parse().map_err(bad_input)?)))
    }

    /// The same solver on the GPU with this `number`.
    fn on_gpu(&self, py: Python<'_>, number: usize) -> PyResult<Self> {
        Ok(Self(self.0.clone().gpu(crate::gpu::attached(py, number)?)))
    }

    /// Solves one system, whose `b` may be a vector. If it `gives_nan`, a fault of the values becomes a warning.
    fn solve<'py>(
        &self,
        py: Python<'py>,
        a: Matrices<'py>,
        b: Matrices<'py>,
        gives_nan: bool,
        wants_report: bool,
    ) -> Solved<'py> {
        let matrix = a.matrix()?;
        let sides = b.columns()?;
        let result = if wants_report {
            interruptible(py, |signals| self.0.solve_observed(&matrix, &sides, signals))?.map(with_report)
        } else {
            let result = interruptible(py, |signals| self.0.solve_without_report(&matrix, &sides, signals))?;
            result.map(|(x, warnings)| (x, warnings, None))
        };
        match result {
            Err(error) if gives_nan && error.is_fault_of_values() => {
                let x = nan_array(&b, matrix.is_complex() || sides.is_complex());
                Ok((x, vec![format!("x is NaN: {error}")], None))
            }
            result => solved(&b, result),
        }
    }

    /// Solves stacks that pair up as [`halfstep::Solver::solve_stack`] says. An error names a system by what
    /// `renumber` makes of its number.
    fn solve_stack<'py>(
        &self,
        a: Matrices<'py>,
        b: Matrices<'py>,
        gives_nan: bool,
        wants_reports: bool,
        renumber: &Bound<'py, PyAny>,
    ) -> SolvedStack<'py> {
        let py = renumber.py();
        let on_failure = if gives_nan { OnFailure::Nan } else { OnFailure::Stop };
        let options = StackOptions::new().on_failure(on_failure).reports(wants_reports);
        let solution = self.stack_solution(a, b, options, renumber)?;
        let reports = solution.reports.iter().map(|own| own.as_ref().ok().map(as_json).transpose());
        let reports = reports.collect::<PyResult<_>>()?;
        let x = stack_to_array(py, solution.x);
        Ok((x, solution.failures.map(as_tuple), solution.warnings.map(as_tuple), reports))
    }

    /// As `solve_stack`, with two fields of each report: the `rcond`, and whether the system is verified.
    fn solve_with_conditions<'py>(
        &self,
        a: Matrices<'py>,
        b: Matrices<'py>,
        renumber: &Bound<'py, PyAny>,
    ) -> PyResult<(Bound<'py, PyAny>, Vector<'py, f64>, Vector<'py, bool>)> {
        let py = renumber.py();
        let solution = self.stack_solution(a, b, StackOptions::new().reports(true), renumber)?;
        let reports = solution.reports.iter().flatten();
        let rconds = PyArray1::from_iter(py, reports.clone().map(|report| report.rcond));
        let verified = PyArray1::from_iter(py, reports.map(|report| report.verified));
        Ok((stack_to_array(py, solution.x), rconds, verified))
    }

    /// X and its report.
    fn lstsq<'py>(
        &self,
        py: Python<'py>,
        a: Matrices<'py>,
        b: Matrices<'py>,
        ridge: f64,
        rcond: Option<f64>,
    ) -> PyResult<(Bound<'py, PyAny>, String)> {
        let matrix = a.matrix()?;
        let sides = b.columns()?;
        let options = FitOptions::new().ridge(ridge).rcond(rcond);
        let fit = interruptible(py, |signals| self.0.lstsq_observed(&matrix, &sides, options, signals))?;
        let fit = fit.map_err(from_solver)?;
        let report = as_json(&fit)?;
        Ok((to_array_like(&b, fit.x)?, report))
    }

    /// The signs and the logarithms, of one matrix or of a stack.
    fn slogdet<'py>(
        &self,
        py: Python<'py>,
        a: Matrices<'py>,
    ) -> PyResult<(Vector<'py, Complex64>, Vector<'py, f64>, SomeSystems)> {
        let (determinants, warned) = on_stack(py, &a, |stack, signals| self.0.slogdet_stack(stack, signals))?;
        let signs = PyArray1::from_iter(py, determinants.iter().map(|own| own.sign));
        let logarithms = PyArray1::from_iter(py, determinants.iter().map(|own| own.log_abs));
        Ok((signs, logarithms, warned.map(as_tuple)))
    }

    /// The entries of the inverses as one vector, in the order of `a`.
    fn inv<'py>(&self, py: Python<'py>, a: Matrices<'py>) -> PyResult<(Bound<'py, PyAny>, SomeSystems)> {
        let (inverses, warned) = on_stack(py, &a, |stack, signals| self.0.inv_stack(stack, signals))?;
        Ok((stack_to_array(py, inverses), warned.map(as_tuple)))
    }

    fn factor(&self, py: Python<'_>, a: Matrices<'_>, copy: bool) -> PyResult<Factorization> {
        Factorization::new(py, &self.0, a, copy)
    }
}

impl Solver {
    fn stack_solution(
        &self,
        a: Matrices<'_>,
        b: Matrices<'_>,
        options: StackOptions,
        renumber: &Bound<'_, PyAny>,
    ) -> PyResult<StackSolution> {
        let py = renumber.py();
        let matrices = a.stack()?;
        let sides = b.stack()?;
        match interruptible(py, |signals| self.0.solve_stack_observed(&matrices, &sides, options, signals))? {
            Err(Error::InStack { system, error }) => {
                let system = renumber.call1((system,))?.extract()?;
                Err(from_solver(Error::InStack { system, error }))
            }
            result => result.map_err(from_solver),
        }
    }
}

/// Runs `work` without the GIL on a stack, or on one matrix as a stack.
fn on_stack<R: Send>(
    py: Python<'_>,
    a: &Matrices<'_>,
    work: impl FnOnce(&Stack<'_>, &Signals) -> Result<R, Error> + Send,
) -> PyResult<R> {
    let result = if a.array().ndim() == 2 {
        let matrix = a.matrix()?;
        interruptible(py, |signals| work(&Stack::of(&matrix), signals))?.map_err(Error::out_of_stack)
    } else {
        let stack = a.stack()?;
        interruptible(py, |signals| work(&stack, signals))?
    };
    result.map_err(from_solver)
}

fn as_tuple(affected: Affected) -> (usize, usize, String) {
    (affected.count, affected.first, affected.message)
}
