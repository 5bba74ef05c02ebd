//! Click models. Options and reports cross as JSON, so that their fields are those of the command line.

use std::cell::{OnceCell, RefCell};
use std::ffi::CString;
use std::path::PathBuf;

use halfstep::clicks::{self, Error, InputOptions, Model, Options, Watcher};
use halfstep::graph::{Cpu, Gpu};
use halfstep::{ErrorKind, Observer};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning};
use pyo3::prelude::*;

use crate::errors::{LinAlgError, bad_input, from_embedding, from_graph, from_reader};
use crate::interrupt::{Signals, interruptible};

/// The report, and the notes.
type Told = (String, Vec<String>);

/// `gpu` is the number of an adapter.
#[pyfunction]
pub(crate) fn train(
    py: Python<'_>,
    file: PathBuf,
    output: PathBuf,
    options: &str,
    gpu: Option<usize>,
) -> PyResult<Told> {
    let options: Options = serde_json::from_str(options).map_err(bad_input)?;
    let (report, notes) = watched(py, |watcher| match gpu {
        Some(_) => clicks::train_on(
            Gpu::new().adapter(gpu).threads(options.threads),
            &file,
            &output,
            &options,
            watcher,
        ),
        None => clicks::train(&file, &output, &options, watcher),
    })?;
    Ok((serde_json::to_string(&report).map_err(bad_input)?, notes))
}

#[pyfunction]
pub(crate) fn predict<'py>(
    py: Python<'py>,
    model: PathBuf,
    file: PathBuf,
    options: &str,
    threads: Option<usize>,
    gpu: Option<usize>,
) -> PyResult<(Bound<'py, PyArray1<f32>>, Told)> {
    let options: InputOptions = serde_json::from_str(options).map_err(bad_input)?;
    let ((scores, report), notes) = watched(py, |watcher| {
        let model = Model::load(&model)?;
        match gpu {
            Some(_) => model.predict_with(Gpu::new().adapter(gpu).threads(threads), &file, &options, watcher),
            None => model.predict_with(Cpu::new().threads(threads), &file, &options, watcher),
        }
    })?;
    Ok((scores.into_pyarray(py), (serde_json::to_string(&report).map_err(bad_input)?, notes)))
}

/// Keeps notes for the end of the call, and issues warnings at once.
struct Listener<'a> {
    signals: &'a Signals,
    notes: RefCell<Vec<String>>,
    /// A warning that Python's filters turned into an exception. It cancels the work.
    raised: OnceCell<PyErr>,
}

impl Watcher for Listener<'_> {
    fn note(&self, text: &str) {
        self.notes.borrow_mut().push(text.to_owned());
    }

    fn warning(&self, text: &str) {
        if let Some(Err(raised)) = Python::try_attach(|py| warn(py, text)) {
            let _ = self.raised.set(raised);
        }
    }

    fn is_cancelled(&self) -> bool {
        self.raised.get().is_some() || self.signals.is_cancelled()
    }
}

fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    // Level 1 is the package's own function, and level 2 is its caller.
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(text)?, 2)
}

fn watched<R: Send>(
    py: Python<'_>,
    work: impl FnOnce(&dyn Watcher) -> Result<R, Error> + Send,
) -> PyResult<(R, Vec<String>)> {
    interruptible(py, |signals| {
        let listener = Listener { signals, notes: RefCell::default(), raised: OnceCell::new() };
        let result = work(&listener);
        if let Some(raised) = listener.raised.into_inner() {
            return Err(raised);
        }
        Ok((result.map_err(from_clicks)?, listener.notes.into_inner()))
    })?
}

fn from_clicks(error: Error) -> PyErr {
    match error {
        Error::Read(error) => from_reader(error),
        Error::Load(error) => from_embedding(error.into()),
        Error::Path(error) | Error::Save(error) => from_embedding(error.into()),
        Error::Runtime(error) => from_graph(error),
        _ if error.kind() == ErrorKind::BadInput => bad_input(error),
        _ if error.kind() == ErrorKind::Untrustworthy => LinAlgError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
