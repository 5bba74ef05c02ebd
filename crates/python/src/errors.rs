//! The library's errors as the exceptions that NumPy's users expect.

use std::fmt::Display;

use halfstep::{Error, ErrorKind};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(numpy.linalg, LinAlgError);

pub(crate) fn bad_input(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub(crate) fn from_solver(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::BadInput => bad_input(error),
        ErrorKind::Untrustworthy => LinAlgError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
