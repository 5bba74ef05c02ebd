//! Click models. Options and reports cross as JSON, so that their fields are those of the command line.

use std::cell::RefCell;
use std::path::PathBuf;

use halfstep::clicks::{self, Error, Model, Watcher};
use halfstep::{ErrorKind, Observer};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::{LinAlgError, bad_input, from_embedding, from_graph, from_reader};
use crate::interrupt::{Signals, interruptible};

/// The report, and the notes.
type Told = (String, Vec<String>);

#[pyfunction]
pub(crate) fn train(py: Python<'_>, file: PathBuf, output: PathBuf, options: &str) -> PyResult<Told> {
    let options = serde_json::from_str(options).map_err(bad_input)?;
    let (report, notes) = watched(py, |watcher| clicks::train(&file, &output, &options, watcher))?;
    Ok((serde_json::to_string(&report).map_err(bad_input)?, notes))
}

#[pyfunction]
pub(crate) fn predict(
    py: Python<'_>,
    model: PathBuf,
    file: PathBuf,
    threads: Option<usize>,
) -> PyResult<(Bound<'_, PyArray1<f32>>, Told)> {
    let ((scores, report), notes) =
        watched(py, |watcher| Model::load(&model)?.predict(&file, threads, watcher))?;
    Ok((scores.into_pyarray(py), (serde_json::to_string(&report).map_err(bad_input)?, notes)))
}

struct Notes<'a>(&'a Signals, RefCell<Vec<String>>);

impl Watcher for Notes<'_> {
    fn note(&self, text: &str) {
        self.1.borrow_mut().push(text.to_owned());
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

fn watched<R: Send>(
    py: Python<'_>,
    work: impl FnOnce(&dyn Watcher) -> Result<R, Error> + Send,
) -> PyResult<(R, Vec<String>)> {
    let result = interruptible(py, |signals| {
        let notes = Notes(signals, RefCell::default());
        work(&notes).map(|result| (result, notes.1.into_inner()))
    });
    result?.map_err(|error| match error {
        Error::Read(error) => from_reader(error),
        Error::Load(error) => from_embedding(error.into()),
        Error::Path(error) | Error::Save(error) => from_embedding(error.into()),
        Error::Runtime(error) => from_graph(error),
        _ if error.kind() == ErrorKind::BadInput => bad_input(error),
        _ if error.kind() == ErrorKind::Untrustworthy => LinAlgError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    })
}
