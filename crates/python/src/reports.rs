//! A solution on its way to Python. A report that is wanted crosses as JSON, so that its fields are those of the
//! command line.

use halfstep::{Error, Matrix, Report, Solution};
use pyo3::prelude::*;
use serde::Serialize;

use crate::arrays::{Matrices, to_array_like};
use crate::errors::{bad_input, from_solver};

/// X, its warnings, and its report if that is wanted and there is one.
pub(crate) type Solved<'py> = PyResult<(Bound<'py, PyAny>, Vec<String>, Option<String>)>;
/// X, its warnings, and any report.
type Found = (Matrix<'static>, Vec<String>, Option<Report>);

pub(crate) fn with_report(solution: Solution) -> Found {
    (solution.x, solution.report.warnings.clone(), Some(solution.report))
}

pub(crate) fn solved<'py>(b: &Matrices<'py>, result: Result<Found, Error>) -> Solved<'py> {
    let (x, warnings, report) = result.map_err(from_solver)?;
    Ok((to_array_like(b, x)?, warnings, report.as_ref().map(as_json).transpose()?))
}

pub(crate) fn as_json(report: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(report).map_err(bad_input)
}
