//! Reading matrices.

use std::ops::ControlFlow;
use std::path::PathBuf;

use halfstep::Observer;
use halfstep::io::read_matrix_with;
use pyo3::prelude::*;

use crate::arrays::to_array;
use crate::errors::from_reader;
use crate::interrupt::interruptible;

/// The matrix in a file, and the reader's notes on it.
#[pyfunction]
pub(crate) fn read_matrix(py: Python<'_>, path: PathBuf) -> PyResult<(Bound<'_, PyAny>, Vec<String>)> {
    let read = interruptible(py, |signals| {
        read_matrix_with(&path, &mut |_, _| match signals.is_cancelled() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        })
    })?;
    let file = read.map_err(from_reader)?;
    Ok((to_array(py, file.matrix)?, file.notes))
}
