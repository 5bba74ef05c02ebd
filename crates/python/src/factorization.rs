//! A matrix with its factors.

use halfstep::{Checked, Complex64, Error, Matrix, Transpose};
use halfstep_kernels::Team;
use pyo3::prelude::*;

use crate::arrays::{Matrices, to_array, to_array_like};
use crate::errors::{bad_input, from_solver};
use crate::interrupt::{Signals, interruptible};
use crate::reports::{Solved, as_json, solved, with_report};

/// An array and its warnings.
type Derived<'py> = PyResult<(Bound<'py, PyAny>, Vec<String>)>;

#[pyclass(frozen, module = "halfstep._native")]
pub(crate) struct Factorization {
    factors: halfstep::Factorization<'static>,
    /// The array that `factors` borrows, if it has no copy. Declared last so that it is dropped last.
    _lent: Option<Py<PyAny>>,
}

impl Factorization {
    pub(crate) fn new(
        py: Python<'_>,
        solver: &halfstep::Solver,
        a: Matrices<'_>,
        copy: bool,
    ) -> PyResult<Self> {
        let given = a.matrix()?;
        let factors = interruptible(py, |signals| {
            if copy {
                return solver.factor_copy(&given, signals);
            }
            // SAFETY: the `Factorization` holds a reference to the array and drops it after these factors.
            // NumPy neither frees nor moves the values of an array to which there is another reference.
            let lent = unsafe { std::mem::transmute::<Matrix<'_>, Matrix<'static>>(given.borrowed()) };
            solver.factor_observed(lent, signals)
        })?;
        let lent = (!copy).then(|| a.array().clone().into_any().unbind());
        Ok(Self { factors: factors.map_err(from_solver)?, _lent: lent })
    }
}

#[pymethods]
impl Factorization {
    fn solve<'py>(&self, py: Python<'py>, b: Matrices<'py>, trans: &str, wants_report: bool) -> Solved<'py> {
        let transpose = match trans {
            "N" | "0" => Transpose::No,
            "T" | "1" => Transpose::Yes,
            "H" | "C" | "2" => Transpose::Conjugate,
            _ => return Err(bad_input(format!("trans must be \"N\", \"T\" or \"H\", not {trans:?}"))),
        };
        let sides = b.columns()?;
        let result = interruptible(py, |signals| self.factors.solve_observed(&sides, transpose, signals))?;
        if wants_report {
            return solved(&b, result.map(with_report));
        }
        solved(&b, result.map(|solution| (solution.x, solution.report.warnings, None)))
    }

    fn slogdet(&self, py: Python<'_>) -> PyResult<(Complex64, f64, Vec<String>)> {
        let (determinant, warnings) = derive(py, |signals| self.factors.slogdet_observed(signals))?;
        Ok((determinant.sign, determinant.log_abs, warnings))
    }

    fn inv<'py>(&self, py: Python<'py>) -> Derived<'py> {
        let (inverse, warnings) = derive(py, |signals| self.factors.inv_observed(signals))?;
        Ok((to_array(py, inverse)?, warnings))
    }

    fn cholesky<'py>(&self, py: Python<'py>) -> Derived<'py> {
        let (lower, warnings) = derive(py, |signals| self.factors.cholesky_observed(signals))?;
        Ok((to_array(py, lower)?, warnings))
    }

    fn whiten<'py>(&self, py: Python<'py>, b: Matrices<'py>) -> Derived<'py> {
        let sides = b.columns()?;
        let (x, warnings) = derive(py, |signals| self.factors.whiten_observed(&sides, signals))?;
        Ok((to_array_like(&b, x)?, warnings))
    }

    /// A copy of the matrix.
    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_array(py, self.factors.matrix().copied_by(&Team::SERIAL).map_err(bad_input)?)
    }

    fn is_complex(&self) -> bool {
        self.factors.matrix().is_complex()
    }

    fn report(&self) -> PyResult<String> {
        as_json(self.factors.report())
    }
}

/// Runs `work` without the GIL, and returns its result and its warnings.
fn derive<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Signals) -> Result<Checked<T>, Error> + Send,
) -> PyResult<(T, Vec<String>)> {
    let Checked { value, warnings, .. } = interruptible(py, work)?.map_err(from_solver)?;
    Ok((value, warnings))
}
