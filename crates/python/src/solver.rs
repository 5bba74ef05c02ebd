//! The solver. Reports cross as JSON, so that their fields are those of the command line.

use halfstep::{Error, Matrix, Report, Solution};
use halfstep_kernels::memory;
use numpy::{PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::{to_array, to_matrix};
use crate::errors::{bad_input, from_solver};
use crate::interrupt::interruptible;

type Solved<'py> = PyResult<(Bound<'py, PyArray2<f64>>, String)>;

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Solver(pub(crate) halfstep::Solver);

#[pymethods]
impl Solver {
    #[new]
    fn new(precision: &str, fallback: bool, force: bool, threads: Option<usize>) -> PyResult<Self> {
        let precision = (!precision.eq_ignore_ascii_case("auto")).then(|| precision.parse()).transpose();
        let solver = halfstep::Solver::new().precision(precision.map_err(bad_input)?);
        Ok(Self(solver.fallback(fallback).force(force).threads(threads)))
    }

    fn solve<'py>(
        &self,
        py: Python<'py>,
        a: PyReadonlyArray2<'py, f64>,
        b: PyReadonlyArray2<'py, f64>,
    ) -> Solved<'py> {
        let (a, b) = (to_matrix(&a)?, to_matrix(&b)?);
        solved(py, interruptible(py, |signals| self.0.solve_observed(&a, &b, signals))?)
    }

    fn factor(&self, py: Python<'_>, a: PyReadonlyArray2<'_, f64>, copy: bool) -> PyResult<Factorization> {
        let given = to_matrix(&a)?;
        let factors = interruptible(py, |signals| {
            let kept = if copy {
                let mut values = memory::zeros(given.rows(), given.columns())?;
                values.copy_from_slice(given.values());
                Matrix::new(values, given.rows(), given.columns(), given.order()).expect("the same shape")
            } else {
                // SAFETY: the `Factorization` holds a reference to the array and drops it after these factors.
                // NumPy neither frees nor moves the values of an array to which there is another reference.
                unsafe { std::mem::transmute::<Matrix<'_>, Matrix<'static>>(given.borrowed()) }
            };
            self.0.factor_observed(kept, signals)
        })?;
        let lent = (!copy).then(|| Bound::clone(&a).unbind());
        Ok(Factorization { factors: factors.map_err(from_solver)?, _lent: lent })
    }
}

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Factorization {
    factors: halfstep::Factorization<'static>,
    /// The array that `factors` borrows, if it has no copy. Declared last so that it is dropped last.
    _lent: Option<Py<PyArray2<f64>>>,
}

#[pymethods]
impl Factorization {
    fn solve<'py>(&self, py: Python<'py>, b: PyReadonlyArray2<'py, f64>) -> Solved<'py> {
        let b = to_matrix(&b)?;
        solved(py, interruptible(py, |signals| self.factors.solve_observed(&b, signals))?)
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
