//! The library's errors as the exceptions that NumPy's users expect.

use std::fmt::Display;

use halfstep::{Error, ErrorKind, embedding};
use pyo3::exceptions::{PyIndexError, PyRuntimeError, PyValueError};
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

pub(crate) fn from_embedding(error: embedding::Error) -> PyErr {
    let io_kind = match &error {
        embedding::Error::Index { .. } => return PyIndexError::new_err(error.to_string()),
        embedding::Error::Load(error) => error.io_kind(),
        embedding::Error::Save(error) => Some(error.kind()),
        _ => None,
    };
    io_kind.map_or_else(|| bad_input(&error), |kind| std::io::Error::new(kind, error.to_string()).into())
}
