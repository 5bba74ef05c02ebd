//! The library's errors as the exceptions that NumPy's users expect.

use std::fmt::Display;

use halfstep::io::{ReadError, ReadErrorKind};
use halfstep::{Error, ErrorKind, embedding, graph};
use pyo3::exceptions::{PyIndexError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::value::StrDeserializer;

pyo3::import_exception!(numpy.linalg, LinAlgError);

pub(crate) fn bad_input(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The value of an `option` that files know by this name.
pub(crate) fn named<'a, T: Deserialize<'a>>(option: &str, name: &str) -> PyResult<T> {
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(name))
        .map_err(|error| bad_input(format!("{option}: {error}")))
}

pub(crate) fn from_reader(error: ReadError) -> PyErr {
    match error.kind() {
        ReadErrorKind::Io(cause) => std::io::Error::new(cause.kind(), error.to_string()).into(),
        _ => bad_input(error),
    }
}

pub(crate) fn from_graph(error: graph::Error) -> PyErr {
    match error {
        graph::Error::Solver(error) => from_solver(error),
        graph::Error::Embedding(error) => from_embedding(error),
        graph::Error::Load(error) => from_embedding(error.into()),
        graph::Error::Save(error) => from_embedding(error.into()),
        _ if error.kind() == ErrorKind::BadInput => bad_input(error),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

pub(crate) fn from_solver(error: Error) -> PyErr {
    of_kind(error.kind(), error.to_string())
}

pub(crate) fn of_kind(kind: ErrorKind, message: String) -> PyErr {
    match kind {
        ErrorKind::BadInput => bad_input(message),
        ErrorKind::Untrustworthy => LinAlgError::new_err(message),
        _ => PyRuntimeError::new_err(message),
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
